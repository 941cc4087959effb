"""`autodev batch` and `autodev eval`."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar

from autodev.batch.dispatch import BatchOptions
from autodev.batch.tasks import run_batch
from autodev.core.text import dollars, join_limited, pluralize
from autodev.evals.evaluation import EvalOptions, evaluate
from autodev.evals.reports.pairing import compare
from autodev.evals.reports.tables import Table, percent, setting, tables, title, without_empty_columns
from autodev.evals.suite import Suite, TaskT
from autodev.runs.request import RunRequest
from autodev.ui.cli.launch import options_from, run_until_signal, with_one_model
from autodev.ui.render.batch_progress import first_line, open_batch_progress
from autodev.ui.render.terminal import Line, emit, escape_controls, print_error, print_lines

T = TypeVar("T", EvalOptions, BatchOptions)
_ERRORS_SHOWN = 5


def batch(file: Path, flags: dict[str, Any]) -> int:
    as_json, scale = flags.pop("as_json"), _take(BatchOptions, flags)
    with open_batch_progress(scale) as progress:
        report, code = run_until_signal(run_batch(file, _options(flags), scale, progress))
    rows = [
        [row["task"], row["verdict"] or "", _state(row), _cost(row["cost_usd"]), row["run_id"] or "", _gist(row)]
        for row in report["results"]
    ]
    spent = "" if report["cost_usd"] is None else f", for {dollars(report['cost_usd'])}"
    note = f"{report['passed']:,} of {pluralize(report['total'], 'task')} exited 0{spent}."
    table = Table("", ["TASK", "VERDICT", "STATE", "COST", "RUN", "OBJECTIVE"], rows, note)
    how = "`git apply` takes a patch." if scale.cluster else "`autodev apply RUN` takes a patch, in its repository."
    lines = [*_table_lines(table, numbers=False), Line(f"Patches and logs: {report['out']}/tasks. {how}")]
    _conclude(report, report["results"], lines, as_json)
    return code


def run_suite(suite: Suite[TaskT], flags: dict[str, Any]) -> int:
    as_json, scale, plan = flags.pop("as_json"), _take(BatchOptions, flags), _take(EvalOptions, flags)
    with open_batch_progress(scale) as progress:
        report, code = run_until_signal(evaluate(suite, plan, _options(flags), scale, progress))
    lines = [Line(f"\n{title(report)}", "bold"), Line(setting(report))]
    lines += [line for table in tables(report) for line in _table_lines(table)]
    lines.append(Line(f"\nReport: {report['out']}/report.html"))
    _conclude(report, [asdict(result) for result in report["results"] if not result.is_final], lines, as_json)
    return code


def show_comparison(first: Path, second: Path, as_json: bool) -> None:
    found = compare(first, second)
    if as_json:
        emit(json.dumps(found))
        return
    rows = []
    for key in "ab":
        side, tests = found[key], {True: "visible", False: "hidden", None: ""}[found[key]["visible_tests"]]
        figures = [percent(found[f"rate_{key}"]), f"{len(found[f'better_{key}']):,}", _cost(side["cost_usd"])]
        rows.append([f"{key.upper()}  {side['path']}", side["model"] or "", side["preset"] or "", tests, *figures])
    left_out = f" {found['unpaired']:,} that only one has graded are left out." * bool(found["unpaired"])
    note = f"Of {pluralize(found['paired'], 'task')}, both pass {found['both']:,} and neither {found['neither']:,}."
    lines = [
        *_table_lines(Table("", ["", "Model", "Preset", "Tests", "Passed", "Better on", "Cost"], rows, note + left_out))
    ]
    lines += [
        Line(f"{key.upper()} is better on: {join_limited(found[f'better_{key}'], 50)}")
        for key in "ab"
        if found[f"better_{key}"]
    ]
    chance = "is unlikely to be chance" if found["p_value"] < 0.05 else "could be chance"
    print_lines([*lines, Line(f"The difference {chance} (p = {found['p_value']:.2g}, by an exact sign test).")])


def _take(kind: type[T], flags: dict[str, Any]) -> T:
    given = {field.name: flags.pop(field.name, None) for field in fields(kind)}
    return kind(**{name: value for name, value in given.items() if value is not None})


def _options(flags: dict[str, Any]) -> RunRequest:
    flags["max_cost"] = flags.pop("max_task_cost")
    return options_from("", with_one_model(flags))


def _conclude(report: Mapping[str, Any], results: list[dict[str, Any]], lines: list[Line], as_json: bool) -> None:
    print_lines(lines, err=as_json)
    faults = Counter(row["reason"] for row in results if row["status"] in ("error", "broken"))
    names = {row["reason"]: row["task"] for row in reversed(results)}
    for reason, count in faults.most_common(_ERRORS_SHOWN):
        print_error(f"{names[reason]}{f' and {count - 1:,} more' * (count > 1)}: {reason}")
    if report["error"] and not any(reason in report["error"] for reason in faults):
        print_error(report["error"])
    if faults or report["error"]:
        print_lines([Line("Run the same command again to do what is left.")], err=True)
    if as_json:
        emit(json.dumps(report, default=asdict))


def _table_lines(table: Table, numbers: bool = True) -> Iterator[Line]:
    table = without_empty_columns(table._replace(head=[table.title or table.head[0], *table.head[1:]]))
    rows = [[escape_controls(cell.replace("\n", " ")) for cell in row] for row in (table.head, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield Line("")
    for number, row in enumerate(rows):
        cells = (
            cell.rjust(width) if numbers and n else cell.ljust(width)
            for n, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield Line("  ".join(cells).rstrip(), "" if number else "bold")
    if table.note:
        yield Line(table.note.strip())


def _state(row: Mapping[str, Any]) -> str:
    return str(row["stop_reason"] if row["status"] in ("passed", "failed") else row["status"]).replace("_", " ")


def _cost(usd: float | None) -> str:
    return "" if usd is None else dollars(usd)


def _gist(row: Mapping[str, Any]) -> str:
    return first_line(row["objective"], 40)
