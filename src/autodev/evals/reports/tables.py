"""A report as sentences and tables of text, which the terminal and the HTML page both show."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from autodev.core.text import dollars, pluralize

Report = Mapping[str, Any]  # the content of report.json
VARIANT_NAMES = {"agent": "Agent", "zero_shot": "Zero-shot", "gold": "The data set's own", "empty": "An empty answer"}
_SUITE_NAMES = {"humaneval": "HumanEval", "testgen": "HumanEval, test generation", "swebench": "SWE-bench"}
# The label and the format of each average, by its key in the report.
_AVERAGES = {
    "commands": ("Commands", "{:.1f}"),
    "malformed": ("  malformed", "{:.2f}"),
    "conversation_tokens": ("Tokens of conversation", "{:,.0f}"),
    "input_tokens": ("Tokens in, over all calls", "{:,.0f}"),
    "output_tokens": ("Tokens out", "{:,.0f}"),
    "cost_usd": ("Cost", "${:.4f}"),
    "seconds": ("Seconds", "{:,.1f}"),
}


class Table(NamedTuple):
    """A table of text, with a title above it and a note below."""

    title: str
    head: list[str]
    rows: list[list[str]]
    note: str = ""


def without_empty_columns(table: Table) -> Table:
    """Return the table without the columns that have no text below their heading."""
    kept = [column for column in range(len(table.head)) if any(row[column] for row in table.rows)]
    head = [table.head[column] for column in kept]
    rows = [[row[column] for column in kept] for row in table.rows]
    return table._replace(head=head, rows=rows)


def percent(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.1%}"


def title(report: Report) -> str:
    """Return the report's heading: the benchmark and the model."""
    suite = _SUITE_NAMES.get(report["suite"], report["suite"])
    return f"{suite}: {report['model'] or 'the gold answers'}"


def describe_conditions(report: Report) -> str:
    """Return a sentence that states the conditions of the evaluation."""
    parts = [f"{pluralize(report['tasks'], 'task')} of {report['data']}"]
    if report["slice"] != ":":
        parts.append(f"slice {report['slice']}")
    if report["model"]:
        if report["samples"] > 1:
            parts.append(f"{report['samples']} samples of each")
        parts.append(f"preset {report['preset'] or 'of your own'}")
        parts.append(f"at most {pluralize(report['max_steps'], 'step')}")
        if "visible_tests" in report:
            parts.append("grading tests VISIBLE to the agent" if report["visible_tests"] else "grading tests hidden")
    if report.get("grade_online"):
        parts.append("graded with the network")
    if report["cost_usd"] is not None:
        parts.append(f"{dollars(report['cost_usd'])} in all")
    return ", ".join(parts) + "."


def has_agent_averages(report: Report) -> bool:
    """Whether the agent has a graded job, over which its commands, tokens and cost are averaged."""
    return "agent" in report["arms"] and bool(report["arms"]["agent"]["per_task"])


def tables(report: Report) -> Iterator[Table]:
    """Yield the tables for which the report has figures. The pass rates always come first."""
    yield _pass_rate_table(report)
    if report["suite"] == "testgen":
        yield _coverage_table(report)
    if has_agent_averages(report):
        yield _averages_table(report)
    if report["verdicts"] and report["verdicts"]["graded"]:
        yield _verdict_table(report["verdicts"])


def _pass_rate_table(report: Report) -> Table:
    published = report["published"]
    rows = []
    for variant, metrics in report["arms"].items():
        for k, estimate in metrics["pass_at"].items():
            rate = percent(estimate["rate"])
            interval = " to ".join(map(percent, estimate["interval"]))
            if k == "1":
                passed = f"{metrics['passed']:,} of {metrics['total']:,}"
                published_rate = percent(published["rates"].get(variant))
                ungraded = _describe_ungraded(metrics)
                rows.append([VARIANT_NAMES[variant], passed, rate, interval, published_rate, ungraded])
            else:
                rows.append([f"  pass@{k}", "", rate, interval, "", ""])

    note = f"Published: {published['source']}, on the whole set." if report["model"] else ""
    comparison = report["against_zero_shot"]
    if comparison and comparison["paired"]:
        note += (
            f" The agent does better than zero-shot on {pluralize(len(comparison['better_a']), 'task')}, "
            f"and worse on {len(comparison['better_b']):,} (p = {comparison['p_value']:.2g})."
        )
    return Table("Pass rate", ["", "Passed", "pass@1", "95% interval", "Published", "Not graded"], rows, note)


def _describe_ungraded(metrics: Mapping[str, Any]) -> str:
    """Return a text such as "1 error, 2 not run", which is empty if every job has a grade."""
    parts = []
    if other_errors := metrics["errors"] - metrics["broken"]:
        parts.append(pluralize(other_errors, "error"))
    if metrics["broken"]:
        parts.append(f"{metrics['broken']:,} broken")
    if metrics["not_run"]:
        parts.append(f"{metrics['not_run']:,} not run")
    return ", ".join(parts)


def _coverage_table(report: Report) -> Table:
    rows = []
    for variant, metrics in report["arms"].items():
        if coverage := metrics["coverage"]:
            rows.append([VARIANT_NAMES[variant], percent(coverage["passing"]), percent(coverage["overall"])])
    return Table("Statements covered", ["", "Passing tasks", "All tasks"], rows)


def _averages_table(report: Report) -> Table:
    columns = {}
    for variant, metrics in report["arms"].items():
        if metrics["per_task"]:
            columns[VARIANT_NAMES[variant]] = metrics["per_task"]
    columns["Published"] = report["published"]["efficiency"]

    rows = []
    for key, (label, template) in _AVERAGES.items():
        values = [averages.get(key) for averages in columns.values()]
        cells = ["" if value is None else template.format(value) for value in values]
        if any(cells):
            rows.append([label, *cells])
        if key == "commands":
            other_columns = [""] * (len(columns) - 1)
            for command, count in columns["Agent"]["commands_by_kind"].items():
                rows.append([f"  {command}", f"{count:.2f}", *other_columns])
    return Table("For each task", ["", *columns], rows)


def _verdict_table(verdicts: Mapping[str, Any]) -> Table:
    rows = [[name, str(counts["passed"]), str(counts["failed"])] for name, counts in verdicts["by_verdict"].items()]
    note = (
        f"The verdict agreed with the grading on {verdicts['agreed']:,} of {verdicts['graded']:,}: "
        "verified or passing for an answer that passed, and failed or unverified for one that did not."
    )
    return Table(
        "The agent's answers, by AutoDev's verdict", ["Verdict", "Passed the grading", "Failed the grading"], rows, note
    )
