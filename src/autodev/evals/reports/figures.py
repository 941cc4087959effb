"""An evaluation's figures. A task that has no grade counts as one that did not pass, and stays in every total."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from autodev.batch.results import JobResult, StatusCounts, Variant
from autodev.core.results import Verdict
from autodev.evals.reports.pairing import pair
from autodev.evals.reports.statistics import interval, pass_at

_USUAL_KS = (1, 5, 10, 100)


def figures_of(results: Sequence[JobResult], arms: Sequence[Variant]) -> dict[str, Any]:
    """The counts at the top are those of the first arm."""
    own = {arm: [result for result in results if result.arm == arm] for arm in arms}
    figures = {arm: _of_arm(own[arm]) for arm in arms}
    return {
        **asdict(StatusCounts.of(own[arms[0]])),
        "pass_at": figures[arms[0]]["pass_at"],
        "arms": figures,
        "against_zero_shot": pair(own["agent"], own["zero_shot"]) if "zero_shot" in own else None,
        "verdicts": _agreement(own["agent"]) if "agent" in own else None,
    }


def _of_arm(results: Sequence[JobResult]) -> dict[str, Any]:
    passes = Counter[str]()
    for result in results:
        passes[result.task] += result.status == "passed"
    samples = len(results) // len(passes)
    rates = {k: fmean(pass_at(k, n, samples) for n in passes.values()) for k in (*_USUAL_KS, samples) if k <= samples}
    coverage = None
    if any(result.coverage is not None for result in results):
        passing = [result.coverage or 0 for result in results if result.status == "passed"]
        coverage = {"passing": fmean(passing) if passing else None, "overall": sum(passing) / len(results)}
    return {
        **asdict(StatusCounts.of(results)),
        "pass_at": {str(k): {"rate": rate, "interval": interval(rate, len(passes))} for k, rate in rates.items()},
        "coverage": coverage,
        "per_task": _efficiency([result for result in results if result.is_final and result.steps]),
    }


def _efficiency(results: Sequence[JobResult]) -> dict[str, Any] | None:
    if not results:
        return None
    kinds = sum((Counter(result.commands) for result in results), Counter[str]())
    costs = [result.cost_usd for result in results if result.cost_usd is not None]
    return {
        "steps": fmean(result.steps for result in results),
        "commands": fmean(sum(result.commands.values()) + result.malformed for result in results),
        "commands_by_kind": {kind: count / len(results) for kind, count in kinds.most_common()},
        "malformed": fmean(result.malformed for result in results),
        "conversation_tokens": fmean(result.conversation_tokens for result in results),
        "input_tokens": fmean(result.usage.input_tokens for result in results),
        "output_tokens": fmean(result.usage.output_tokens for result in results),
        "cost_usd": fmean(costs) if len(costs) == len(results) else None,
        "seconds": fmean(result.seconds for result in results),
    }


def _agreement(results: Sequence[JobResult]) -> dict[str, Any]:
    """A verdict agrees if it accepts a patch that passes the grading, or does not accept one that fails it."""
    counts = Counter((result.verdict, result.status) for result in results if result.is_final)
    accepts = (Verdict.VERIFIED, Verdict.PASSING)
    return {
        "graded": counts.total(),
        "agreed": sum(n for (verdict, status), n in counts.items() if (verdict in accepts) == (status == "passed")),
        "by_verdict": {v.value: {"passed": counts[v, "passed"], "failed": counts[v, "failed"]} for v in Verdict},
    }
