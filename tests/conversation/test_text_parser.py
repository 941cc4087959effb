import pytest
from hypothesis import given
from hypothesis import strategies as st

from autodev.conversation.parser import Refusal
from autodev.conversation.text_parser import TextParser
from autodev.core.messages import Reply
from autodev.tools.library import TOOLS

PARSER = TextParser([TOOLS[name] for name in ("write", "cat", "test", "stop")])
WRITE = ("write", {"path": "a.py", "content": "x = 1\n"})


def parse(text, ending="complete"):
    commands = PARSER.parse(Reply(text, ending=ending)).commands
    return [c.reason if isinstance(c, Refusal) else (c.tool.name, c.arguments) for c in commands]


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
        ("grep x a.py", "That is not a command"),
        ("Here is the fix:\n```python\ntest = 1\n```", "put the line `write PATH` above it"),
        ("write a.py", "write lacks its content"),
        ("cat", "cat lacks its path"),
        ("write a.py\n```\nx = 1", "no closing ```"),
        ("write this into a.py\n```\nx = 1\n```", "too many words"),
    ],
)
def test_a_reply_that_cannot_run_is_told_the_right_form(text, said):
    (reason,) = parse(text)
    assert said in reason


def test_the_command_that_was_cut_off_does_not_run():
    first, second = parse("cat a.py\nwrite a.py\n```\nx =", ending="cut_off")
    assert first == ("cat", {"path": "a.py"})
    assert "cut off" in second


def test_prose_is_what_remains_beside_the_commands():
    assert PARSER.parse(Reply("The sign is wrong.\nwrite a.py\n```\nx = 1\n```\ntest")).prose == "The sign is wrong."


@given(
    st.lists(
        st.sampled_from(["write", "cat", "stop", " ", "\n", "```", "`", "a", '"', "\\", "1-2"]) | st.text(max_size=2)
    )
)
def test_any_text_gives_commands_or_an_explanation(parts):
    assert parse("".join(parts))
