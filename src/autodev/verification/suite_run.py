"""Runs one suite on a patch: the nearest tests first, and then the rest for as long as the budget lasts."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from autodev.core.concurrency import run_in_thread, shielded, start_task
from autodev.core.results import NOT_RUN, NotRun
from autodev.core.text import pluralize
from autodev.verification.budget import Budget
from autodev.verification.checks import Check
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison, CheckReports, Outcome, fails_alike
from autodev.verification.feedback import format_test_counts
from autodev.verification.nearness import MAX_FILES_OF_SMALL_SUITE, TestOrder
from autodev.verification.plan import WHOLE_SUITE, CheckPlan, file_of_test
from autodev.verification.reports.report import FAILING, WHOLE_CHECK, TestReport
from autodev.verification.runner import BASELINE_LABEL, PATCH_LABEL

RAN_IN_PART = ", so only a part of it ran"  # ends the reason of such a check, in `NotRun`
QUICK_SECONDS = 20.0  # a small suite that ends within this time is simply run whole
_QUICK_FACTOR_FOR_BUILDS = 3  # a part of such a suite takes as long to build as the whole, so it saves less
MIN_SECONDS_FOR_A_DEPENDENT = 30.0
_SHARE_FOR_A_DEPENDENT = 0.25  # of the budget
_MAX_CASES_SELECTED = 200
_HANG_FACTOR = 2  # a suite that takes this many times its baseline's time, and `_HANG_SECONDS` more, may hang
_HANG_SECONDS = 10
_MIN_SECONDS_OF_A_HANG = 2


class SuiteRun:
    """One check of tests on one patch. Call `run_nearest`, then `run_rest` or `skip_rest`, and always `close`."""

    def __init__(self, plan: CheckPlan, order: TestOrder, notify: Callable[[str], None]) -> None:
        self.check = plan.check
        self.not_run: list[NotRun] = []
        self.may_hang = False  # the budget ended it, long after it had finished without the patch
        self.is_finished = False
        self._comparisons: list[CheckComparison] = []
        self._plan = plan
        self._runner = plan.runner
        self._order = order
        self._budget = plan.budget
        self._notify = notify
        self._is_built_whole = bool(self.check.package and self.check.package.kind.links_all_source)
        self._early_run: asyncio.Task[TestReport] | None = None  # of the whole suite, with the patch

    @property
    def comparisons(self) -> list[CheckComparison]:
        """What the runs so far show."""
        return [self._with_unrelated_failures(comparison) for comparison in self._comparisons]

    async def run_nearest(self, *, is_dependent: bool) -> None:
        """Run the nearest tests, or the whole suite if it is named or quick, or if no part of it can be chosen."""
        nearest = self._order.nearest
        every_file = await self._plan.select(self._order.suite)
        # Go runs whole packages, so a few files can amount to the whole suite.
        is_all_nearest = set(nearest) >= set(self._order.suite) or await self._plan.select(nearest) == every_file
        must_run_whole = not every_file or is_all_nearest
        if is_dependent and self._budget.is_limited and every_file and nearest:
            first = self.check if must_run_whole else await self._plan.select(nearest)
            if first and await self._stop_if_slow(first):
                return
        if must_run_whole or await self._is_quick():
            await self._compare_whole_suite()
            return
        if not nearest:
            return
        comparison = await self._compare(nearest)
        if not comparison:
            return
        reports = comparison.reports
        statuses = {result.status for run in (reports.before, reports.after) for result in run.cases.values()}
        is_long = self._is_built_whole or len(self._order.suite) > MAX_FILES_OF_SMALL_SUITE
        if "passed" not in statuses and not (is_long and statuses & {"failed", "skipped"}):
            await self._compare_whole_suite()  # the runner may not take these files as AutoDev gave them
            return
        self._comparisons = [comparison]
        counts = format_test_counts(reports.after.run) or "no test ran"
        broken = f" {len(comparison.broken):,} of them did not fail before." if comparison.broken else ""
        self._notify(
            f"The nearest tests of `{self.check.command}`, in {pluralize(len(nearest), 'file')}: {counts}.{broken}"
        )

    async def run_rest(self) -> None:
        if self.is_finished:
            return
        if not self._budget.is_limited:
            await self._compare_whole_suite()
            return
        if not self._early_run and self._budget.for_finding_failures and (next_nearest := await self._next_nearest()):
            report = await self._scan(next_nearest)
            await self._explain_failures(next_nearest, report)
            self.may_hang = await self._may_hang(report, baseline=None)
            if any(comparison.broken for comparison in self._comparisons):
                self.skip_rest("nearer tests already fail")
                return
        if not self._early_run and not self._budget.for_finding_failures:
            self.skip_rest(self._budget.reason)
            return

        report = await self._finish_early_run() or await self._scan(self.check)
        baseline = self._runner.finished_baseline(self.check)
        has_ended = report.run.status != "stopped"
        if has_ended and baseline and self._has_time_for(report):
            await self._compare_whole_suite()
            return
        await self._explain_failures(self.check, report)
        if has_ended and self._comparisons[-1].names(Outcome.UNEXPLAINED) and self._has_time_for(report):
            await self._compare_whole_suite()
        elif has_ended:
            self.is_finished = True
        else:
            self.may_hang = await self._may_hang(report, baseline)
            self.skip_rest(self._budget.reason)

    def skip_rest(self, reason: str) -> None:
        """Record that the suite did not run to its end, and which of its files gave no result."""
        if self.is_finished:
            return
        self.is_finished = True
        reports = [comparison.reports.after for comparison in self._comparisons]
        ran = {file_of_test(report, name) for report in reports for name in report.cases}
        unfinished = {test.file for report in reports for test in report.running}
        of_check = reason
        if self._order.is_narrowed and reason == self._budget.reason:
            of_check += ", although any test may depend on the patch"
        self.not_run = [NotRun("check", self.check.command, of_check + RAN_IN_PART if ran else of_check)]
        if ran.intersection(self._order.suite):  # some runners do not say which file a test is in
            self.not_run += [
                NotRun("file", path, reason) for path in self._order.suite if path not in ran or path in unfinished
            ]

    def keep_cancelled_run(self) -> None:
        """Add the results that the suite, or a part of it, had given with the patch when it was cancelled."""
        for (check, tree), report in self._runner.cancelled_runs.items():
            is_of_this_suite = check.with_command(self.check.command) == self.check and tree == self._plan.tree
            if is_of_this_suite and not self.is_finished:
                self._add_scan(check, report)

    async def close(self) -> None:
        if self._early_run:
            self._early_run.cancel()
            await shielded(asyncio.gather(self._early_run, return_exceptions=True))

    async def _is_quick(self) -> bool:
        """Start a small suite whole, with and without the patch, and return whether both runs soon end."""
        if len(self._order.suite) > MAX_FILES_OF_SMALL_SUITE or not self._budget.for_finding_failures:
            return False
        self._early_run = asyncio.create_task(self._scan(self.check))
        baseline = asyncio.ensure_future(self._runner.baseline(self.check))
        seconds = QUICK_SECONDS * _QUICK_FACTOR_FOR_BUILDS if self._is_built_whole else QUICK_SECONDS
        try:
            _, pending = await asyncio.wait([self._early_run, baseline], timeout=min(seconds, self._budget.remaining))
        finally:
            baseline.cancel()  # this ends only the wait for it
        if self._is_built_whole and self._early_run in pending and self._budget.is_limited:
            await self._runner.stop_baseline(self.check)  # it would take the cores that the nearest tests need
        return not pending and self._early_run.result().run.status != "stopped"

    async def _stop_if_slow(self, check: Check) -> bool:
        """Start a dependent package's first tests, and give up on its suite if they are slow without the patch too.

        A workspace can have dozens of such packages, and the tests of one may wait for a service that is not there.
        """
        runner = self._runner
        plan = self._plan
        allowance = Budget(max(self._budget.seconds * _SHARE_FOR_A_DEPENDENT, MIN_SECONDS_FOR_A_DEPENDENT))

        async def ends_without_patch() -> bool:
            is_whole = check == self.check
            baseline = runner.baseline(check) if is_whole else runner.run(check, runner.workspace.base, BASELINE_LABEL)
            try:
                await asyncio.wait_for(baseline, allowance.for_finding_failures)
            except TimeoutError:
                await runner.stop_baseline(check)
                return False
            return True

        async with AsyncExitStack() as stack:
            with_patch = start_task(stack, runner.run(check, plan.tree, PATCH_LABEL, plan.coverage, budget=allowance))
            has_ended = await ends_without_patch()
            report = await with_patch
        if has_ended:
            return False
        self._budget = Budget(allowance.seconds)  # for comparing what failed
        await self._explain_failures(check, report)
        self.may_hang = await self._may_hang(report, baseline=None)
        self.skip_rest(f"a package that only depends on the change gets {allowance.seconds:g} s under a check budget")
        return True

    async def _finish_early_run(self) -> TestReport | None:
        return await self._early_run if self._early_run else None

    async def _compare_whole_suite(self) -> None:
        await self._finish_early_run()  # the runner then has its report, unless the budget ended it
        if comparison := await self._compare(WHOLE_SUITE):
            self._comparisons = [comparison]
            self.is_finished = True

    async def _compare(self, paths: Sequence[str]) -> CheckComparison | None:
        """Compare these files, or the whole suite. If they seem to hang with the patch, give up on the suite."""
        try:
            return await self._plan.compare(paths)
        except TimeoutError:
            self.may_hang = True
            self.keep_cancelled_run()
            self.skip_rest("it seems to hang with the patch")
            return None

    async def _may_hang(self, stopped: TestReport, baseline: TestReport | None) -> bool:
        """Whether the suite, or the test that was running when it was stopped, is far quicker without the patch."""
        if baseline:
            return stopped.run.seconds > baseline.run.seconds * _HANG_FACTOR + _HANG_SECONDS
        longest = max(stopped.running, key=lambda test: test.seconds or 0, default=None)
        if not longest or not longest.seconds or longest.seconds < _MIN_SECONDS_OF_A_HANG:
            return False
        base = self._runner.workspace.base
        its_file = await self._plan.select([longest.file], base)
        if not its_file:
            return False
        time_limit = min(longest.seconds / _HANG_FACTOR, self._budget.for_comparing_failures)
        try:
            await asyncio.wait_for(self._runner.run(its_file, base, BASELINE_LABEL), time_limit)
        except TimeoutError:
            return False
        return True

    def _has_time_for(self, report: TestReport) -> bool:
        return self._budget.for_finding_failures > report.run.seconds

    async def _next_nearest(self) -> Check | None:
        """Return the check of the tests that reach the patch indirectly, found by the runner itself if it can."""
        files = await run_in_thread(self._plan.files, self._plan.tree)
        sources = [change.path for change in self._plan.patch.source if change.new]
        related = await run_in_thread(self.check.related_to, files, sources)
        return related or await self._plan.select(self._order.next)

    async def _scan(self, check: Check) -> TestReport:
        """Run tests with the patch alone, until the budget ends. Most pass, and so need no run on the old source."""
        plan = self._plan
        return await self._runner.run(check, plan.tree, PATCH_LABEL, plan.coverage, budget=self._budget)

    async def _explain_failures(self, check: Check, report: TestReport) -> None:
        """Add a scan to the comparisons, after running the files of its new failures with and without the patch."""
        failures = self._new_failures(check, report)
        if failures:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._compare_failures(report, failures), self._budget.for_comparing_failures)
        self._add_scan(check, report)

    async def _compare_failures(self, report: TestReport, failures: Sequence[str]) -> None:
        # These tests are far from the patch's own, so the versions that mix old and new add nothing.
        plan = replace(self._plan, patch=ClassifiedPatch(source=self._plan.patch.source), coverage=None)
        if paths := await plan.files_of_tests(report, failures):
            self._comparisons.append(await plan.compare(paths))
        elif WHOLE_CHECK not in failures and len(failures) <= _MAX_CASES_SELECTED:
            files = await run_in_thread(plan.files, plan.tree)
            if by_name := await run_in_thread(self.check.selecting_cases, files, failures):
                comparison = await replace(plan, check=by_name).compare(WHOLE_SUITE)
                self._comparisons.append(replace(comparison, is_partial=True))

    def _add_scan(self, check: Check, report: TestReport) -> None:
        outcomes = [(name, Outcome.UNEXPLAINED) for name in self._new_failures(check, report)]
        reports = CheckReports(before=TestReport(NOT_RUN), after=report)
        self._comparisons.append(CheckComparison(check, reports, (), outcomes, is_partial=True, is_scan=True))

    def _new_failures(self, check: Check, report: TestReport) -> list[str]:
        """Return the failures in a scan that no comparison accounts for."""
        failures = report.failing
        if report.run.status == "stopped":
            failures = [name for name, result in report.cases.items() if result.status in ("failed", "unbuilt")]
        elif check != self.check:
            failures = [name for name in failures if name != WHOLE_CHECK]  # the run of the whole suite will tell
        known: set[str] = set()
        for comparison in self._comparisons:
            if not comparison.is_scan:
                known.update(
                    comparison.flaky, (name for name in comparison.reports.after.failing if name != WHOLE_CHECK)
                )
                known.update(name for name in failures if name and comparison.reports.before.status(name) in FAILING)
        return [name for name in failures if name not in known]

    def _with_unrelated_failures(self, comparison: CheckComparison) -> CheckComparison:
        """Mark the old failures that are far from the patch, and those that fail as before beside tests that pass."""
        if self.check.named:
            return comparison
        order = self._order
        suite = set(order.suite)
        distant_files = suite - {*order.touched, *order.direct, *order.nearest}
        before = comparison.reports.before
        after = comparison.reports.after
        passing_files = {file_of_test(after, name) for name, result in after.cases.items() if result.status == "passed"}

        def is_unrelated(name: str) -> bool:
            path = file_of_test(after, name)
            if path in distant_files:
                return True
            # If no test of a near file passes, nothing may have run the changed code. Some runners name no file.
            has_passing_neighbour = path in passing_files if path in suite else bool(passing_files)
            return has_passing_neighbour and fails_alike(before, after, name)

        return replace(
            comparison, unrelated_failures=list(filter(is_unrelated, comparison.names(Outcome.STILL_FAILING)))
        )


async def compare_removed_stage(plan: CheckPlan) -> CheckComparison:
    """Run a stage of tests that the patch removes, on the new source with the old tests and settings."""
    edits = {change.path: change.old for change in plan.patch.tests}
    tree = await run_in_thread(plan.runner.workspace.trees.edited, plan.tree, edits)
    source_only = replace(
        plan, tree=tree, patch=ClassifiedPatch(source=plan.patch.source), coverage=None, budget=Budget(0)
    )
    comparison = await source_only.compare(WHOLE_SUITE)
    outcomes = [
        (name, Outcome.REWRITTEN if name in comparison.broken else outcome) for name, outcome in comparison.outcomes
    ]
    reports = replace(comparison.reports, with_old_tests=comparison.reports.after)
    return replace(comparison, reports=reports, outcomes=outcomes)


def broken_in(runs: Sequence[SuiteRun]) -> bool:
    """Whether any of these suites has shown a broken test."""
    return any(comparison.broken for run in runs for comparison in run.comparisons)
