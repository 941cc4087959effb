"""The result of one run of a check, test by test."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from autodev.core.results import CheckRun

# "unbuilt" (it could not be built or imported) and "cut_short" (it stopped partway) are reported for a group: a file,
# a class or a package. They also hold for each test in the group that did not report.
Status = Literal["passed", "failed", "skipped", "unbuilt", "cut_short", "absent"]
FAILING: tuple[Status, ...] = ("failed", "unbuilt", "cut_short")
# The name of the check itself, for a failure that no test explains.
WHOLE_CHECK = ""
# For each file whose coverage was measured: the lines that ran, each with the names of the tests that ran it.
LinesRun = Mapping[str, Mapping[int, set[str]]]

_NAME_SEPARATOR = re.compile(r"::|[./]")
# Times, addresses, line numbers, the ids of threads, and temporary paths.
_VARIES_BETWEEN_RUNS = re.compile(r"\b\d+(\.\d+)? ?[nµm]?s\b|\b0x\w+|:\d+|\bline \d+|' \(\d+\)|/tmp/\S+")
_MAX_GROUP_NAME_LENGTH = 1000  # the name of a test with parameters can be as long as its data


class TestResult(NamedTuple):
    """How one test, or one group of tests, ended."""

    status: Status
    message: str = ""
    times: int = 1  # how often it failed; a test with subtests can fail more than once
    file: str = ""  # the test's file, from the repository's root; empty if the runner does not tell it
    cached_digest: str = ""  # a cached baseline keeps this in place of the message, which may hold a secret

    @property
    def message_digest(self) -> str:
        """A short hash of the message, without what differs between any two runs."""
        stable = _VARIES_BETWEEN_RUNS.sub("", self.message).encode(errors="replace")
        return self.cached_digest or hashlib.sha256(stable).hexdigest()[:8]


class RunningTest(NamedTuple):
    """A test that had started and not ended when its command was stopped."""

    name: str  # that of its file, if the runner tells no more
    file: str = ""
    seconds: float | None = None  # how long it had run, where the runner tells when it started


@dataclass(frozen=True)
class TestReport:
    """One run of a check: how the command ended, and the result of each test that a runner reported."""

    run: CheckRun
    cases: Mapping[str, TestResult] = field(default_factory=dict)
    lines: LinesRun | None = None
    running: Sequence[RunningTest] = ()  # when a timeout or a cancellation stopped the command, where known

    @cached_property
    def failing(self) -> list[str]:
        """The tests that fail, followed by `WHOLE_CHECK` if they do not explain how the command ended."""
        names = [name for name, result in self.cases.items() if result.status in FAILING]
        if self.run.status in ("passed", "no_tests"):
            return names
        if names and self.run.status in ("failed", "needs_network"):
            return names
        return [*names, WHOLE_CHECK]

    def status(self, name: str) -> Status:
        """Return a test's status. A test that did not report takes that of its group, or of the whole check."""
        if name == WHOLE_CHECK:
            if self.run.passed:
                return "passed"
            return "failed" if self.failing[-1:] == [WHOLE_CHECK] else "absent"
        if result := self.cases.get(name):
            return result.status
        if group := self.group_of(name):
            return self.cases[group].status
        if self.status(WHOLE_CHECK) != "failed" or self.run.status == "no_report":
            return "absent"
        return "unbuilt" if self.run.status == "failed" and not self.cases else "cut_short"

    def result_of(self, name: str) -> TestResult | None:
        """Return a test's result. A test that did not report takes that of its group, if it has one."""
        return self.cases.get(name) or self.cases.get(self.group_of(name) or name)

    def group_of(self, name: str) -> str | None:
        """Return the file, class or package around this test that failed or was skipped as a whole, if any."""
        for separator in _NAME_SEPARATOR.finditer(name, 0, _MAX_GROUP_NAME_LENGTH):
            group = name[: separator.start()]
            if group in self.cases and self.cases[group].status not in ("passed", "failed"):
                return group
        return None
