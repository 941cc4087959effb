"""Verifies a patch: chooses the checks, runs them to find the facts, and asks the verdict rules."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import SandboxError, SetupFailed
from autodev.core.events import Notice, RunFinished
from autodev.core.exam import Exam
from autodev.core.log import Log
from autodev.core.results import NOT_CHECKED, Acceptance, Evidence, Verdict, VerdictResult
from autodev.core.settings import Settings
from autodev.languages.registry import files_of
from autodev.sandbox.protocol import Sandbox
from autodev.verification.acceptance import ExamRun, with_acceptance
from autodev.verification.budget import DEFAULT_SECONDS_WHEN_SOMEONE_WAITS, Budget
from autodev.verification.checks import Check, CommandOverrides
from autodev.verification.classify import ClassifiedPatch, classify_patch, files_with_tests, find_scratch_files
from autodev.verification.compare import CheckComparison
from autodev.verification.coverage import (
    CoverageTarget,
    Lines,
    changed_statements,
    find_targets,
    lines_not_run,
    measure_targets,
    request_for_targets,
)
from autodev.verification.definitions import ChangedTestFiles
from autodev.verification.dependencies import Dependencies
from autodev.verification.detection import ChosenChecks, check_for_command, detect_checks, install_command
from autodev.verification.evidence import rewritten_tests
from autodev.verification.expected_changes import ExpectedChanges
from autodev.verification.facts import Facts
from autodev.verification.hidden_files import hidden_files_behind_failures
from autodev.verification.installed_copies import find_installed_copy
from autodev.verification.instrument import CoverageRequest
from autodev.verification.nearness import MAX_FILES_OF_SMALL_SUITE, ImportGraph
from autodev.verification.objective import Objective, find_named_failures, with_note_if_untied
from autodev.verification.package_listing import PackageListing, list_packages
from autodev.verification.patch_run import PatchRun
from autodev.verification.readiness import Obstacle, find_obstacle, find_obstacles_at_start, requirements_of
from autodev.verification.runner import CheckRunner
from autodev.verification.verdict import judge
from autodev.workspace.git.objects import Change
from autodev.workspace.workspace import Workspace

_MAX_BASELINES_IN_ADVANCE = 3  # in a larger workspace, most packages will not be affected


@dataclass(frozen=True)
class Verification:
    """A verdict, with the facts that led to it."""

    judgement: VerdictResult
    facts: Facts
    exam: Exam = field(default_factory=Exam)


class Verifier:
    """Verifies the versions of one run's files. A version is named by its git tree, and compared with the base."""

    def __init__(
        self,
        workspace: Workspace,
        dependencies: Dependencies,
        settings: Settings,
        objective: str,
        output_bytes: int,
        log: Log,
        cache: Path,
        *,
        is_conversation: bool = False,
        someone_waits: bool = False,
        wait_for_exam: Callable[[], Awaitable[Exam]] | None = None,
    ) -> None:
        self.timeout = settings.check_timeout
        self.overrides = CommandOverrides(settings.commands)
        self._new_check_runner = partial(
            CheckRunner,
            workspace,
            dependencies,
            self.timeout,
            output_bytes,
            log,
            cache,
            shares_network=settings.sandbox == "none" or bool(settings.hosts),
        )
        self.check_runner = self._new_check_runner()
        self.files = lru_cache(maxsize=4)(partial(files_of, workspace.trees))
        self._workspace = workspace
        self._dependencies = dependencies
        self._objective = Objective(objective)
        self._wait_for_exam = wait_for_exam
        self._before_exam: VerdictResult | None = None  # of the checks, while the examiner's tests are awaited
        self._goal = settings.goal
        self._expect_change = settings.expect_change
        self._is_conversation = is_conversation
        self._log = log
        self._named_commands = tuple(dict.fromkeys(settings.checks))
        self._budget_seconds: float = settings.check_budget or 0
        if settings.check_budget is None and (someone_waits or is_conversation):
            self._budget_seconds = DEFAULT_SECONDS_WHEN_SOMEONE_WAITS
        self._imports = lru_cache(maxsize=1)(lambda tree: ImportGraph(self.files(tree)))
        self._chosen = lru_cache(maxsize=2)(self._choose_checks)
        self._obstacles: list[str] | None = None
        self._patch_run: PatchRun | None = None  # the one in progress
        self._reviewed_branch = _last_checked_verdict(log) if settings.goal == "review" else None
        self._targets: list[CoverageTarget] | None = None
        self._latest: dict[str, Verification] = {}  # of one tree at most
        self._environment: list[object] | None = None  # in which the latest verdict was reached

    async def verify(self, tree: str) -> Verification:
        """Return the verdict on a version of the files. Asking again runs nothing, unless the environment changed."""
        environment = await run_in_thread(self._workspace.environment_key)
        if self._environment not in (None, environment):
            # The user may have installed what a check lacked, so no earlier result holds.
            await self.check_runner.stop()
            self.check_runner = self._new_check_runner()
            self._latest = {}
        self._environment = environment
        if tree not in self._latest:
            facts = await self._find_facts(tree)
            result = judge(facts)
            exam = Exam()
            if self._wait_for_exam and facts.setup_error is None and (facts.patch.source or facts.patch.tests):
                self._before_exam = result
                exam = await self._wait_for_exam()
                result = await self.apply_exam(exam, tree, result, facts.patch)
                self._before_exam = None
            elif self._wait_for_exam:
                result = replace(result, evidence=replace(result.evidence, acceptance=Acceptance()))
            if self._goal == "patch":
                result = with_note_if_untied(result, self._objective, is_conversation=self._is_conversation)
            self._latest = {tree: Verification(result, facts, exam)}
        return self._latest[tree]

    async def apply_exam(self, exam: Exam, tree: str, result: VerdictResult, patch: ClassifiedPatch) -> VerdictResult:
        """Run an examiner's tests on the patch in `tree`, and return what becomes of the checks' `result`."""
        undone = {change.path: change.old for change in patch.tests}
        with_old_tests = await run_in_thread(self._workspace.trees.edited, tree, undone) if undone else tree
        may_raise_verdict = result.verdict is Verdict.PASSING
        run = ExamRun(exam, self.check_runner, with_old_tests, await self.checks(tree), may_raise_verdict)
        try:
            return with_acceptance(result, exam, await run.run())
        except (SandboxError, OSError) as error:
            # The patch may be what keeps them from running, so this counts against it.
            messages = {test.name: f"It could not be run: {error}" for test in exam.tests}
            return with_acceptance(result, exam, Acceptance(failed=tuple(messages), messages=messages))

    def result_so_far(self) -> VerdictResult:
        """Return `unverified`, with what the checks had shown when a verdict was interrupted."""
        if self._before_exam:
            summary = "The run stopped after its checks, and before the examiner's tests had run."
            return VerdictResult(Verdict.UNVERIFIED, summary, self._before_exam.evidence)
        if not self._patch_run:
            return NOT_CHECKED
        self._patch_run.record_interrupt()
        summary = "The run stopped before its checks had finished."
        return VerdictResult(Verdict.UNVERIFIED, summary, self._facts_of(self._patch_run).evidence)

    async def checks(self, tree: str) -> list[Check]:
        """Return the checks that run tests: the named ones, or else the rules' test command, or else those detected."""
        return (await run_in_thread(self._chosen, tree)).tests

    async def users_checks(self) -> list[Check]:
        """Return the checks that the user named or that the rules give as the test command, and no detected one."""
        if self._named_commands or self.overrides.command("test"):
            return await self.checks(self._workspace.base)
        return []

    async def obstacles(self, sandbox: Sandbox) -> list[str]:
        """Log and return what would keep the checks from testing any patch, as far as quick probes show."""
        base = self._workspace.base
        if self._obstacles is None:
            files = await run_in_thread(self.files, base)
            self._obstacles = await find_obstacles_at_start(sandbox, await self.checks(base), files)
            for sentence in self._obstacles:
                self._log.append(Notice(sentence))
        return self._obstacles

    async def changes(self, tree: str) -> list[Change]:
        """Return the files in which `tree` differs from the base."""
        if tree == self._workspace.base:
            return []
        return await run_in_thread(self._workspace.trees.changes, self._workspace.base, tree)

    async def start_baselines(self, tree: str) -> None:
        """Start the checks on the original files, in the background, where a verdict is likely to need that."""
        if self._goal == "review" and tree == self._workspace.base:
            return
        coverage = request_for_targets(await self._coverage_targets())
        checks = await self.checks(tree)
        are_few = len(checks) <= _MAX_BASELINES_IN_ADVANCE
        for check in checks:
            if coverage or check.named or (are_few and not await run_in_thread(self._may_exceed_budget, check)):
                self.check_runner.start_baseline(check, coverage)

    def _may_exceed_budget(self, check: Check) -> bool:
        if not self._budget_seconds or not check.package:
            return False
        project = check.package.kind(self.files(self._workspace.base), check.package.folder)
        return len(project.suite_files()) > MAX_FILES_OF_SMALL_SUITE

    def _choose_checks(self, tree: str, listing: PackageListing | None = None) -> ChosenChecks:
        base = self._workspace.base
        folder = self._workspace.folder
        files = self.files(base)
        if self._named_commands:
            return ChosenChecks(
                [check_for_command(command, files, folder, named=True) for command in self._named_commands]
            )
        if override := self.overrides.command("test"):
            return ChosenChecks([check_for_command(override, files, folder, named=False)])
        changed = [change.path for change in self._workspace.trees.changes(base, tree)] if tree != base else []
        listing = listing or PackageListing()
        chosen = detect_checks(files, self.files(tree), folder, changed, self._imports(tree), listing.members)
        chosen.notes += listing.notes
        return chosen

    async def _choose_checks_for_verdict(self, tree: str) -> ChosenChecks:
        """Choose the checks with the build tools' own lists of packages too, which take a sandbox to get."""
        if not self._named_commands and not self.overrides.command("test"):
            changed = [change.path for change in await self.changes(tree)]
            listing = await list_packages(self.check_runner, tree, await run_in_thread(self.files, tree), changed)
            if listing != PackageListing():
                return await run_in_thread(self._chosen, tree, listing)
        return await run_in_thread(self._chosen, tree)

    async def _find_facts(self, tree: str) -> Facts:
        is_review = self._goal == "review"
        if tree == self._workspace.base and (self._is_conversation or is_review):
            return Facts(
                is_conversation_without_patch=self._is_conversation,
                is_review_without_patch=is_review,
                reviewed_branch=self._reviewed_branch,
            )
        budget = Budget(self._budget_seconds if self._goal != "tests" else 0)
        try:
            facts = await self._run_checks(tree, budget)
            # If no check depends on the patch, the checks may not see it. They may be testing something that setup
            # built from the old source, or a copy of the source that is installed elsewhere.
            if _is_only_passing(facts) and facts.patch.source and self._dependencies.has_build_products:
                self._dependencies.require_rebuild(tree)
                self.check_runner.forget(tree)
                facts = await self._run_checks(tree, budget)
            if _is_only_passing(facts) and self._dependencies.may_hold_source:
                checks = [comparison.check for comparison in facts.comparisons if not comparison.is_scan]
                copy = await find_installed_copy(facts.patch.source, tree, checks, self.check_runner)
                facts = replace(facts, installed_copy=copy)
            if judge(facts).verdict is Verdict.FAILED:
                hidden = await run_in_thread(hidden_files_behind_failures, facts, self._workspace.copy, tree)
                facts = replace(facts, hidden_files=hidden)
            facts = replace(facts, obstacle=await self._find_other_copy(tree, facts))
            if self._goal == "patch" and facts.comparisons and not facts.evidence.broken:
                failures = await find_named_failures(self._objective, facts, tree, self.check_runner, self.files)
                facts = replace(facts, named_failures=failures)
        except SetupFailed as error:
            facts = Facts(setup_error=str(error), dependencies=await run_in_thread(self._dependencies.changes, tree))
        self._patch_run = None
        return facts

    async def _run_checks(self, tree: str, budget: Budget) -> Facts:
        chosen = await self._choose_checks_for_verdict(tree)
        await self.check_runner.stop(keep_running=chosen.tests)
        target_coverage = request_for_targets(await self._coverage_targets())
        if target_coverage:
            await self.start_baselines(tree)
        changes = await self.changes(tree)
        base_files = await run_in_thread(self.files, self._workspace.base)
        classify = partial(classify_patch, changes, chosen.tests, self._workspace.trees, base_files)

        patch = await run_in_thread(classify)
        changed_lines = await run_in_thread(changed_statements, patch.source, self._workspace.trees)
        start_run = partial(self._start_run, chosen, tree, target_coverage or CoverageRequest(changed_lines), budget)
        run = start_run(patch)
        try:
            await run.run_nearest()
            # The baseline may have found tests in a file whose path looks like source. That file counts as tests.
            baseline_tests = [name for comparison in run.comparisons for name in comparison.reports.before.cases]
            if test_files := files_with_tests(baseline_tests, patch.source):
                await run.close()
                run = start_run(await run_in_thread(classify, test_files))
                await run.run_nearest()
            await run.run_rest()
        finally:
            await run.close()
        await self.check_runner.stop()

        comparisons = run.comparisons
        extra_evidence = await self._extra_evidence(tree, changes, changed_lines, comparisons)
        rewritten = await run_in_thread(
            rewritten_tests, comparisons, ChangedTestFiles(run.patch, self._workspace.trees)
        )
        dependencies = await run_in_thread(self._dependencies.changes, tree)
        facts = replace(
            self._facts_of(run), extra_evidence=replace(extra_evidence, rewritten=rewritten), dependencies=dependencies
        )
        if dependencies.are_not_installed:
            command = await run_in_thread(install_command, self.files(tree), dependencies.files, self._workspace.folder)
            facts = replace(facts, install_command=command)
        return facts

    def _start_run(
        self, chosen: ChosenChecks, tree: str, coverage: CoverageRequest, budget: Budget, patch: ClassifiedPatch
    ) -> PatchRun:
        self.check_runner.cancelled_runs.clear()
        self._patch_run = PatchRun(
            chosen,
            tree,
            patch,
            coverage=coverage,
            expected=ExpectedChanges(self._expect_change, ChangedTestFiles(patch, self._workspace.trees)),
            imports=self._imports(tree),
            runner=self.check_runner,
            files=self.files,
            budget=budget,
            notify=lambda text: self._log.append(Notice(text)),
        )
        return self._patch_run

    def _facts_of(self, run: PatchRun) -> Facts:
        return Facts(
            patch=run.patch,
            chosen=run.chosen,
            comparisons=run.comparisons,
            stages=run.stages,
            cut_short=run.not_run,
            hanging_commands=run.hanging_commands,
            has_objective=bool(self._objective.text.strip()),
        )

    async def _find_other_copy(self, tree: str, facts: Facts) -> Obstacle | None:
        """Return why a check would import an installed copy of the source, unless its tests show that it does not."""
        if not facts.patch.source:
            return None
        for check in facts.chosen.tests:
            of_check = [comparison for comparison in facts.comparisons if comparison.check.package == check.package]
            if any(comparison.depends_on_source for comparison in of_check):
                continue
            requirements = await run_in_thread(requirements_of, check, await run_in_thread(self.files, tree))
            requirements = [requirement for requirement in requirements if requirement.tests_another_copy]
            if requirements:
                async with self.check_runner.open_sandbox(tree, check.package_folder) as sandbox:
                    if obstacle := await find_obstacle(sandbox, check, requirements):
                        return obstacle
        return None

    async def _extra_evidence(
        self, tree: str, changes: Sequence[Change], changed_lines: Lines, comparisons: Sequence[CheckComparison]
    ) -> Evidence:
        """Return the evidence that plays no part in the verdict: coverage and scratch files."""
        if any(comparison.is_partial for comparison in comparisons):
            comparisons = []  # a part of a suite says nothing about coverage
        targets = await self._coverage_targets()
        scratch_files = await run_in_thread(
            lambda: find_scratch_files(
                changes, self.files(self._workspace.base), self.files(tree), self._objective.text
            )
        )
        return Evidence(
            lines_not_run={} if targets else lines_not_run(changed_lines, comparisons),
            scratch_files=tuple(scratch_files),
            targets=tuple(measure_targets(targets, comparisons)),
        )

    async def _coverage_targets(self) -> list[CoverageTarget]:
        """Return the code that tests are to be written for. Only a run whose goal is tests has any."""
        if self._goal != "tests":
            return []
        if self._targets is None:
            base = self._workspace.base
            files = await run_in_thread(self.files, base)
            self._targets = await run_in_thread(find_targets, self._objective.text, files, self._workspace.trees, base)
        return self._targets


def _is_only_passing(facts: Facts) -> bool:
    return judge(facts).verdict is Verdict.PASSING


def _last_checked_verdict(log: Log) -> VerdictResult | None:
    """Return the latest verdict in the log that rests on checks. A review that is resumed keeps it."""
    for event in reversed(log.events):
        if isinstance(event, RunFinished) and event.judgement.evidence.checks:
            return event.judgement
    return None
