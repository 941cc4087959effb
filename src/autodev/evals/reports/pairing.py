"""Two sets of results, task by task."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, ValidationError

from autodev.batch.results import JobResult
from autodev.core.errors import UsageError
from autodev.evals.reports.statistics import sign_test


def pair(first: Iterable[JobResult], second: Iterable[JobResult]) -> dict[str, Any]:
    """Only tasks that both have graded are paired. With several samples, a task counts by the share that passed."""
    a, b = _shares(first), _shares(second)
    shared = [task for task in a if a[task] is not None and b.get(task) is not None]
    pairs = [(task[0], a[task] or 0, b[task] or 0) for task in shared]
    better_a, better_b = [name for name, x, y in pairs if x > y], [name for name, x, y in pairs if x < y]
    return {
        "paired": len(pairs),
        "unpaired": len(a.keys() | b.keys()) - len(pairs),
        "rate_a": fmean(x for _, x, _ in pairs) if pairs else None,
        "rate_b": fmean(y for _, _, y in pairs) if pairs else None,
        "both": sum(x == y > 0 for _, x, y in pairs),
        "neither": sum(x == y == 0 for _, x, y in pairs),
        "better_a": better_a,
        "better_b": better_b,
        "p_value": sign_test(len(better_a), len(better_b)),
    }


def _shares(results: Iterable[JobResult]) -> dict[tuple[str, str], float | None]:
    graded: defaultdict[tuple[str, str], list[bool]] = defaultdict(list)
    for result in results:
        graded[result.task, result.digest] += [result.status == "passed"] * result.is_final
    return {task: fmean(passes) if passes else None for task, passes in graded.items()}


class _Report(BaseModel):
    suite: str
    model: str | None = None
    preset: str | None = None
    visible_tests: bool | None = None
    cost_usd: float | None
    results: list[JobResult]

    @property
    def main(self) -> list[JobResult]:
        return [result for result in self.results if result.arm == self.results[0].arm]


def compare(first: Path, second: Path) -> dict[str, Any]:
    """Each is a results folder, or its report.json."""
    a, b = _read(first), _read(second)
    if a.suite != b.suite:
        raise UsageError(f"{first} is of {a.suite}, and {second} of {b.suite}. Compare two of one kind.")
    if not (paired := pair(a.main, b.main))["paired"]:
        raise UsageError(
            f"{first} and {second} have graded no task in common. Run both on the same --data and --slice."
        )
    sides = {"a": (first, a), "b": (second, b)}
    described = {key: {"path": str(path)} | own.model_dump(exclude={"results"}) for key, (path, own) in sides.items()}
    return {"suite": a.suite, **described, **paired}


def _read(path: Path) -> _Report:
    file = path / "report.json" if path.is_dir() else path
    try:
        return _Report.model_validate(json.loads(file.read_bytes()))
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Give the --out folder of an evaluation.") from None
    except (ValidationError, ValueError, RecursionError):
        raise UsageError(f"{file} is not a report of AutoDev's. Give the --out folder of an evaluation.") from None
