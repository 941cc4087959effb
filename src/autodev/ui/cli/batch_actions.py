"""What `autodev batch` and `autodev eval` do: run the jobs, and print the results as tables."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar

from autodev.batch.dispatch import BatchOptions
from autodev.batch.tasks import run_batch
from autodev.core.escaping import escape_controls
from autodev.core.text import dollars, join_limited, pluralize, truncate_end
from autodev.core.titles import title_of
from autodev.evals.evaluation import EvalOptions, evaluate
from autodev.evals.reports.comparison import compare_reports
from autodev.evals.reports.tables import Table, describe_conditions, percent, tables, title, without_empty_columns
from autodev.evals.suite import Suite, TaskT
from autodev.evals.verdicts.benchmark import VerdictOptions, measure_verdicts
from autodev.evals.verdicts.rates import verdict_tables
from autodev.evals.verdicts.selection import Sampling
from autodev.runs.request import RunRequest
from autodev.store.store import Store
from autodev.ui.cli.launch import request_from_flags, run_until_signal
from autodev.ui.render.batch_progress import open_batch_progress
from autodev.ui.render.terminal import Line, emit, print_error, print_line, print_lines

OptionsT = TypeVar("OptionsT", EvalOptions, BatchOptions, Sampling, VerdictOptions)
_MAX_ERRORS = 5
_MAX_TASKS_NAMED = 50
_OBJECTIVE_LENGTH = 40
_SIGNIFICANCE = 0.05
_TEST_VISIBILITY = {True: "visible", False: "hidden", None: ""}


def batch(file: Path, flags: dict[str, Any]) -> int:
    """Run the tasks in a file, print their verdicts, and return the exit code."""
    as_json = flags.pop("as_json")
    options = _pop_options(BatchOptions, flags)
    with open_batch_progress(options) as progress:
        report, code = run_until_signal(run_batch(file, _task_request(flags), options, progress))

    cost = "" if report["cost_usd"] is None else f", for {dollars(report['cost_usd'])}"
    note = f"{report['passed']:,} of {pluralize(report['total'], 'task')} exited 0{cost}."
    rows = [_task_row(result) for result in report["results"]]
    table = Table("", ["TASK", "VERDICT", "STATE", "COST", "RUN", "OBJECTIVE"], rows, note)
    if options.cluster:
        how_to_apply = "`git apply` takes a patch."
    else:
        how_to_apply = "`autodev apply RUN` takes a patch, in its repository."
    print_lines(_table_lines(table, align_right=False), err=as_json)
    print_line(f"Patches and logs: {report['out']}/tasks. {how_to_apply}", err=as_json)
    _print_errors(report["results"], report["error"])
    if as_json:
        emit(json.dumps(report, default=asdict))
    return code


def run_suite(suite: Suite[TaskT], flags: dict[str, Any]) -> int:
    """Run a benchmark, print its tables, and return the exit code."""
    as_json = flags.pop("as_json")
    batch_options = _pop_options(BatchOptions, flags)
    eval_options = _pop_options(EvalOptions, flags)
    with open_batch_progress(batch_options) as progress:
        report, code = run_until_signal(evaluate(suite, eval_options, _task_request(flags), batch_options, progress))

    print_lines([Line(""), Line(title(report), "bold"), Line(describe_conditions(report))], err=as_json)
    for table in tables(report):
        print_lines(_table_lines(table), err=as_json)
    print_lines([Line(""), Line(f"Report: {report['out']}/report.html")], err=as_json)
    _print_errors([asdict(result) for result in report["results"] if not result.is_final], report["error"])
    if as_json:
        emit(json.dumps(report, default=asdict))
    return code


def run_verdicts(flags: dict[str, Any]) -> int:
    """Run the benchmark of the verdict, print its tables, and return the exit code."""
    as_json = flags.pop("as_json")
    batch_options = _pop_options(BatchOptions, flags)
    sampling = _pop_options(Sampling, flags)
    options = _pop_options(VerdictOptions, flags)
    with open_batch_progress(batch_options) as progress:
        work = measure_verdicts(options, sampling, batch_options, progress, Store.from_environment())
        report, code = run_until_signal(work)

    for table in verdict_tables(report):
        print_lines(_table_lines(table), err=as_json)
    print_lines([Line(""), Line(f"Report: {report['out']}/report.json")], err=as_json)
    _print_errors(report["unfinished"], report["error"])
    if as_json:
        emit(json.dumps(report))
    return code


def show_comparison(first: Path, second: Path, as_json: bool) -> None:
    """Print how two evaluations differ on the tasks that both have graded."""
    comparison = compare_reports(first, second)
    if as_json:
        emit(json.dumps(comparison))
        return
    paired = pluralize(comparison["paired"], "task")
    note = f"Of {paired}, both pass {comparison['both']:,} and neither {comparison['neither']:,}."
    if comparison["unpaired"]:
        note += f" {comparison['unpaired']:,} that only one has graded are left out."
    rows = [_comparison_row(comparison, side) for side in ("a", "b")]
    print_lines(_table_lines(Table("", ["", "Model", "Preset", "Tests", "Passed", "Better on", "Cost"], rows, note)))
    for side in ("a", "b"):
        if tasks := comparison[f"better_{side}"]:
            print_line(f"{side.upper()} is better on: {join_limited(tasks, _MAX_TASKS_NAMED)}")
    chance = "is unlikely to be chance" if comparison["p_value"] < _SIGNIFICANCE else "could be chance"
    print_line(f"The difference {chance} (p = {comparison['p_value']:.2g}, by an exact sign test).")


def _pop_options(options_class: type[OptionsT], flags: dict[str, Any]) -> OptionsT:
    """Take the flags that are fields of a dataclass out of `flags`, and make an instance of them."""
    values = {field.name: flags.pop(field.name, None) for field in fields(options_class)}
    return options_class(**{name: value for name, value in values.items() if value is not None})


def _task_request(flags: dict[str, Any]) -> RunRequest:
    """Make the request that each task starts from, once the flags of the whole batch have been taken out."""
    flags["max_cost"] = flags.pop("max_task_cost")
    return request_from_flags(flags)


def _task_row(result: Mapping[str, Any]) -> list[str]:
    state = result["stop_reason"] if result["status"] in ("passed", "failed") else result["status"]
    return [
        result["task"],
        result["verdict"] or "",
        str(state).replace("_", " "),
        _format_cost(result["cost_usd"]),
        result["run_id"] or "",
        truncate_end(title_of(result["objective"]), _OBJECTIVE_LENGTH),
    ]


def _comparison_row(comparison: Mapping[str, Any], side: str) -> list[str]:
    evaluation = comparison[side]
    return [
        f"{side.upper()}  {evaluation['path']}",
        evaluation["model"] or "",
        evaluation["preset"] or "",
        _TEST_VISIBILITY[evaluation["visible_tests"]],
        percent(comparison[f"rate_{side}"]),
        f"{len(comparison[f'better_{side}']):,}",
        _format_cost(evaluation["cost_usd"]),
    ]


def _print_errors(results: list[dict[str, Any]], batch_error: str | None) -> None:
    """Print the commonest reasons why jobs could not be done, each once, and the error that ended the batch."""
    counts = Counter(result["reason"] for result in results if result["status"] in ("error", "broken"))
    for reason, count in counts.most_common(_MAX_ERRORS):
        first_task = next(result["task"] for result in results if result["reason"] == reason)
        others = f" and {count - 1:,} more" if count > 1 else ""
        print_error(f"{first_task}{others}: {reason}")
    if batch_error and not any(reason in batch_error for reason in counts):
        print_error(batch_error)
    if counts or batch_error:
        print_line("Run the same command again to do what is left.", err=True)


def _table_lines(table: Table, align_right: bool = True) -> Iterator[Line]:
    """Lay out a table with one line a row, however narrow the terminal is. The first column is aligned left."""
    table = without_empty_columns(table._replace(head=[table.title or table.head[0], *table.head[1:]]))
    rows = [[escape_controls(cell.replace("\n", " ")) for cell in row] for row in (table.head, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield Line("")
    for index, row in enumerate(rows):
        cells = [row[0].ljust(widths[0])]
        for cell, width in zip(row[1:], widths[1:], strict=True):
            cells.append(cell.rjust(width) if align_right else cell.ljust(width))
        yield Line("  ".join(cells).rstrip(), "bold" if index == 0 else "")
    if table.note:
        yield Line(table.note.strip())


def _format_cost(usd: float | None) -> str:
    return "" if usd is None else dollars(usd)
