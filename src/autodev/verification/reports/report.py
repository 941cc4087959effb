"""One run of a check, test by test."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from autodev.core.results import CheckRun

# "unbuilt" and "cut_short" are said of a file, a class or a package, and hold for its tests that did not report.
Status = Literal["passed", "failed", "skipped", "unbuilt", "cut_short", "absent"]
FAILING: tuple[Status, ...] = ("failed", "unbuilt", "cut_short")
# The name of the check itself, for a failure that no test explains.
WHOLE_CHECK = ""
_SEPARATOR = re.compile(r"::|[./]")
_LONGEST_GROUP = 1000  # the name of a test with parameters can be as long as its data


class TestResult(NamedTuple):
    status: Status
    message: str = ""
    times: int = 1  # that it failed, as one with subtests can do more than once


Row = tuple[str, Status, str]  # a name, and its case


class Unfinished(Exception):
    """The runner started, and its report has no end."""


@dataclass(frozen=True)
class TestReport:
    run: CheckRun
    cases: Mapping[str, TestResult] = field(default_factory=dict)
    # For each watched file that could be followed: the lines that ran, each with the tests that ran it, if asked for.
    lines: Mapping[str, Mapping[int, set[str]]] | None = None

    @cached_property
    def failing(self) -> list[str]:
        names = [name for name, case in self.cases.items() if case.status in FAILING]
        is_explained = names and self.run.status in ("failed", "needs_network")
        return names if is_explained or self.run.status in ("passed", "no_tests") else [*names, WHOLE_CHECK]

    def status(self, name: str) -> Status:
        if name == WHOLE_CHECK:
            return "passed" if self.run.passed else "failed" if self.failing[-1:] == [WHOLE_CHECK] else "absent"
        if case := self.cases.get(name):
            return case.status
        if group := self.group_of(name):
            return self.cases[group].status
        if self.status(WHOLE_CHECK) != "failed" or self.run.status == "no_report":
            return "absent"
        return "unbuilt" if self.run.status == "failed" and not self.cases else "cut_short"

    def group_of(self, name: str) -> str | None:
        """The file, class or package that failed or was skipped as a whole, and has this test in it."""
        starts = (name[: separator.start()] for separator in _SEPARATOR.finditer(name, 0, _LONGEST_GROUP))
        return next(
            (start for start in starts if self.cases.get(start, _PASSED).status not in ("passed", "failed")), None
        )


_PASSED = TestResult("passed")
