"""Compares the runs of one check, test by test, to find what a patch did to each test. Nothing here runs a command."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from autodev.core.results import CheckResult
from autodev.verification.checks import Check
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.reports.names import split_name, without_parameters
from autodev.verification.reports.report import FAILING, WHOLE_CHECK, TestReport

_UNEXPECTED_SUCCESS = ("[XPASS(strict)]", "Unexpected success")


class Outcome(Enum):
    """What a patch did to one test, to one group of tests, or to a check as a whole."""

    UNCHANGED = auto()
    FIXED = auto()
    FIXED_BUILD = auto()  # it passes, and could not be built or imported on the old source
    BROKEN = auto()
    STILL_FAILING = auto()
    UNREACHED = auto()  # it fails, and the baseline stopped before it
    UNEXPLAINED = auto()  # it fails in the whole suite, and the budget allowed no run that says whether it did before
    NO_ANSWER = auto()  # it is new or changed, and needs a module that is not installed
    REWRITTEN = auto()  # its original version fails on the new source, and the patch's changes to tests hide that
    EXPECTED_CHANGE = auto()  # it is rewritten as the user expects, and its new form fails on the old source
    DROPPED = auto()  # it was deleted or is skipped
    REPLACED = auto()  # it passed, it is gone, and a new test takes its place
    NEW_FIXED = auto()  # a new test that passes, and fails on the old source
    NEW_FIXED_BUILD = auto()  # a new test that passes, and cannot be built or imported on the old source
    NEW_FAILING = auto()
    NEW_PASSING_BEFORE = auto()  # a new test that passes on the old source too, so it proves nothing
    NEW_IN_SOURCE = auto()  # a new test that is part of the source, such as a doctest, so it never ran without it
    NEW_PASSING = auto()  # any other new test that passes


_FIXED = (Outcome.FIXED, Outcome.FIXED_BUILD, Outcome.NEW_FIXED, Outcome.NEW_FIXED_BUILD)
_NEW = (
    Outcome.NEW_FIXED,
    Outcome.NEW_FIXED_BUILD,
    Outcome.NEW_FAILING,
    Outcome.NEW_PASSING_BEFORE,
    Outcome.NEW_IN_SOURCE,
    Outcome.NEW_PASSING,
)


@dataclass(frozen=True)
class CheckReports:
    """The runs of one check. The last two exist only if the patch touches tests or runner settings."""

    before: TestReport  # old source, old tests: the baseline
    after: TestReport  # new source, new tests
    with_old_tests: TestReport | None = None  # new source, old tests
    with_old_source: TestReport | None = None  # old source, new tests


@dataclass(frozen=True)
class CheckComparison:
    """What one check shows about a patch. Among the names, `WHOLE_CHECK` stands for the check itself."""

    check: Check
    reports: CheckReports
    flaky: Collection[str]
    outcomes: Sequence[tuple[str, Outcome]]
    is_partial: bool = False  # only some of the suite's files ran, or they did not run on every version
    is_scan: bool = False  # it ran only with the patch, to find failures, which other comparisons account for
    unrelated_failures: Collection[str] = ()  # old failures that are far from the patch, or that it leaves as they are
    missing_modules: Sequence[str] = ()  # what its tests with `NO_ANSWER` need

    def names(self, *outcomes: Outcome) -> list[str]:
        """Return the tests that have any of these outcomes."""
        return [name for name, outcome in self.outcomes if outcome in outcomes]

    @cached_property
    def fixed(self) -> list[str]:
        return self.names(*_FIXED)

    @cached_property
    def broken(self) -> list[str]:
        return self.names(Outcome.BROKEN, Outcome.NEW_FAILING)

    @cached_property
    def new(self) -> list[str]:
        return self.names(*_NEW)

    @property
    def depends_on_source(self) -> bool:
        """Whether a test's result differs between the old source and the new, so the check must see the source."""
        reports = self.reports
        if self.fixed or self.names(Outcome.REWRITTEN, Outcome.EXPECTED_CHANGE):
            return True
        on_old_source = reports.with_old_source or reports.before
        return any(on_old_source.status(name) == "passed" for name in self.broken)

    @property
    def result(self) -> CheckResult:
        """The runs in the form in which the evidence stores them."""
        reports = self.reports
        return CheckResult(
            command=self.check.command,
            named=self.check.named,
            before=reports.before.run,
            after=reports.after.run,
            with_original_tests=reports.with_old_tests.run if reports.with_old_tests else None,
            without_source_changes=reports.with_old_source.run if reports.with_old_source else None,
        )

    @property
    def is_inconclusive(self) -> bool:
        """Whether the check gives no answer, both with and without the patch. It then says nothing about the patch."""
        before = self.reports.before.run.status
        after = self.reports.after.run.status
        if after in ("passed", "failed") or self.is_scan:
            return False
        return after == before or {after, before} <= {"no_tests", "no_report"}

    @property
    def has_no_tests(self) -> bool:
        return self.is_inconclusive and self.reports.after.run.status == "no_tests"

    @property
    def ran_no_test(self) -> bool:
        """Whether the check got nowhere, both with and without the patch, so that it cannot show a broken test."""
        if self.is_scan or self.is_partial:
            return False
        runs = (self.reports.before, self.reports.after)
        statuses = {result.status for report in runs for result in report.cases.values()}
        reported_only_errors = bool(statuses) and not statuses & {"passed", "failed"}
        return self.is_inconclusive or (reported_only_errors and not any(report.run.passed for report in runs))

    @property
    def passes(self) -> bool:
        """Whether the check passes with the patch, or fails only in flaky tests."""
        after = self.reports.after
        if self.is_scan:
            return not self.outcomes
        if after.run.passed:
            return True
        return bool(after.failing) and all(name in self.flaky for name in after.failing)


