"""How a set of jobs ended, in counts that add up to the total."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from autodev.runs.batches.results import Result


@dataclass(frozen=True)
class Tally:
    total: int
    passed: int
    failed: int
    errors: int
    broken: int  # those of the errors that are a broken environment
    not_run: int

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Tally":
        counts = Counter(result.status for result in results)
        total = counts.total()
        passed, failed, errors = counts["passed"], counts["failed"], counts["error"] + counts["broken"]
        return cls(total, passed, failed, errors, counts["broken"], total - passed - failed - errors)
