"""`autodev eval compare`: comparing two stored reports, task by task."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from autodev.batch.results import JobResult
from autodev.core.errors import UsageError
from autodev.evals.reports.metrics import pair_results


class _StoredReport(BaseModel):
    """The part of a report.json that a comparison needs."""

    suite: str
    model: str | None = None
    preset: str | None = None
    visible_tests: bool | None = None
    cost_usd: float | None
    results: list[JobResult]

    @property
    def main_results(self) -> list[JobResult]:
        """The results of the report's first variant, which is the agent if it ran."""
        return [result for result in self.results if result.arm == self.results[0].arm]


def compare_reports(first: Path, second: Path) -> dict[str, Any]:
    """Compare two reports of one suite. Each path is a results folder, or its report.json."""
    a = _read_report(first)
    b = _read_report(second)
    if a.suite != b.suite:
        raise UsageError(f"{first} is of {a.suite}, and {second} of {b.suite}. Compare two of one kind.")
    comparison = pair_results(a.main_results, b.main_results)
    if not comparison["paired"]:
        raise UsageError(
            f"{first} and {second} have graded no task in common. Run both on the same --data and --slice."
        )
    return {
        "suite": a.suite,
        "a": {"path": str(first), **a.model_dump(exclude={"results"})},
        "b": {"path": str(second), **b.model_dump(exclude={"results"})},
        **comparison,
    }


def _read_report(path: Path) -> _StoredReport:
    file = path / "report.json" if path.is_dir() else path
    try:
        return _StoredReport.model_validate(json.loads(file.read_bytes()))
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Give the --out folder of an evaluation.") from None
    except (ValidationError, ValueError, RecursionError):
        raise UsageError(f"{file} is not a report of AutoDev's. Give the --out folder of an evaluation.") from None
