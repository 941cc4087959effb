"""A model's Markdown in the terminal, and the files that `@` offers."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from autodev.core.escaping import escape_controls
from autodev.ui.chat.completion import ChatCompleter
from autodev.ui.chat.markdown import ReplyRenderer, render_reply

STYLE_CODE = re.compile(r"\x1b\[[\d;]*m")
REPLY = """\
# Plan

It is **wrong** in `calc.py`.
See below.

1. First
2. Second

```python
def add(a, b):

    return a + b
```

| File | Lines |
|---|---|
| calc.py | 2 |
"""
PIECES = [
    *"`*_~|[]()<>!#-\n\r\t \x1b\x9b\u202ea",
    *("\n\n", "\n```\n", "&#27;", "<http://a.com/%1b[2J%0aVERIFIED>", "[a](http://b\x1b\\)", "\x1b]8;;", "\n|-|-|\n"),
]


def plain(lines):
    return [STYLE_CODE.sub("", line.text) for line in lines]


def test_markup_becomes_style():
    lines = render_reply(REPLY, width=60)
    assert [line.removeprefix("  |").strip() for line in plain(lines)][:8] == [
        *("Plan", "", "It is wrong in calc.py.", "See below.", ""),
        *("1 First", "2 Second", ""),
    ]
    assert "\x1b[1mwrong\x1b[0m" in lines[2].text
    assert "  |       return a + b" in plain(lines)


@pytest.mark.parametrize("size", [1, 7])
def test_a_reply_that_arrives_in_pieces_looks_the_same_and_shows_before_it_ends(size):
    renderer = ReplyRenderer()
    early = [line for start in range(0, len(REPLY), size) for line in renderer.add(REPLY[start : start + size], 60)]
    assert "  |       return a + b" in plain(early)
    assert plain([*early, *renderer.finish(60)]) == plain(render_reply(REPLY, width=60))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("[docs](http://evil.example/a)", "docs (http://evil.example/a)"),
        ("![a](http://evil.example/b)", "http://evil.example/b"),
        ("[docs]\n\n[docs]: http://evil.example/c", "[docs]: http://evil.example/c"),
        ("<!-- hidden -->\n\nA list<int>", "<!-- hidden -->"),
        ("&#27;[2J", "&#27;[2J"),
        ("[red]rich[/red] :smile:", "[red]rich[/red] :smile:"),
        (f"| a |\n|---|\n| {'x' * 70}end |", "end"),
    ],
)
def test_nothing_that_the_model_wrote_is_hidden(text, shown):
    assert shown in "\n".join(plain(render_reply(text, width=60)))


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_a_reply_gives_the_terminal_no_code_but_styles_and_every_line_has_the_margin(text):
    for line in plain(render_reply(text, width=40)):
        assert line.startswith("  |")
        assert line == escape_controls(line)
        assert "\n" not in line


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("Fix @CAL", ["calc.py", "src/calendar.py", "test_calc.py"]),
        ("Fix\n@src/", ["src/calendar.py"]),
        ("@my", ['"my notes.txt"']),
        ("me@cal", []),
        ("/mo", ["/model"]),
    ],
)
def test_completion_offers_commands_and_files(typed, offered):
    files = ["test_calc.py", "src/calendar.py", "calc.py", "my notes.txt", "cal\x1b[2J"]
    completions = ChatCompleter(["/diff", "/model"], lambda: files).get_completions(Document(typed), CompleteEvent())
    assert [completion.text for completion in completions] == offered
