"""Runs all the checks of one patch, in the order that gives an answer soonest, and keeps what they show so far."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from autodev.core.concurrency import gather_or_cancel, run_in_thread
from autodev.core.results import NotRun
from autodev.core.system import count_cores
from autodev.languages.base import Files
from autodev.languages.registry import is_test_file
from autodev.languages.stages import StageKind
from autodev.verification.budget import Budget
from autodev.verification.checks import Check
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison
from autodev.verification.detection import ChosenChecks
from autodev.verification.expected_changes import ExpectedChanges
from autodev.verification.instrument import CoverageRequest
from autodev.verification.nearness import ImportGraph, TestOrder, order_tests
from autodev.verification.plan import CheckPlan
from autodev.verification.runner import CheckRunner
from autodev.verification.stage_plan import StageComparison, run_stage
from autodev.verification.suite_run import SuiteRun, broken_in, compare_removed_stage

_T = TypeVar("_T")
_MAX_SUITES_AT_ONCE = 4


class PatchRun:
    """The runs of every check on one version of the files. Each package's run apart, so no failure hides another."""

    def __init__(
        self,
        chosen: ChosenChecks,
        tree: str,
        patch: ClassifiedPatch,
        *,
        coverage: CoverageRequest | None,
        expected: ExpectedChanges,
        imports: ImportGraph,
        runner: CheckRunner,
        files: Callable[[str], Files],
        budget: Budget,
        notify: Callable[[str], None],
    ) -> None:
        self.chosen = chosen
        self.patch = patch
        self.stages: list[StageComparison] = []
        self._tree = tree
        self._coverage = coverage
        self._expected = expected
        self._imports = imports
        self._runner = runner
        self._files = files
        self._budget = budget
        self._notify = notify
        self._suites: dict[Check, SuiteRun] = {}
        self._removed_suites: list[CheckComparison] = []
        self._skipped_stages: list[NotRun] = []
        self._finished: set[Check] = set()
        # Two versions of each suite run at once.
        self._suites_at_once = min(max(count_cores() // 2, 1), _MAX_SUITES_AT_ONCE)

    @property
    def comparisons(self) -> list[CheckComparison]:
        suites = [self._suites[check] for check in self.chosen.checks if check in self._suites]
        return [*(comparison for suite in suites for comparison in suite.comparisons), *self._removed_suites]

    @property
    def not_run(self) -> list[NotRun]:
        return [*self._skipped_stages, *(entry for suite in self._suites.values() for entry in suite.not_run)]

    @property
    def hanging_commands(self) -> list[str]:
        return [check.command for check, suite in self._suites.items() if suite.may_hang]

    async def run_nearest(self) -> None:
        """Run what always runs: every named check, and the nearest tests of every package."""
        changed_first = sorted(self.chosen.tests, key=lambda check: check.package in self.chosen.dependents)
        await _run_each(changed_first, self._run_nearest, self._suites_at_once)

    async def run_rest(self) -> None:
        """Run the type checkers and builds, then the other tests, and then the linters, within the budget."""
        stages = [check for check in self.chosen.checks if check.kind is not StageKind.TESTS]
        await _run_each([check for check in stages if not check.is_advisory], self._run_stage, 2 * self._suites_at_once)
        suites = list(self._suites.values())
        if broken_in(suites) or any(stage.new_findings for stage in self.stages):
            self.skip_rest("the patch already fails a check")
            return
        await _run_each(suites, SuiteRun.run_rest, self._suites_at_once)
        await _run_each([check for check in stages if check.is_advisory], self._run_stage, 2 * self._suites_at_once)
        self.stages.sort(key=lambda stage: self.chosen.checks.index(stage.check))

    def skip_rest(self, reason: str) -> None:
        """Record every check that has not finished as not run."""
        for check in self.chosen.checks:
            if check in self._suites:
                self._suites[check].skip_rest(reason)
            elif check not in self._finished:
                self._finished.add(check)
                self._skipped_stages.append(NotRun("check", check.command, reason))

    def record_interrupt(self) -> None:
        """Keep what the suites had shown when they were cancelled, and record the rest as not run."""
        for suite in self._suites.values():
            suite.keep_cancelled_run()
        self.skip_rest("the run was interrupted")

    async def close(self) -> None:
        """Stop what is still running."""
        for suite in self._suites.values():
            await suite.close()

    async def _run_nearest(self, check: Check) -> None:
        patch = _without_other_packages_tests(self.patch, check)
        plan = CheckPlan(
            check, self._tree, patch, self._coverage, self._runner, self._files, self._expected, self._budget
        )
        if check.is_removed:
            self._removed_suites.append(await compare_removed_stage(plan))
            self._finished.add(check)
            return
        order = await run_in_thread(self._order, check, patch)
        self._suites[check] = SuiteRun(plan, order.for_budget(self._budget.seconds), self._notify)
        await self._suites[check].run_nearest(is_dependent=check.package in self.chosen.dependents)

    def _order(self, check: Check, patch: ClassifiedPatch) -> TestOrder:
        if check.named or not check.package or not check.stage or self._tree == self._runner.workspace.base:
            return TestOrder(is_unknown=True)
        project = check.package.kind(self._files(self._tree), check.package.folder)
        base = self._files(self._runner.workspace.base)
        return order_tests(project, check.stage, base, patch, self._imports, self.chosen.changed_packages)

    async def _run_stage(self, check: Check) -> None:
        stage = None
        if self._budget.is_spent:
            self._skipped_stages.append(NotRun("check", check.command, self._budget.reason))
        elif self._tree != self._runner.workspace.base:
            stage = await run_stage(
                check, self._tree, self.patch, self._runner, self._files, self._budget, self._expected
            )
        if stage:
            self.stages.append(stage)
            if stage.after.status == "stopped":
                self._skipped_stages.append(NotRun("check", check.command, self._budget.reason))
        self._finished.add(check)


def _without_other_packages_tests(patch: ClassifiedPatch, check: Check) -> ClassifiedPatch:
    """Leave out the changes to test files that this check does not run, which would only cost it further runs."""
    if check.named or not check.package or check.package.folder == ".":
        return patch
    prefix = f"{check.package.folder}/"

    def may_matter(path: str) -> bool:
        return path.startswith(prefix) or not (is_test_file(path) or path.endswith(".snap"))

    return replace(
        patch,
        new_tests=[change for change in patch.new_tests if may_matter(change.path)],
        changed_tests=[change for change in patch.changed_tests if may_matter(change.path)],
    )


async def _run_each(items: Iterable[_T], run: Callable[[_T], Awaitable[None]], at_once: int) -> None:
    slots = asyncio.Semaphore(at_once)

    async def run_in_slot(item: _T) -> None:
        async with slots:
            await run(item)

    await gather_or_cancel(*map(run_in_slot, items))