def compare(
    check: Check, reports: CheckReports, patch: ClassifiedPatch, flaky: Collection[str] = ()
) -> CheckComparison:
    """Find the outcome of each test, then of each group of tests, then of the check as a whole."""
    tests = _test_outcomes(_follow_moved_tests(reports), patch, flaky)
    of_tests = CheckComparison(check, reports, flaky, list(tests.items()))
    with_groups = replace(of_tests, outcomes=[*of_tests.outcomes, *_group_outcomes(of_tests)])
    whole_check = (WHOLE_CHECK, _whole_check_outcome(with_groups, patch))
    return replace(with_groups, outcomes=[*with_groups.outcomes, whole_check])


class _Runs(NamedTuple):
    """The runs of one check, ready to compare: a test that the patch moves has its new name in all of them."""

    before: TestReport
    after: TestReport
    with_old_tests: TestReport  # the same as `after` if the patch changes no test
    with_old_source: TestReport | None


def _test_outcomes(runs: _Runs, patch: ClassifiedPatch, flaky: Collection[str]) -> dict[str, Outcome]:
    names = dict.fromkeys([*runs.after.cases, *runs.before.cases, *runs.with_old_tests.cases])
    outcomes = {name: _test_outcome(name, runs, patch) for name in names if name not in flaky}

    dropped = [name for name, outcome in outcomes.items() if outcome is Outcome.DROPPED]
    for name in _replaced_tests(dropped, runs):
        outcomes[name] = Outcome.REPLACED

    # A file that stops building is not listed as broken if the tests in it are listed already.
    for name in [name for name, outcome in outcomes.items() if outcome is Outcome.BROKEN]:
        group = None if name in runs.after.cases else runs.after.group_of(name)
        if group and outcomes.get(group) is Outcome.BROKEN:
            outcomes[group] = Outcome.UNCHANGED
    return outcomes


def _test_outcome(name: str, runs: _Runs, patch: ClassifiedPatch) -> Outcome:
    is_original = name in runs.with_old_tests.cases
    if name in runs.before.cases or (is_original and runs.before.status(name) != "absent"):
        return _existing_test_outcome(name, runs, patch)
    if is_original and runs.before.failing and not _is_in_files(name, (change.path for change in patch.source)):
        return _unreached_test_outcome(name, runs)
    if name in runs.after.cases:
        return _new_test_outcome(name, runs, patch)
    return Outcome.UNCHANGED


