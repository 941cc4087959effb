"""Runs one check on one patch: decides which versions of the files to run it on, and which failures to run again."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import PurePosixPath

from autodev.core.concurrency import run_in_thread
from autodev.core.results import CheckRun
from autodev.languages.base import Files
from autodev.languages.registry import is_test_file
from autodev.verification.checks import Check
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison, CheckReports, Outcome, compare
from autodev.verification.expected_changes import ExpectedChanges, new_forms
from autodev.verification.instrument import CoverageRequest
from autodev.verification.reports.report import FAILING, WHOLE_CHECK, TestReport
from autodev.verification.runner import BASELINE_LABEL, CheckRunner
from autodev.verification.selection import command_for_files, files_of_tests, related_test_files
from autodev.workspace.git.objects import Change

_NOTHING_RAN = TestReport(CheckRun("no_tests", exit_code=0, seconds=0, output=""))
_WHOLE_SUITE: Sequence[str] = ()


class _Version(StrEnum):
    """A version of the files that a check runs on. The value is how the log and the terminal name it."""

    BEFORE = BASELINE_LABEL
    AFTER = "with the patch"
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

    def __post_init__(self) -> None:
        self._is_slow = False
        self._trees = {_Version.BEFORE: self.runner.workspace.base, _Version.AFTER: self.tree}

    async def run(self) -> CheckComparison:
        """Run the check and compare its results. A slow suite stops early if a test related to the patch is broken."""
        self._is_slow = await self.runner.is_slow(self.check.command)
        if self.tree == self.runner.workspace.base:
            baseline = await self.runner.baseline(self.check.command)
            return compare(self.check, CheckReports(before=baseline, after=baseline), self.patch)
        if self._is_slow:
            related = related_test_files(self.patch, await run_in_thread(self.files, self.tree))
            if await self._command_for(self.tree, related):
                comparison = await self._run_and_compare(related)
                if comparison.broken:
                    return replace(comparison, is_partial=True)
        return await self._run_and_compare(_WHOLE_SUITE)

    async def _run_and_compare(self, paths: Sequence[str]) -> CheckComparison:
        """Run the test files in `paths`, or the whole suite if there are none, on each version. Repeat the failures."""
        reports = await self._run_versions(paths)
        first_try = await run_in_thread(self.expected.apply, compare(self.check, reports, self.patch))
        flaky = await self._find_flaky(first_try, paths)
        is_whole_suite = not paths
        if is_whole_suite and self.runner.is_baseline_cached(self.check.command) and set(first_try.broken) - flaky:
            # The machine may have changed since the baseline was cached, and the patch is not to blame for that.
            reports = replace(reports, before=await self._run(_Version.BEFORE, paths, again=True))
        return await run_in_thread(self.expected.apply, compare(self.check, reports, self.patch, flaky))

    async def _run_versions(self, paths: Sequence[str]) -> CheckReports:
        if paths:
            before = await self._run(_Version.BEFORE, paths)
        else:
            before = await self.runner.baseline(self.check.command)
        after = await self._run(_Version.AFTER, paths, self.coverage)
        if before.cases and after.run.passed and after.run.tests is None:
            # The runner reported its tests before, so exiting 0 without a report is no pass.
            after = replace(after, run=replace(after.run, status="no_report"))
        return CheckReports(
            before=before,
            after=after,
            with_old_tests=await self._run_with_old_tests(paths, before, after),
            with_old_source=await self._run_with_old_source(paths, after),
        )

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
        if self._is_slow and not paths:
            # Only the patch's test files need this run.
            patch_tests = [change.path for change in self.patch.tests if change.new]
            if all(is_test_file(path) for path in patch_tests) and await self._command_for(self.tree, patch_tests):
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
        if self._is_slow and await self._fail_again_alone(version, failed):
            return set()
        second = await self._run(version, paths, again=True)
        flaky = {name for name in report.cases if {report.status(name), second.status(name)} == {"passed", "failed"}}
        if second.run.passed:
            flaky.update(report.failing)
        return flaky

    async def _fail_again_alone(self, version: _Version, failed: Sequence[str]) -> bool:
        """Whether the tests fail again when only their files run.

        A test that passes here is not yet flaky, because it may fail only after another test.
        """
        paths = files_of_tests(failed, await run_in_thread(self.files, self._trees[version]))
        if not paths:
            return False
        report = await self._run(version, paths, again=True)
        return all(report.status(name) in FAILING for name in failed)

    async def _run(
        self, version: _Version, paths: Sequence[str], coverage: CoverageRequest | None = None, again: bool = False
    ) -> TestReport:
        tree = self._trees[version]
        command = await self._command_for(tree, paths) if paths else self.check.command
        if not command:
            return _NOTHING_RAN
        return await self.runner.run(command, tree, version.value, coverage, again)

    async def _command_for(self, tree: str, paths: Sequence[str]) -> str | None:
        """Return the command that runs only those of the test files that exist in `tree`, if there is one."""
        files = await run_in_thread(self.files, tree)
        present = [path for path in paths if path in files.paths]
        return await run_in_thread(command_for_files, self.check.command, files, self.runner.workspace.folder, present)

    async def _tree_without(self, changes: Sequence[Change]) -> str:
        """Return the patched files with these changes undone."""
        edits = {change.path: change.old for change in changes}
        return await run_in_thread(self.runner.workspace.trees.edited, self.tree, edits)
