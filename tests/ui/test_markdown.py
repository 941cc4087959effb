"""`show --markdown`."""

from markdown_it import MarkdownIt

from support.project import BUGGY
from support.script import bash

NAME = "a` <b> [c](http://d) @e | *f*\x1b[2J"


def test_markdown_gives_the_verdict_and_its_tests_and_keeps_their_names_as_text(project):
    report = """<testsuite><testcase name="a` &lt;b> [c](http://d) @e | *f*">%s</testcase></testsuite>"""
    project.commit({**BUGGY, "in": report % "<failure/>", "fixed": report % ""})
    project.run(bash(f"cp fixed in; touch '{NAME}'"), checks=("cat in | tee out.xml",))
    printed = project.cli("show", "--markdown").out
    page = MarkdownIt().enable("table").render(printed)
    assert printed.startswith("## AutoDev's verdict: verified\n")
    assert "<td><code>cat in | tee out.xml</code></td>\n<td>1 failed</td>\n<td>1 passed</td>" in page
    assert "<h3>Fixed</h3>\n<ul>\n<li><code>a` &lt;b&gt; [c](http://d) @e | *f*</code>" in page
    assert [mark for mark in ("<b>", "<a ", "<em>", "\x1b") if mark in page] == []