def _existing_test_outcome(name: str, runs: _Runs, patch: ClassifiedPatch) -> Outcome:
    """Return the outcome of a test that has a result in the baseline."""
    before = runs.before.status(name)
    after = runs.after.status(name)
    if after in FAILING:
        return _failing_test_outcome(name, runs)
    if _really_fails(runs.with_old_tests, name):
        if before == "passed" or name in runs.with_old_tests.cases:
            return Outcome.REWRITTEN
        return Outcome.UNCHANGED
    if after in ("skipped", "absent"):
        return Outcome.DROPPED if before in ("passed", "failed") else Outcome.UNCHANGED

    # From here on, the test passes with the patch.
    original_passes = runs.with_old_tests.status(name) == "passed"
    if before == "failed" and (not original_passes or _is_in_files(name, patch.changed_doctests)):
        return Outcome.REWRITTEN
    if not patch.source:
        return Outcome.UNCHANGED
    on_old_source = (runs.with_old_source or runs.before).status(name)
    if "failed" in (before, on_old_source):
        return Outcome.FIXED
    if before == "unbuilt" and on_old_source != "passed":
        return Outcome.FIXED_BUILD
    return Outcome.UNCHANGED


def _failing_test_outcome(name: str, runs: _Runs) -> Outcome:
    """Return the outcome of a test that has a result in the baseline, and fails with the patch."""
    before = runs.before.status(name)
    if name not in runs.after.cases:
        # It did not report, because its whole file or the whole check failed.
        return Outcome.BROKEN if before == "passed" else Outcome.UNCHANGED
    result = runs.after.cases[name]
    more_subtests_fail = before == result.status == "failed" and result.times > runs.before.cases[name].times
    if before in FAILING and not more_subtests_fail:
        return Outcome.STILL_FAILING
    return Outcome.BROKEN


def _unreached_test_outcome(name: str, runs: _Runs) -> Outcome:
    """Return the outcome of an original test that the baseline never reached, as it stopped at an earlier failure."""
    if runs.after.status(name) in FAILING:
        return Outcome.UNREACHED
    if _really_fails(runs.with_old_tests, name):
        return Outcome.REWRITTEN
    return Outcome.UNCHANGED


def _new_test_outcome(name: str, runs: _Runs, patch: ClassifiedPatch) -> Outcome:
    after = runs.after.status(name)
    if after == "failed":
        return Outcome.NEW_FAILING
    if after in FAILING:
        return Outcome.BROKEN  # the name is that of a file or a package, so it is no new test
    if after != "passed":
        return Outcome.UNCHANGED
    if not patch.source:
        return Outcome.NEW_PASSING
    if name in runs.with_old_tests.cases or not runs.with_old_source:
        return Outcome.NEW_IN_SOURCE
    match runs.with_old_source.status(name):
        case "passed":
            return Outcome.NEW_PASSING_BEFORE
        case "failed":
            return Outcome.NEW_FIXED
        case "unbuilt":
            return Outcome.NEW_FIXED_BUILD
        case "absent" if without_parameters(name) == name:
            # It came with a new source file. A test with parameters may only be named differently in each run.
            return Outcome.NEW_FIXED_BUILD
    return Outcome.NEW_PASSING


def _group_outcomes(of_tests: CheckComparison) -> list[tuple[str, Outcome]]:
    """Return the outcomes of the files, classes and packages that did not build without the patch, and do with it."""
    reports = of_tests.reports
    after = reports.after
    outcomes = []
    if after.status(WHOLE_CHECK) != "failed":
        # If such a test file runs no test, its failure was removed and not fixed.
        emptied = _unbuilt_groups(reports.before) - _groups_that_run_tests(reports.before, after)
        emptied -= {*after.failing, *of_tests.names(Outcome.REWRITTEN)}
        outcomes += [(name, Outcome.DROPPED) for name in sorted(emptied) if re.search("(?i)test|spec", name)]
    if reports.with_old_source and not of_tests.fixed and not of_tests.names(Outcome.REWRITTEN):
        # Some existing test in the group uses the new code. The reports do not say which, so the group counts.
        repaired = _unbuilt_groups(reports.with_old_source) & _groups_that_run_tests(reports.with_old_source, after)
        outcomes += [(name, Outcome.FIXED_BUILD) for name in sorted(repaired - set(after.failing))]
    return outcomes


