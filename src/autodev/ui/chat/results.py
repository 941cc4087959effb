"""How a turn of the conversation ends: the diff, and the evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import StringIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from autodev.core.outcome import CheckResult
from autodev.runs.record import Record
from autodev.ui.chat.transcript import diff
from autodev.ui.evidence import check_result, evidence_lines
from autodev.ui.terminal import Line, printable
from autodev.ui.wording import verdict_lines


def whole_diff(record: Record) -> Iterator[Line]:
    return (Line(text, style) for text, style in diff(record.patch()))


def evidence(record: Record, width: int) -> Iterator[Line]:
    found = record.ending.judgement.evidence
    yield from verdict_lines(record.ending)
    yield from _table(found.checks, width)
    yield from evidence_lines(replace(found, checks=()))


def _table(checks: Sequence[CheckResult], width: int) -> Iterator[Line]:
    table = Table(box=box.SQUARE)
    for heading in ("Check", "Before", "After"):
        table.add_column(heading, overflow="fold")
    for check in checks:
        cells = (check.command, check_result(check.before), check_result(check.after))
        table.add_row(*(Text(printable(cell)) for cell in cells))
    if checks:
        Console(file=(drawn := StringIO()), width=width, color_system=None).print(table)
        yield from map(Line, drawn.getvalue().splitlines())
