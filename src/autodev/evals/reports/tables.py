"""A report in words and cells, which the terminal and the page both show."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from autodev.core.text import dollars, join_limited, pluralize

Report = Mapping[str, Any]
_ARMS = {"agent": "Agent", "zero_shot": "Zero-shot", "gold": "The data set's own", "empty": "An empty answer"}
_SUITES = {"humaneval": "HumanEval", "testgen": "HumanEval, test generation", "swebench": "SWE-bench"}
_PER_TASK = {
    "commands": ("Commands", "{:.1f}"),
    "malformed": ("  malformed", "{:.2f}"),
    "conversation_tokens": ("Tokens of conversation", "{:,.0f}"),
    "input_tokens": ("Tokens in, over all calls", "{:,.0f}"),
    "output_tokens": ("Tokens out", "{:,.0f}"),
    "cost_usd": ("Cost", "${:.4f}"),
    "seconds": ("Seconds", "{:,.1f}"),
}


class Table(NamedTuple):
    title: str
    head: list[str]
    rows: list[list[str]]
    note: str = ""


def arm_name(arm: str) -> str:
    return _ARMS[arm]


def percent(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.1%}"


def title(report: Report) -> str:
    return f"{_SUITES.get(report['suite'], report['suite'])}: {report['model'] or 'the gold answers'}"


def setting(report: Report) -> str:
    parts = [f"{pluralize(report['tasks'], 'task')} of {report['data']}"]
    parts += [f"slice {report['slice']}"] * (report["slice"] != ":")
    if report["model"]:
        parts += [f"{report['samples']} samples of each"] * (report["samples"] > 1)
        parts += [f"preset {report['preset'] or 'of your own'}", f"at most {pluralize(report['max_steps'], 'step')}"]
        if "visible_tests" in report:
            parts.append(f"grading tests {'VISIBLE to the agent' if report['visible_tests'] else 'hidden'}")
    parts += ["graded with the network"] * bool(report.get("grade_online"))
    parts += [] if report["cost_usd"] is None else [f"{dollars(report['cost_usd'])} in all"]
    return ", ".join(parts) + "."


def tables(report: Report) -> Iterator[Table]:
    yield _rates(report)
    if report["suite"] == "testgen":
        covered = {arm: own["coverage"] for arm, own in report["arms"].items() if own["coverage"]}
        rows = [[_ARMS[arm], percent(own["passing"]), percent(own["overall"])] for arm, own in covered.items()]
        yield Table("Statements covered", ["", "Passing tasks", "All tasks"], rows)
    if (report["arms"].get("agent") or {}).get("per_task"):
        yield _efficiency(report)
    if (verdicts := report["verdicts"]) and verdicts["graded"]:
        rows = [[name, str(own["passed"]), str(own["failed"])] for name, own in verdicts["by_verdict"].items()]
        note = f"The verdict agreed with the grading on {verdicts['agreed']:,} of {verdicts['graded']:,}."
        yield Table("AutoDev's own verdict", ["", "Graded right", "Graded wrong"], rows, note)


def _rates(report: Report) -> Table:
    rows, published = [], report["published"]
    for arm, own in report["arms"].items():
        for k, found in own["pass_at"].items():
            rate = [percent(found["rate"]), " to ".join(map(percent, found["interval"]))]
            if k == "1":
                counts = [f"{own['passed']:,} of {own['total']:,}", *rate, percent(published["rates"].get(arm))]
                rows.append([_ARMS[arm], *counts, _ungraded(own)])
            else:
                rows.append([f"  pass@{k}", "", *rate, "", ""])
    note = f"Published: {published['source']}, on the whole set." * bool(report["model"])
    if (paired := report["against_zero_shot"]) and paired["paired"]:
        wins = f"{pluralize(len(paired['better_a']), 'task')}, and worse on {len(paired['better_b']):,}"
        note += f" The agent does better than zero-shot on {wins} (p = {paired['p_value']:.2g})."
    return Table("Pass rate", ["", "Passed", "pass@1", "95% interval", "Published", "Not graded"], rows, note)


def _ungraded(own: Report) -> str:
    errors = own["errors"] - own["broken"]
    parts = {pluralize(errors, "error"): errors, f"{own['broken']:,} broken": own["broken"]}
    return join_limited(
        text for text, number in (parts | {f"{own['not_run']:,} not run": own["not_run"]}).items() if number
    )


def _efficiency(report: Report) -> Table:
    columns = {_ARMS[arm]: own["per_task"] for arm, own in report["arms"].items() if own["per_task"]}
    columns |= {"Published": report["published"]["efficiency"]}
    rows = []
    for key, (name, form) in _PER_TASK.items():
        cells = ["" if own.get(key) is None else form.format(own[key]) for own in columns.values()]
        rows += [[name, *cells]] * any(cells)
        if key == "commands":
            kinds = columns["Agent"]["commands_by_kind"]
            rows += [[f"  {kind}", f"{count:.2f}", *[""] * (len(columns) - 1)] for kind, count in kinds.items()]
    return Table("For each task", ["", *columns], rows)


def without_empty_columns(table: Table) -> Table:
    kept = [number for number in range(len(table.head)) if any(row[number] for row in table.rows)]
    return table._replace(head=[table.head[n] for n in kept], rows=[[row[n] for n in kept] for row in table.rows])
