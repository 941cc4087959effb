"""Putting one patch to one check: which versions of the files run, in what order, and what runs again."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from autodev.core.concurrency import run_in_thread
from autodev.core.results import CheckRun
from autodev.languages.base import Files
from autodev.verification.checks import Check
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison, CheckReports, compare
from autodev.verification.instrument import CoverageRequest
from autodev.verification.reports.report import FAILING, WHOLE_CHECK, TestReport
from autodev.verification.runner import CheckRunner
from autodev.verification.selection import files_with, is_test_file, narrowed, related_tests
from autodev.workspace.git.objects import Change

_NOTHING_RAN = TestReport(CheckRun("no_tests", 0, 0, ""))
_BEFORE, _AFTER, _ORIGINAL, _UNFIXED = (
    "without the patch",
    "with the patch",
    "with the old tests",
    "with the old source",
)


@dataclass
class CheckPlan:
    check: Check
    tree: str
    patch: ClassifiedPatch
    watch: CoverageRequest | None
    trials: CheckRunner
    files: Callable[[str], Files]
    _is_slow: bool = False

    async def conclude(self) -> CheckComparison:
        self._is_slow = await self.trials.is_slow(self.check.command)
        if self.tree == self.trials.workspace.base:
            before = await self.trials.baseline(self.check.command)
            return compare(self.check, CheckReports(before, before), self.patch)
        if self._is_slow:
            related = related_tests(self.patch, await run_in_thread(self.files, self.tree))
            if await self._command(self.tree, related) and (finding := await self._examine(related)).broken:
                return replace(finding, is_partial=True)
        return await self._examine(())

    async def _examine(self, paths: Sequence[str]) -> CheckComparison:
        """With `paths`, only the tests in those files."""
        patch, command = self.patch, self.check.command
        trees = {_BEFORE: self.trials.workspace.base, _AFTER: self.tree}
        before = await (self._run(trees[_BEFORE], _BEFORE, paths) if paths else self.trials.baseline(command))
        after = await self._run(self.tree, _AFTER, paths, self.watch)
        if before.cases and after.run.passed and after.run.tests is None:
            after = replace(after, run=replace(after.run, status="no_report"))
        original = unfixed = None
        undone = patch.changed_tests + [change for change in patch.new_tests if not self._needs(change, before, after)]
        if undone and (after.run.passed or after.cases or before.cases):
            trees[_ORIGINAL] = await self._without(undone)
            original = (
                before if trees[_ORIGINAL] == trees[_BEFORE] else await self._run(trees[_ORIGINAL], _ORIGINAL, paths)
            )
        if patch.source and patch.tests and (after.run.passed or after.cases):
            trees[_UNFIXED] = await self._without(patch.source)
            unfixed = await self._run(trees[_UNFIXED], _UNFIXED, paths or await self._own_tests())

        reports = CheckReports(before, after, original, unfixed)
        first = compare(self.check, reports, patch)
        # An old failure in a detected suite decides nothing, so it need not run again.
        against = first.broken + first.unreached + first.still_failing * self.check.named
        flaky = await self._flips(trees[_AFTER], _AFTER, paths, after, against)
        flaky |= await self._flips(trees[_BEFORE], _BEFORE, paths, before, first.fixed)
        if original:
            flaky |= await self._flips(trees[_ORIGINAL], _ORIGINAL, paths, original, first.rewritten)
        if unfixed:
            shown_here = [name for name in first.fixed if before.status(name) != "failed" or name == WHOLE_CHECK]
            flaky |= await self._flips(trees[_UNFIXED], _UNFIXED, paths, unfixed, shown_here)
        if not paths and command in self.trials.from_cache and set(first.broken) - flaky:
            # The machine may have changed since, and the patch is not to blame for that.
            reports = replace(reports, before=await self._run(trees[_BEFORE], _BEFORE, (), again=True))
        return compare(self.check, reports, patch, flaky)

    def _needs(self, new_file: Change, before: TestReport, after: TestReport) -> bool:
        """New test files could meddle with the original tests, so they go too, unless the check cannot do without."""
        words = {str(PurePosixPath(word)) for word in re.split(r"""[\s"';&|()]|::""", self.check.command) if word}
        is_named = any(str(place) in words for place in PurePosixPath(new_file.path, "_").parents[:-1])
        return not before.cases and (is_named or not after.cases)

    async def _own_tests(self) -> Sequence[str]:
        """In a slow suite, only the patch's own tests need the old source. Empty where that cannot be arranged."""
        paths = [change.path for change in self.patch.tests if change.new]
        can_narrow = self._is_slow and all(map(is_test_file, paths)) and await self._command(self.tree, paths)
        return paths if can_narrow else ()

    async def _flips(
        self, tree: str, copy: str, paths: Sequence[str], report: TestReport, names: list[str]
    ) -> set[str]:
        """Run again those of `names` that failed. It takes a new copy, as leftovers could hide a real failure."""
        failed = [name for name in names if report.status(name) == "failed" or name in report.failing]
        if not failed or report.run.status not in ("failed", "crashed"):
            return set()
        if self._is_slow and (few := files_with(failed, await run_in_thread(self.files, tree))):
            # A test that passes here may only fail after another, so the whole run decides that.
            part = await self._run(tree, copy, few, again=True)
            if all(part.status(name) in FAILING for name in failed):
                return set()
        again = await self._run(tree, copy, paths, again=True)
        flipped = {name for name in report.cases if {report.status(name), again.status(name)} == {"passed", "failed"}}
        return flipped | (set(report.failing) if again.run.passed else set())

    async def _run(
        self, tree: str, copy: str, paths: Sequence[str], watch: CoverageRequest | None = None, again: bool = False
    ) -> TestReport:
        command = await self._command(tree, paths) if paths else self.check.command
        return await self.trials.run(command, tree, copy, watch, again) if command else _NOTHING_RAN

    async def _command(self, tree: str, paths: Sequence[str]) -> str | None:
        files = await run_in_thread(self.files, tree)
        present = [path for path in paths if path in files.paths]
        return await run_in_thread(narrowed, self.check.command, files, self.trials.workspace.folder, present)

    async def _without(self, changes: Sequence[Change]) -> str:
        edits = {change.path: change.old for change in changes}
        return await run_in_thread(self.trials.workspace.trees.edited, self.tree, edits)
