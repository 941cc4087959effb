import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autodev.conversation.parsers.text import TextParser
from autodev.conversation.toolset import InvalidCommand, Toolset
from autodev.core.messages import Reply
from autodev.tools.registry import TOOLS

TOOLSET = Toolset(("write", "cat", "test", "stop"), ())
WRITE = ("write", {"path": "a.py", "content": "x = 1\n"})


EVERYTHING = TextParser(Toolset(list(TOOLS), ("status", "commit")))


def parse(text, ending="complete", parser=None):
    commands = (parser or TextParser(TOOLSET)).parse(Reply(text, ending=ending)).commands
    return [c.reason if isinstance(c, InvalidCommand) else (c.tool.name, c.arguments) for c in commands]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cat a.py", [("cat", {"path": "a.py"})]),
        ('`cat "my file.py" 3-7`', [("cat", {"path": "my file.py", "lines": "3-7"})]),
        ("Let me look.\n```bash\n$ cat a.py\n```", [("cat", {"path": "a.py"})]),
        ("write a.py\n```python\nx = 1\n```", [WRITE]),
        (
            "The fix:\r\n\r\nwrite a.py:\r\n\r\n```\r\nx = 1\r\n```\r\ntest\r\nStop.",
            [WRITE, ("test", {}), ("stop", {})],
        ),
        ("```\nwrite a.py\nx = 1\n```", [WRITE]),
        ("test the function with more inputs, it's wise\nstop It's done", [("stop", {"summary": "It's done"})]),
        ("write a\n```\ntest\n\tstop\n\n```", [("write", {"path": "a", "content": "test\n\tstop\n\n"})]),
        ("write a\n```\n```sh\nls\n```\n```", [("write", {"path": "a", "content": "```sh\nls\n```\n"})]),
        ("write a\n````\n```\n````", [("write", {"path": "a", "content": "```\n"})]),
    ],
)
def test_commands_are_found_among_prose_and_fences(text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "That is not a command. Reply with one of: write PATH"),
        ("grep x a.py", "you may not use grep. Your commands are: write, cat, test, stop"),
        ("gerp x a.py", "That is not a command"),
        (
            "Here is the fix:\n```python\ntest = 1\n```",
            "Nothing was saved, as the code came with no command. Use: write PATH",
        ),
        ("write a.py", "write lacks its content"),
        ("cat", "cat lacks its path"),
        ("write a.py\n```\nx = 1", "no closing ```"),
        ("write code into a.py\n```\nx = 1\n```", "too many words"),
    ],
)
def test_a_reply_that_cannot_run_is_told_the_right_form(text, said):
    (reason,) = parse(text)
    assert said in reason


def test_write_never_takes_its_content_from_an_earlier_reply():
    parser = TextParser(TOOLSET)
    assert "Nothing was saved" in parse("```python\nx = 1\n```", parser=parser)[0]
    assert "lacks its content" in parse("write a.py", parser=parser)[0]


def test_the_command_that_was_cut_off_does_not_run():
    first, second = parse("cat a.py\nwrite a.py\n```\nx =", ending="cut_off")
    assert first == ("cat", {"path": "a.py"})
    assert "cut off" in second


def test_prose_is_what_remains_beside_the_commands():
    assert (
        TextParser(TOOLSET).parse(Reply("The sign is wrong.\nwrite a.py\n```\nx = 1\n```\ntest")).prose
        == "The sign is wrong."
    )


