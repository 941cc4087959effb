"""A report in a few lines, for a model: the counts, then each failure."""

from collections.abc import Sequence

from autodev.core.outcome import CheckRun
from autodev.core.text import clipped, listed
from autodev.verify.reports.report import Report

_MOST_EXPLAINED, _MOST_NAMED = 10, 30
_LEAST_EXPLANATION = 600


def tally(run: CheckRun) -> str:
    tests = run.tests or {}
    return ", ".join(f"{tests[kind]:,} {kind}" for kind in ("failed", "passed", "skipped") if tests.get(kind))


def failures(report: Report, names: Sequence[str], most: int) -> str:
    """In about `most` characters. Where the runner gave no reason, the command's own output stands for it."""
    causes = list(dict.fromkeys(name if name in report.cases else report.group_of(name) or "" for name in names))
    explained = causes[: max(min(_MOST_EXPLAINED, most // _LEAST_EXPLANATION), 1)]
    messages = {name: case.message.strip() if (case := report.cases.get(name)) else "" for name in explained}
    needs_output = not messages or not all(messages.values())
    share = most // (1 + needs_output) // max(len(explained), 1)
    parts = [f"FAILED {name[:300]}\n{clipped(message, share)}".rstrip() for name, message in messages.items() if name]
    if rest := [name[:100] for name in causes[len(explained) :] if name]:
        parts.append(f"Also failing: {listed(rest, _MOST_NAMED)}")
    if needs_output:
        parts.append(clipped(report.run.output.rstrip(), most // 2) if parts else report.run.output.rstrip())
    return "\n\n".join(filter(None, parts))
