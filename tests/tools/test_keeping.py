import pytest

from autodev.tools.keeping import keep_what_is_used

OLD = "import os\nfrom typing import List\n\n@cached\ndef helper():\n    return os.sep\n\ndef f(): ...\n"


@pytest.mark.parametrize(
    ("new", "kept"),
    [
        ("def f(x: List): return helper()\n", ["List", "helper", "os"]),
        ('"""Doc."""\nfrom __future__ import division\ndef f(): return os.sep\n', ["os"]),
        ("def f(os, helper=1): return os, helper, f\n", []),
        ("import os\nclass List: ...\nx = os, List\n", []),
        ("from other import *\nhelper()\n", []),
        ("def f(: helper()\n", []),
    ],
)
def test_only_what_would_be_undefined_is_kept(new, kept):
    text, names = keep_what_is_used(OLD, new)
    assert (names, text == new, "@cached" in text) == (kept, not kept, "helper" in kept)
    if kept:
        compile(text, "", "exec")


def test_write_keeps_an_import_and_says_so(project):
    story = project.commit({"a.py": "import os\r\n"}).use(("write", {"path": "a.py", "content": "x = os.sep\n"}))
    assert story.told()[0] == "Wrote a.py. It still uses os, so that was kept."
    assert " import os\r\n+\r\n+\r\n+x = os.sep\r\n" in story.json["patch"]
