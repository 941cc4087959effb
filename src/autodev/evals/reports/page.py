"""A report as one HTML page, which loads nothing and runs nothing."""

from collections.abc import Callable, Iterable, Iterator
from html import escape
from importlib.resources import files
from pathlib import Path

from autodev.batch.results import JobResult
from autodev.core.errors import UsageError, require_extra
from autodev.evals.reports.tables import Report, Table, arm_name, setting, tables, title, without_empty_columns

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""


def write_page(report: Report, path: Path, note: Callable[[str], None]) -> None:
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(_page(report, note))


def _page(report: Report, note: Callable[[str], None]) -> Iterator[str]:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    yield f"{_HEAD}<title>{escape(title(report))}</title>\n<style>{style}</style>\n"
    yield f"<h1>{escape(title(report))}</h1>\n<p class=dim>{escape(setting(report))}</p>\n"
    if report["error"]:
        yield f"<p class=error>Not finished. {escape(report['error'])}</p>\n"
    first, *others = map(without_empty_columns, tables(report))
    yield from _table(first)
    yield from ("<div class=side>", *_figures(report, note), "</div>\n<div class=side>")
    for table in others:
        yield from _table(table)
    yield "</div>\n"
    head = ["Task", "", "Result", "Verdict", "Steps", "Tokens", "Reason"]
    yield from _section("Tasks", head, map(_cells, report["results"]), "", "tasks")


def _figures(report: Report, note: Callable[[str], None]) -> Iterator[str]:
    try:
        require_extra("eval", "The page has no plots, as drawing them", "matplotlib")
    except UsageError as error:
        note(str(error))
        return
    from autodev.evals.reports.plots import plots

    for caption, image in plots(report):
        yield f"<figure><figcaption>{caption}</figcaption>{image}</figure>\n"


def _table(table: Table) -> Iterator[str]:
    return _section(table.title, table.head, table.rows, table.note, "figures")


def _section(heading: str, head: list[str], rows: Iterable[list[str]], note: str, kind: str) -> Iterator[str]:
    yield f"<section><h2>{escape(heading)}</h2><div class=wide><table class={kind}>\n"
    yield f"<tr>{''.join(f'<th>{escape(cell)}' for cell in head)}\n"
    for row in rows:
        mark = f' class="{escape(row[2])}"' if kind == "tasks" else ""
        yield f"<tr{mark}>{''.join(f'<td>{escape(cell)}' for cell in row)}\n"
    yield f"</table></div><p class=dim>{escape(note)}</p></section>\n"


def _cells(result: JobResult) -> list[str]:
    arm = arm_name(result.arm) + f" {result.sample}" * (result.sample > 1)
    counts = [f"{number:,}" if number else "" for number in (result.steps, result.usage.tokens)]
    return [result.task, arm, result.status.replace("_", " "), result.verdict or "", *counts, result.reason[:300]]
