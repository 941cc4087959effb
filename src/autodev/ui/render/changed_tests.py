"""The tests that a patch rewrites: their old and new lines side by side, and the flags that accept them."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from textwrap import wrap

from autodev.core.escaping import markdown_code, markdown_row, one_line
from autodev.core.results import Evidence, RewrittenTest
from autodev.ui.render.terminal import Line, labelled
from autodev.verification.accept_flags import accept_command

_MAX_TESTS_IN_TERMINAL = 8
_MAX_TESTS_IN_MARKDOWN = 50
_MAX_COLUMN_WIDTH = 52
_MAX_NAME_LENGTH = 300
_REMARKS = {
    "accepted": "an expected change",
    "acceptable": "its new form passes only with the change",
    "unproven": "no new form of it passes only with the change",
}


def rewritten_lines(tests: Sequence[RewrittenTest]) -> Iterator[Line]:
    """Describe each rewritten test for a terminal, with its old and its new lines in two columns."""
    for entry in tests[:_MAX_TESTS_IN_TERMINAL]:
        style = "" if entry.status == "accepted" else "yellow"
        yield labelled("changed", f"{entry.test[:_MAX_NAME_LENGTH]} ({_REMARKS[entry.status]})", style)
        if not (entry.old or entry.new):
            continue
        left = _column(f"Old, in {entry.file}", entry.old)
        right = _column("New", entry.new)
        width = max(map(len, left))
        for old, new in zip_longest(left, right, fillvalue=""):
            yield labelled("", f"{old:{width}} | {new}".rstrip())
    if len(tests) > _MAX_TESTS_IN_TERMINAL:
        yield labelled("changed", f"and {len(tests) - _MAX_TESTS_IN_TERMINAL:,} more", "yellow")


def rewritten_table(tests: Sequence[RewrittenTest]) -> str:
    """Return a Markdown table of the rewritten tests, with their old and their new lines."""
    rows = ["| Test | Old | New |", "|---|---|---|"]
    for entry in tests[:_MAX_TESTS_IN_MARKDOWN]:
        title = f"{markdown_code(entry.test[:_MAX_NAME_LENGTH])}: {_REMARKS[entry.status]}"
        for old, new in zip_longest(entry.old.split("\n"), entry.new.split("\n"), fillvalue=""):
            rows.append(markdown_row([title, _code_cell(old), _code_cell(new)]))
            title = ""
    if len(tests) > _MAX_TESTS_IN_MARKDOWN:
        rows.append(markdown_row([f"and {len(tests) - _MAX_TESTS_IN_MARKDOWN:,} more", "", ""]))
    return "\n".join(rows)


def accept_lines(command: Sequence[str], evidence: Evidence) -> Iterator[Line]:
    """Tell the user how to accept the rewritten tests, if that can be done."""
    if accepting := accept_command(command, evidence):
        yield Line(f"If the changed tests are right, accept them: {accepting}")


def _column(heading: str, text: str) -> list[str]:
    """Return a column's lines, wrapped to its width."""
    lines = [f"{heading}:", *(text or "(nothing)").split("\n")]
    return [part for line in lines for part in wrap(one_line(line), _MAX_COLUMN_WIDTH, subsequent_indent="  ")]


def _code_cell(line: str) -> str:
    return markdown_code(line) if line else ""