@pytest.mark.parametrize(
    ("text", "name", "arguments"),
    [
        ("write-new a.py\nHere it is:\n```\nx\n```", "write-new", {"path": "a.py", "content": "x\n"}),
        (
            "1. write a.py 2\n   ```\n   if x:\n       y\n   ```",
            "write",
            {"path": "a.py", "content": "if x:\n    y\n", "lines": "2"},
        ),
        ("edit a.py\n```\na - b\n```\nwith\n```\na + b\n```", "edit", {"path": "a.py", "old": "a - b", "new": "a + b"}),
        ("edit a.py\n```\nimport os\n```\n```\n```", "edit", {"path": "a.py", "old": "import os\n", "new": ""}),
        ("edit a.py 'a - b' '-1'", "edit", {"path": "a.py", "old": "a - b", "new": "-1"}),
        ("insert a.py 0\n```\nx\n```", "insert", {"path": "a.py", "line": 0, "content": "x\n"}),
        ("Command: delete a.py 3-4", "delete", {"path": "a.py", "lines": "3-4"}),
        (r"grep def\s+add src", "grep", {"pattern": r"def\s+add", "path": "src"}),
        ('**grep "def add"**', "grep", {"pattern": "def add"}),
        ("cat a.py  # a first look", "cat", {"path": "a.py"}),
        ("### Write a.py\n```\nx\n```", "write", {"path": "a.py", "content": "x\n"}),
        ("<think>\ndelete a.py\nNo.\n</think>\nlint", "lint", {}),
        ("The loop did not\nstop at the right place.\nlint", "lint", {}),
        ("find *.py", "find", {"pattern": "*.py"}),
        ("ls src", "ls", {"path": "src"}),
        ("retrieve the user's login", "retrieve", {"query": "the user's login"}),
        ("retrieve\n```\ndef f():\n    pass\n```", "retrieve", {"query": "def f():\n    pass"}),
        ("build", "build", {}),
        ("run the program, to see:\nrun 'my app.py' -n \"a b\"", "run", {"path": "my app.py", "args": '-n "a b"'}),
        ("syntax a.py", "syntax", {"path": "a.py"}),
        ("lint", "lint", {}),
        ("git commit Fix the user's cart", "git", {"operation": "commit", "args": "Fix the user's cart"}),
        ("bash echo `date` | wc", "bash", {"command": "echo `date` | wc"}),
        ("So:\n```bash\ncd src\nmake\n```", "bash", {"command": "cd src\nmake"}),
        (
            'str_replace_editor {"command": "view", "path": "/a"}',
            "str_replace_editor",
            {"command": "view", "path": "/a"},
        ),
        ("talk It's the sign.", "talk", {"message": "It's the sign."}),
        ("ask Which one?", "ask", {"question": "Which one?"}),
        ("handoff: over to you", "handoff", {"message": "over to you"}),
    ],
)
def test_every_tool_has_a_text_form(text, name, arguments):
    assert parse(text, parser=EVERYTHING) == [(name, arguments)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("I must not `delete a.py`.", "That is not a command"),
        ("My plan:\n1. cat a.py\n2. stop", "That is not a command"),
        ("write a.md\n```markdown\nRun:\n```\ndelete a.py\n```\nEnd.\n```", "four backticks"),
        ("```\nwrite a.py 2\n    return 1\ntest\nstop\n```", "both content and commands"),
        ("delete it", "That is not a command"),
        ("Let me look around first with `ls src`.", "That is not a command"),
        ("write the file\n```\nx\n```", "reads as a sentence"),
        ("grep def add a.py", "Put an argument that has spaces in quotes"),
        ("ls -la", "ls takes no options"),
        ("insert a.py top\n```\nx\n```", "line: Input should be a valid integer"),
        ("cat a.py top", '"top" is not a line or a range'),
        ("edit a.py\n```\nx\n```", "edit lacks its new"),
        ("git push", "you may not use git push. Use: status, commit."),
    ],
)
def test_what_is_not_clearly_meant_does_not_run(text, said):
    (reason,) = parse(text, parser=EVERYTHING)
    assert said in reason


def test_code_that_was_not_saved_is_pointed_out_before_it_is_tested():
    advice, command = parse("```python\nx = 1\n```\ntest")
    assert "Nothing was saved" in advice
    assert command == ("test", {})
    assert "Reply with one of" in parse("```bash\npytest -q\n```")[0]


def test_format_is_checked_first_then_the_arguments_then_permission():
    faults = ("insert a.py top\n```\nx", "insert a.py top\n```\nx\n```", "insert a.py 1\n```\nx\n```")
    first, second, third = (parse(text)[0] for text in faults)
    assert "no closing" in first
    assert "valid integer" in second
    assert "may not use insert" in third


PIECES = [*TOOLS, " ", " ", "\n", "\n", "\n```\n", "```", "`", "**", "- ", "a", '"', "\\", "1-2", "{", "the", "commit"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2)), st.sampled_from([TextParser(TOOLSET), EVERYTHING]))
def test_any_text_gives_offered_commands_or_the_way_to_write_one(parts, parser):
    found = parse("".join(parts), parser=parser)
    assert found
    for item in found:
        if isinstance(item, str):
            assert any(fix in item for fix in ("Use: ", "Your commands are", "Reply with one of", "Nothing was saved"))
        else:
            assert f"\n{item[0]}" in f"\n{parser.manual()}"


def test_fences_that_nest_without_end_run_only_the_outer_commands():
    assert parse("```text\ncat a.py\n" * 2000) == [("cat", {"path": "a.py"})] * 3


@given(st.text("a '\"\\#\t", max_size=5).map("a".__add__))
def test_a_path_in_quotes_is_read_as_a_shell_would(path):
    assert parse(f"cat {shlex.quote(path)}") == [("cat", {"path": path})]
