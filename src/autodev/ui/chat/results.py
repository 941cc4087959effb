"""How a turn of the conversation ends: the diff, and the evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import StringIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from autodev.core.results import CheckResult
from autodev.store.record import RunRecord
from autodev.ui.chat.transcript import diff
from autodev.ui.render.events import verdict_lines
from autodev.ui.render.evidence import check_result, evidence_lines
from autodev.ui.render.terminal import Line, escape_controls


def whole_diff(record: RunRecord) -> Iterator[Line]:
    return (Line(text, style) for text, style in diff(record.patch()))


def evidence(record: RunRecord, width: int) -> Iterator[Line]:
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
        table.add_row(*(Text(escape_controls(cell)) for cell in cells))
    if checks:
        Console(file=(drawn := StringIO()), width=width, color_system=None).print(table)
        yield from map(Line, drawn.getvalue().splitlines())
