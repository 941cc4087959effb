"""Runs a check's tests on one patch: decides which versions of the files they run on, and which failures to repeat."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import PurePosixPath

from autodev.core.concurrency import gather_or_cancel, run_in_thread, start_task
from autodev.core.results import CheckRun
from autodev.languages.base import Files
from autodev.verification.budget import Budget
from autodev.verification.checks import Check
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison, CheckReports, Outcome, compare
from autodev.verification.expected_changes import ExpectedChanges, new_forms
from autodev.verification.instrument import CoverageRequest
from autodev.verification.missing_modules import excuse_missing_modules
from autodev.verification.reports.report import FAILING, WHOLE_CHECK, TestReport
from autodev.verification.runner import BASELINE_LABEL, PATCH_LABEL, CheckRunner
from autodev.workspace.git.objects import Change

WHOLE_SUITE: Sequence[str] = ()
SELECT_ABOVE_SECONDS = 2.0  # a quicker suite always runs whole, which tells more
_NOTHING_RAN = TestReport(CheckRun("no_tests", exit_code=0, seconds=0, output=""))
_MAX_FILES_SELECTED = 200
_COVERAGE_IS_TOO_LOW = re.compile(r"(?i)coverage.*(threshold|not reached|less than|fail.under)")


class _Version(StrEnum):
    """A version of the files that a check runs on. The value is how the log and the terminal name it."""

    BEFORE = BASELINE_LABEL
    AFTER = PATCH_LABEL
    OLD_TESTS = "with the old tests"
    OLD_SOURCE = "with the old source"


@dataclass
class CheckPlan:
    """The runs of one check for one patch. In its methods, `paths` are test files, and none means the whole suite."""

    check: Check
    tree: str
    patch: ClassifiedPatch
    coverage: CoverageRequest | None
    runner: CheckRunner
    files: Callable[[str], Files]
    expected: ExpectedChanges
    budget: Budget

    def __post_init__(self) -> None:
        self._trees = {_Version.BEFORE: self.runner.workspace.base, _Version.AFTER: self.tree}

    async def compare(self, paths: Sequence[str]) -> CheckComparison:
        """Run the test files in `paths`, or the whole suite if there are none, on each version. Repeat the failures.

        Under a budget, this raises `TimeoutError` if the tests seem to hang with the patch.
        """
        if self.tree == self.runner.workspace.base:
            baseline = await self.runner.baseline(self.check)
            return compare(self.check, CheckReports(before=baseline, after=baseline), self.patch)
        reports = await self._run_versions(paths)
        first_try = await run_in_thread(self._outcomes, self.check, reports, set())
        flaky = await self._find_flaky(first_try, paths)
        if paths:
            selected = await self.select(paths) or self.check
            return replace(await run_in_thread(self._outcomes, selected, reports, flaky), is_partial=True)
        if self.runner.is_baseline_cached(self.check) and set(first_try.broken) - flaky:
            # The machine may have changed since the baseline was cached, and the patch is not to blame for that.
            reports = replace(reports, before=await self._run(_Version.BEFORE, paths, again=True))
        return await run_in_thread(self._outcomes, self.check, reports, flaky)

    async def select(self, paths: Sequence[str], tree: str | None = None) -> Check | None:
        """Return the check that runs only those of the test files that exist with the patch, or else in `tree`."""
        files = await run_in_thread(self.files, tree or self.tree)
        return await run_in_thread(self.check.selecting, files, [path for path in paths if path in files.paths])

    async def files_of_tests(self, report: TestReport, names: Sequence[str]) -> list[str]:
        """Return the files of these tests. Return none unless all are known, and the runner can run just those."""
        known = (await run_in_thread(self.files, self.tree)).paths
        paths = list(dict.fromkeys(file_of_test(report, name) for name in names))
        if len(paths) <= _MAX_FILES_SELECTED and all(path in known for path in paths) and await self.select(paths):
            return paths
        return []

    def _outcomes(self, check: Check, reports: CheckReports, flaky: set[str]) -> CheckComparison:
        comparison = self.expected.apply(compare(check, reports, self.patch, flaky))
        return excuse_missing_modules(comparison, self.patch, self.files(self.tree))

    async def _run_versions(self, paths: Sequence[str]) -> CheckReports:
        before, after = await self._run_before_and_after(paths)
        if before.cases and after.run.passed and after.run.tests is None:
            # The runner reported its tests before, so exiting 0 without a report is no pass.
            after = replace(after, run=replace(after.run, status="no_report"))
        results = [*before.cases.values(), *after.cases.values()]
        if before.cases.keys() == after.cases.keys() and {result.status for result in results} == {"failed"}:
            return CheckReports(before, after)  # the other versions only explain a pass, or a result that has changed
        with_old_tests, with_old_source = await gather_or_cancel(
            self._run_with_old_tests(paths, before, after), self._run_with_old_source(paths, after)
        )
        return CheckReports(before, after, with_old_tests, with_old_source)

    async def _run_before_and_after(self, paths: Sequence[str]) -> tuple[TestReport, TestReport]:
        async def run_before() -> TestReport:
            return await (self._run(_Version.BEFORE, paths) if paths else self.runner.baseline(self.check))

        async with AsyncExitStack() as stack:
            running_before = start_task(stack, run_before())
            running_after = start_task(stack, self._run(_Version.AFTER, paths, self.coverage))
            before = await running_before
            time_limit = None
            if before.run.status in ("passed", "failed") and not self.check.named:
                time_limit = self.budget.for_a_run_that_may_hang(before.run.seconds)
            return before, await asyncio.wait_for(running_after, time_limit)

    async def _run_with_old_tests(
        self, paths: Sequence[str], before: TestReport, after: TestReport
    ) -> TestReport | None:
        """Run the new source with the original tests, to see whether a test passes only because it was changed."""
        # A new test file could interfere with the original tests, so it is removed too.
        removable = [change for change in self.patch.new_tests if not self._check_needs(change.path, before, after)]
        changes = self.patch.changed_tests + removable
        if not changes or not (after.run.passed or after.cases or before.cases):
            return None
        self._trees[_Version.OLD_TESTS] = await self._tree_without(changes)
        if self._trees[_Version.OLD_TESTS] == self._trees[_Version.BEFORE]:
            return before
        return await self._run(_Version.OLD_TESTS, paths)

    async def _run_with_old_source(self, paths: Sequence[str], after: TestReport) -> TestReport | None:
        """Run the old source with the patch's tests, to see whether those tests depend on the change."""
        if not (self.patch.source and self.patch.tests) or not (after.run.passed or after.cases):
            return None
        self._trees[_Version.OLD_SOURCE] = await self._tree_without(self.patch.source)
        if not paths and after.run.seconds > SELECT_ABOVE_SECONDS:
            # Only the patch's test files need this run, unless it also changes what other tests use.
            patch_tests = [change.path for change in self.patch.tests if change.new]
            selections = [await self.select([path]) for path in patch_tests[:_MAX_FILES_SELECTED]]
            if all(selections) and len(selections) == len(patch_tests):
                paths = patch_tests
        return await self._run(_Version.OLD_SOURCE, paths)

    def _check_needs(self, new_file: str, before: TestReport, after: TestReport) -> bool:
        """Whether the check may be unable to run without a new test file, such as one that its command names."""
        if before.cases:
            return False
        words = {str(PurePosixPath(word)) for word in re.split(r"""[\s"';&|()]|::""", self.check.command) if word}
        path = PurePosixPath(new_file)
        is_named = any(str(file_or_folder) in words for file_or_folder in (path, *path.parents[:-1]))
        return is_named or not after.cases

    async def _find_flaky(self, first_try: CheckComparison, paths: Sequence[str]) -> set[str]:
        """Repeat each failure that would count for or against the patch, and return the tests whose result changes."""
        reports = first_try.reports
        against = first_try.broken + first_try.names(Outcome.UNREACHED)
        if self.check.named:
            # An old failure in a detected suite decides nothing, so it need not run again.
            against += first_try.names(Outcome.STILL_FAILING)
        flaky = await self._repeat_failures(_Version.AFTER, paths, reports.after, against)
        flaky |= await self._repeat_failures(_Version.BEFORE, paths, reports.before, first_try.fixed)
        if reports.with_old_tests:
            rewritten = first_try.names(Outcome.REWRITTEN)
            flaky |= await self._repeat_failures(_Version.OLD_TESTS, paths, reports.with_old_tests, rewritten)
        if reports.with_old_source:
            fixed = [name for name in first_try.fixed if name == WHOLE_CHECK or reports.before.status(name) != "failed"]
            forms = new_forms(first_try)
            fixed += [forms[name] for name in first_try.names(Outcome.EXPECTED_CHANGE)]
            flaky |= await self._repeat_failures(_Version.OLD_SOURCE, paths, reports.with_old_source, fixed)
        return flaky

    async def _repeat_failures(
        self, version: _Version, paths: Sequence[str], report: TestReport, names: Sequence[str]
    ) -> set[str]:
        """If any of `names` failed in `report`, run that version again, and return the tests whose result changes.

        The second run gets a new copy, because files that the first run left could hide a real failure.
        """
        failed = [name for name in names if report.status(name) == "failed" or name in report.failing]
        if not failed or report.run.status not in ("failed", "crashed"):
            return set()
        if report.run.seconds > SELECT_ABOVE_SECONDS and await self._fail_again_alone(version, report, failed):
            return set()
        second = await self._run(version, paths, again=True)
        flaky = {name for name in report.cases if {report.status(name), second.status(name)} == {"passed", "failed"}}
        if second.run.passed:
            flaky.update(report.failing)
        return flaky

    async def _fail_again_alone(self, version: _Version, first: TestReport, failed: Sequence[str]) -> bool:
        """Whether the tests fail again when only their files run.

        A test that passes here is not yet flaky, because it may fail only after another test.
        """
        paths = await self.files_of_tests(first, failed)
        if not paths:
            return False
        report = await self._run(version, paths, again=True)
        return all(report.status(name) in FAILING for name in failed)

    async def _run(
        self, version: _Version, paths: Sequence[str], coverage: CoverageRequest | None = None, again: bool = False
    ) -> TestReport:
        tree = self._trees[version]
        check = await self.select(paths, tree) if paths else self.check
        if not check:
            return _NOTHING_RAN
        report = await self.runner.run(check, tree, version.value, coverage, again)
        if (
            paths
            and report.cases
            and report.failing == [WHOLE_CHECK]
            and _COVERAGE_IS_TOO_LOW.search(report.run.output)
        ):
            # A part of a suite cannot reach the coverage that the project demands of the whole.
            return replace(report, run=replace(report.run, status="passed"))
        return report

    async def _tree_without(self, changes: Sequence[Change]) -> str:
        """Return the patched files with these changes undone."""
        edits = {change.path: change.old for change in changes}
        return await run_in_thread(self.runner.workspace.trees.edited, self.tree, edits)


def file_of_test(report: TestReport, name: str) -> str:
    """Return a test's file as its runner gives it, or else the start of its name, which often is that file."""
    result = report.cases.get(name)
    return result.file if result and result.file else name.partition("::")[0]
