"""A report as one HTML page, which loads nothing and runs nothing."""

from collections.abc import Callable, Iterable, Iterator
from html import escape
from importlib.resources import files
from pathlib import Path

from autodev.batch.results import JobResult
from autodev.core.errors import UsageError, require_extra
from autodev.core.escaping import escape_controls
from autodev.core.results import StopReason
from autodev.core.system import naming_errors
from autodev.evals.reports.tables import (
    VARIANT_NAMES,
    Report,
    Table,
    describe_conditions,
    tables,
    title,
    without_empty_columns,
)

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""
_MAX_REASON_LENGTH = 300
_TASK_COLUMNS = ["Task", "", "Result", "Verdict", "Steps", "Tokens", "Run", "Reason"]


def write_page(report: Report, path: Path, note: Callable[[str], None]) -> None:
    """Write the page a piece at a time, as it has a row for each of perhaps very many jobs."""
    with naming_errors(path), path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(_page(report, note))


def _page(report: Report, note: Callable[[str], None]) -> Iterator[str]:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    yield f"{_HEAD}<title>{_as_html(title(report))}</title>\n<style>{style}</style>\n"
    yield f"<h1>{_as_html(title(report))}</h1>\n<p class=dim>{_as_html(describe_conditions(report))}</p>\n"
    if report["error"]:
        yield f"<p class=error>Not finished. {_as_html(report['error'])}</p>\n"
    pass_rates, *other_tables = map(without_empty_columns, tables(report))
    yield from _metrics_section(pass_rates)
    yield "<div class=side>"
    yield from _plots(report, note)
    yield "</div>\n<div class='side tables'>"
    for table in other_tables:
        yield from _metrics_section(table)
    yield "</div>\n"
    yield from _section("Tasks", _TASK_COLUMNS, map(_task_row, report["results"]), css_class="tasks")


def _plots(report: Report, note: Callable[[str], None]) -> Iterator[str]:
    """Yield each plot as a figure. Without matplotlib, tell the user and leave them out."""
    try:
        require_extra("eval", "The page has no plots, as drawing them", "matplotlib")
    except UsageError as error:
        note(str(error))
        return
    from autodev.evals.reports.plots import draw_plots

    for caption, svg in draw_plots(report):
        yield f"<figure><figcaption>{caption}</figcaption>{svg}</figure>\n"


def _metrics_section(table: Table) -> Iterator[str]:
    rows = (f"<tr>{_cells('td', row)}\n" for row in table.rows)
    return _section(table.title, table.head, rows, css_class="figures", note=table.note)


def _section(heading: str, head: list[str], rows: Iterable[str], css_class: str, note: str = "") -> Iterator[str]:
    """Yield a table under a heading. `rows` are HTML already."""
    yield f"<section><h2>{_as_html(heading)}</h2><div class=wide><table class={css_class}>\n"
    yield f"<tr>{_cells('th', head)}\n"
    yield from rows
    yield f"</table></div><p class=dim>{_as_html(note)}</p></section>\n"


def _task_row(result: JobResult) -> str:
    variant = VARIANT_NAMES[result.arm]
    if result.sample > 1:
        variant += f" {result.sample}"
    status = result.status.replace("_", " ")
    steps = f"{result.steps:,}" if result.steps else ""
    tokens = f"{result.usage.tokens:,}" if result.usage.tokens else ""
    texts = [result.task, variant, status, result.verdict or "", steps, tokens, result.run_id or "", _reason(result)]
    # In a narrow window a row becomes a block, in which each cell has its label.
    cells = (
        f'<td data-label="{label}">{_as_html(text)}</td>' for label, text in zip(_TASK_COLUMNS, texts, strict=True)
    )
    return f'<tr class="{_as_html(status)}">{"".join(cells)}\n'


def _reason(result: JobResult) -> str:
    """Return why a job got its result, after why the agent's run stopped if it did not finish."""
    reason = result.reason[:_MAX_REASON_LENGTH]
    if result.stop_reason in (None, StopReason.FINISHED):
        return reason
    return f"Stopped: {result.stop_reason.replace('_', ' ')}. {reason}".rstrip()


def _cells(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{_as_html(text)}" for text in texts)


def _as_html(text: str) -> str:
    return escape(escape_controls(text))
