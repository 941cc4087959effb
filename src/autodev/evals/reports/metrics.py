"""An evaluation's metrics. A task that has no grade counts as one that did not pass, and stays in every total.

The three statistics at the end are written out, as SciPy would be a large dependency for them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from math import comb, sqrt
from statistics import fmean
from typing import Any

from autodev.batch.results import JobResult, StatusCounts, Variant
from autodev.core.results import Verdict

_REPORTED_KS = (1, 5, 10, 100)
_Z = 1.959964  # for a 95% interval


def compute_metrics(results: Sequence[JobResult], variants: Sequence[Variant]) -> dict[str, Any]:
    """Return the metrics of a report. The counts at the top are those of the first variant."""
    by_variant = {variant: [result for result in results if result.arm == variant] for variant in variants}
    metrics = {variant: _variant_metrics(by_variant[variant]) for variant in variants}
    main = variants[0]
    against_zero_shot = None
    if "zero_shot" in variants:
        against_zero_shot = pair_results(by_variant["agent"], by_variant["zero_shot"])
    return {
        **asdict(StatusCounts.of(by_variant[main])),
        "pass_at": metrics[main]["pass_at"],
        "arms": metrics,
        "against_zero_shot": against_zero_shot,
        "verdicts": _verdict_agreement(by_variant["agent"]) if "agent" in variants else None,
    }


def _variant_metrics(results: Sequence[JobResult]) -> dict[str, Any]:
    return {
        **asdict(StatusCounts.of(results)),
        "pass_at": _pass_rates(results),
        "coverage": _coverage(results),
        "per_task": _efficiency([result for result in results if result.is_final and result.steps]),
    }


def _pass_rates(results: Sequence[JobResult]) -> dict[str, Any]:
    """Return pass@k and its interval, for each k that the number of samples allows."""
    tasks = {result.task for result in results}
    passes = Counter(result.task for result in results if result.status == "passed")
    samples = len(results) // len(tasks)
    rates = {}
    for k in (*_REPORTED_KS, samples):
        if k <= samples:
            rate = fmean(pass_at(k, passes[task], samples) for task in tasks)
            rates[str(k)] = {"rate": rate, "interval": wilson_interval(rate, len(tasks))}
    return rates


def _coverage(results: Sequence[JobResult]) -> dict[str, float | None] | None:
    """Return the mean coverage of the passing jobs, and of all jobs with the others as 0."""
    if all(result.coverage is None for result in results):
        return None
    passing = [result.coverage or 0 for result in results if result.status == "passed"]
    return {"passing": fmean(passing) if passing else None, "overall": sum(passing) / len(results)}


def _efficiency(results: Sequence[JobResult]) -> dict[str, Any] | None:
    """Return what a job used on average."""
    if not results:
        return None
    commands = Counter[str]()
    for result in results:
        commands.update(result.commands)
    costs = [result.cost_usd for result in results if result.cost_usd is not None]
    return {
        "steps": fmean(result.steps for result in results),
        "commands": fmean(sum(result.commands.values()) + result.malformed for result in results),
        "commands_by_kind": {name: count / len(results) for name, count in commands.most_common()},
        "malformed": fmean(result.malformed for result in results),
        "conversation_tokens": fmean(result.conversation_tokens for result in results),
        "input_tokens": fmean(result.usage.input_tokens for result in results),
        "output_tokens": fmean(result.usage.output_tokens for result in results),
        "cost_usd": fmean(costs) if len(costs) == len(results) else None,
        "seconds": fmean(result.seconds for result in results),
    }


def _verdict_agreement(results: Sequence[JobResult]) -> dict[str, Any]:
    """Count how often AutoDev's verdict accepted a patch that passed the grading, or rejected one that failed it."""
    counts = Counter((result.verdict, result.status) for result in results if result.is_final)
    agreed = 0
    for (verdict, status), count in counts.items():
        was_accepted = verdict in (Verdict.VERIFIED, Verdict.PASSING)
        has_passed = status == "passed"
        if was_accepted == has_passed:
            agreed += count
    by_verdict = {
        verdict.value: {"passed": counts[verdict, "passed"], "failed": counts[verdict, "failed"]} for verdict in Verdict
    }
    return {"graded": counts.total(), "agreed": agreed, "by_verdict": by_verdict}


def pair_results(first: Iterable[JobResult], second: Iterable[JobResult]) -> dict[str, Any]:
    """Compare two sets of results, A and B, on the tasks that both have graded."""
    shares_a = _passing_shares(first)
    shares_b = _passing_shares(second)
    pairs = []
    for (task, digest), a in shares_a.items():
        b = shares_b.get((task, digest))
        if a is not None and b is not None:
            pairs.append((task, a, b))
    better_a = [task for task, a, b in pairs if a > b]
    better_b = [task for task, a, b in pairs if b > a]
    ties = [a for _, a, b in pairs if a == b]
    return {
        "paired": len(pairs),
        "unpaired": len(shares_a.keys() | shares_b.keys()) - len(pairs),
        "rate_a": fmean(a for _, a, _ in pairs) if pairs else None,
        "rate_b": fmean(b for _, _, b in pairs) if pairs else None,
        "both": len(ties) - ties.count(0),
        "neither": ties.count(0),
        "better_a": better_a,
        "better_b": better_b,
        "p_value": sign_test(len(better_a), len(better_b)),
    }


def _passing_shares(results: Iterable[JobResult]) -> dict[tuple[str, str], float | None]:
    """Return the share of each task's graded samples that passed, by its name and digest. None: it has no grade."""
    statuses: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for result in results:
        statuses[result.task, result.digest][result.status] += 1
    shares = {}
    for task, counts in statuses.items():
        graded = counts["passed"] + counts["failed"]
        shares[task] = counts["passed"] / graded if graded else None
    return shares


def pass_at(k: int, passed: int, samples: int) -> float:
    """Return the chance that at least one of k attempts, drawn from a task's samples, passes."""
    return 1 - comb(samples - passed, k) / comb(samples, k)


def wilson_interval(rate: float, tasks: int) -> tuple[float, float]:
    """Return the 95% interval of a pass rate. With several samples of each task, it errs on the wide side."""
    centre = rate + _Z**2 / (2 * tasks)
    spread = _Z * sqrt(rate * (1 - rate) / tasks + _Z**2 / (4 * tasks**2))
    divisor = 1 + _Z**2 / tasks
    low = max((centre - spread) / divisor, 0.0)
    high = min((centre + spread) / divisor, 1.0)
    return round(low, 4), round(high, 4)


def sign_test(wins: int, losses: int) -> float:
    """Return the p-value of an exact, two-sided sign test. On passes and failures, this is McNemar's test."""
    trials = wins + losses
    # Each binomial coefficient comes from the one before, as `comb` would be slow for thousands of tasks.
    coefficient = 1
    tail = 1
    for k in range(min(wins, losses)):
        coefficient = coefficient * (trials - k) // (k + 1)
        tail += coefficient
    return float(min(1.0, 2 * tail / 2**trials))