def _whole_check_outcome(comparison: CheckComparison, patch: ClassifiedPatch) -> Outcome:
    """Return the outcome of the check itself. It counts only where no test explains how the check ended."""
    if WHOLE_CHECK in comparison.flaky or comparison.is_inconclusive:
        return Outcome.UNCHANGED
    reports = comparison.reports
    dropped = comparison.names(Outcome.DROPPED)
    if reports.after.status(WHOLE_CHECK) == "failed":
        if reports.before.status(WHOLE_CHECK) == "failed":
            return Outcome.STILL_FAILING
        if reports.before.failing:
            return Outcome.UNREACHED
        return Outcome.UNCHANGED if comparison.broken or dropped else Outcome.BROKEN
    if reports.after.run.status == "no_tests":
        return Outcome.UNCHANGED if dropped else Outcome.DROPPED
    if not comparison.passes or comparison.names(Outcome.REWRITTEN):
        return Outcome.UNCHANGED

    if patch.changed_tests and reports.with_old_tests and reports.with_old_tests.status(WHOLE_CHECK) == "failed":
        return Outcome.REWRITTEN
    # The baseline may have failed only because it lacks the patch's tests, so prefer the run that has them.
    on_old_source = reports.with_old_source or reports.before
    gave_an_answer = on_old_source.run.status not in ("no_report", "bad_report")
    if patch.source and not comparison.fixed and gave_an_answer and on_old_source.status(WHOLE_CHECK) == "failed":
        return Outcome.FIXED
    return Outcome.UNCHANGED


def fails_alike(before: TestReport, after: TestReport, name: str) -> bool:
    """Whether a test fails in both runs with the same message, apart from what differs between any two runs."""
    old = before.cases.get(name)
    new = after.cases.get(name)
    if not old or not new or old.status != "failed" or new.status != "failed":
        return False
    return old.message_digest == new.message_digest


def _really_fails(report: TestReport, name: str) -> bool:
    """Whether a test fails. Runners also report a failure when a test that is marked as a known failure passes."""
    result = report.cases.get(name)
    if result and result.message.startswith(_UNEXPECTED_SUCCESS):
        return False
    return report.status(name) in FAILING


def _is_in_files(test: str, paths: Iterable[str]) -> bool:
    return any(path in test for path in paths)


def _unbuilt_groups(report: TestReport) -> set[str]:
    return {name for name in report.failing if report.status(name) == "unbuilt"}


def _groups_that_run_tests(earlier: TestReport, after: TestReport) -> set[str]:
    """Return the groups that failed or were skipped as a whole in `earlier`, and have a test that runs in `after`."""
    ran = (name for name, result in after.cases.items() if result.status != "skipped" and name not in earlier.cases)
    return {group for name in ran if (group := earlier.group_of(name))}


def _follow_moved_tests(reports: CheckReports) -> _Runs:
    """Give each test that the patch moves to another file or class its new name, in the runs of the old tests."""
    before = reports.before
    after = reports.after
    old_tests = reports.with_old_tests
    if not old_tests:
        return _Runs(before, after, after, reports.with_old_source)

    gone = _by_short_name(name for name in before.cases if name in old_tests.cases and after.status(name) == "absent")
    added = _by_short_name(name for name in after.cases if name not in before.cases and name not in old_tests.cases)
    new_names = {gone[short_name]: added[short_name] for short_name in gone.keys() & added.keys()}

    def renamed(report: TestReport) -> TestReport:
        if not new_names:
            return report
        return replace(report, cases={new_names.get(name, name): result for name, result in report.cases.items()})

    return _Runs(renamed(before), after, renamed(old_tests), reports.with_old_source)


def _replaced_tests(dropped: Iterable[str], runs: _Runs) -> list[str]:
    """Return the dropped tests that passed, and whose place a new passing test takes. Each new test takes one place.

    The new test must have the same short name, apart from its parameters. If the old test still passes on the new
    source, any new test in the same file or class will do.
    """
    new_tests = [
        split_name(without_parameters(name))
        for name, result in runs.after.cases.items()
        if result.status == "passed" and name not in runs.before.cases
    ]
    new_by_parent = Counter(parent for parent, _ in new_tests)
    new_by_short_name = Counter(short_name for _, short_name in new_tests)
    replaced = []
    for name in dropped:
        if runs.before.status(name) != "passed" or runs.after.status(name) != "absent":
            continue
        parent, short_name = split_name(without_parameters(name))
        still_passes = runs.with_old_tests.status(name) == "passed"
        if new_by_short_name[short_name] > 0 or (still_passes and new_by_parent[parent] > 0):
            new_by_short_name[short_name] -= 1
            new_by_parent[parent] -= 1
            replaced.append(name)
    return replaced


def _by_short_name(names: Iterable[str]) -> dict[str, str]:
    """Map each short name to its full name. A short name that several tests share is left out."""
    pairs = [(split_name(name)[1], name) for name in names]
    counts = Counter(short_name for short_name, _ in pairs)
    return {short_name: name for short_name, name in pairs if counts[short_name] == 1}
