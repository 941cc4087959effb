"""Verifies a patch: chooses the checks, runs them to find the facts, and asks the verdict rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import SetupFailed
from autodev.core.events import RunFinished
from autodev.core.log import Log
from autodev.core.results import Evidence, Verdict, VerdictResult
from autodev.core.settings import Settings
from autodev.languages.registry import files_of, test_commands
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
from autodev.verification.evidence import rewritten_tests
from autodev.verification.expected_changes import ExpectedChanges
from autodev.verification.installed_copies import find_installed_copy
from autodev.verification.instrument import CoverageRequest
from autodev.verification.plan import CheckPlan
from autodev.verification.runner import CheckRunner
from autodev.verification.verdict import Facts, judge
from autodev.workspace.git.objects import Change
from autodev.workspace.workspace import Workspace


@dataclass(frozen=True)
class Verification:
    """A verdict, with the facts that led to it."""

    judgement: VerdictResult
    facts: Facts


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
    ) -> None:
        self.timeout = settings.check_timeout
        self.overrides = CommandOverrides(settings.commands)
        self._new_check_runner = partial(CheckRunner, workspace, dependencies, self.timeout, output_bytes, log, cache)
        self.check_runner = self._new_check_runner()
        self.files = lru_cache(maxsize=4)(partial(files_of, workspace.trees))
        self._workspace = workspace
        self._dependencies = dependencies
        self._objective = objective
        self._goal = settings.goal
        self._expect_change = settings.expect_change
        self._is_conversation = is_conversation
        self._named_checks = tuple(Check(command, named=True) for command in dict.fromkeys(settings.checks))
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
            self._latest = {tree: Verification(judge(facts), facts)}
        return self._latest[tree]

    async def checks(self, tree: str) -> tuple[Check, ...]:
        """Return the named checks, or else the test command of the rules, or else the detected test commands."""
        if self._named_checks:
            return self._named_checks
        if override := self.overrides.command("test"):
            return (Check(override, named=False),)
        changed_paths = [change.path for change in await self.changes(tree)]

        def detect(version: str) -> tuple[Check, ...]:
            commands = test_commands(self.files(version), self._workspace.folder, changed_paths)
            return tuple(Check(command, named=False) for command in commands)

        # The original files come first, so that a patch cannot choose the checks that judge it.
        return await run_in_thread(lambda: detect(self._workspace.base) or detect(tree))

    async def changes(self, tree: str) -> list[Change]:
        """Return the files in which `tree` differs from the base."""
        if tree == self._workspace.base:
            return []
        return await run_in_thread(self._workspace.trees.changes, self._workspace.base, tree)

    async def start_baselines(self, tree: str) -> None:
        """Start the checks on the original files, in the background."""
        if self._goal == "review" and tree == self._workspace.base:
            return
        coverage = request_for_targets(await self._coverage_targets())
        for check in await self.checks(tree):
            self.check_runner.start_baseline(check.command, coverage)

    async def _find_facts(self, tree: str) -> Facts:
        is_review = self._goal == "review"
        if tree == self._workspace.base and (self._is_conversation or is_review):
            return Facts(
                is_conversation_without_patch=self._is_conversation,
                is_review_without_patch=is_review,
                reviewed_branch=self._reviewed_branch,
            )
        try:
            facts = await self._run_checks(tree)
            # If no check depends on the patch, the checks may not see it. They may be testing something that setup
            # built from the old source, or a copy of the source that is installed elsewhere.
            if _is_only_passing(facts) and facts.patch.source and self._dependencies.has_build_products:
                self._dependencies.require_rebuild(tree)
                self.check_runner.forget(tree)
                facts = await self._run_checks(tree)
            if _is_only_passing(facts) and self._dependencies.may_hold_source:
                copy = await find_installed_copy(facts.patch.source, tree, await self.checks(tree), self.check_runner)
                facts = replace(facts, installed_copy=copy)
        except SetupFailed as error:
            return Facts(setup_error=str(error), dependencies=await run_in_thread(self._dependencies.changes, tree))
        return facts

    async def _run_checks(self, tree: str) -> Facts:
        await self.start_baselines(tree)
        checks = await self.checks(tree)
        changes = await self.changes(tree)
        base_files = await run_in_thread(self.files, self._workspace.base)
        classify = partial(classify_patch, changes, checks, self._workspace.trees, base_files)

        patch = await run_in_thread(classify)
        changed_lines = await run_in_thread(changed_statements, patch.source, self._workspace.trees)
        coverage = request_for_targets(await self._coverage_targets()) or CoverageRequest(changed_lines)
        comparisons = await self._compare(checks, tree, patch, coverage)

        # The baseline may have found tests in a file whose path looks like source. Its changes are changes to tests.
        baseline_tests = [name for comparison in comparisons for name in comparison.reports.before.cases]
        if test_files := files_with_tests(baseline_tests, patch.source):
            patch = await run_in_thread(classify, test_files)
            comparisons = await self._compare(checks, tree, patch, coverage)

        extra_evidence = await self._extra_evidence(tree, changes, changed_lines, comparisons)
        rewritten = await run_in_thread(rewritten_tests, comparisons, ChangedTestFiles(patch, self._workspace.trees))
        return Facts(
            patch=patch,
            comparisons=comparisons,
            extra_evidence=replace(extra_evidence, rewritten=rewritten),
            dependencies=await run_in_thread(self._dependencies.changes, tree),
        )

    async def _compare(
        self, checks: Sequence[Check], tree: str, patch: ClassifiedPatch, coverage: CoverageRequest
    ) -> list[CheckComparison]:
        expected = ExpectedChanges(self._expect_change, ChangedTestFiles(patch, self._workspace.trees))
        plans = [CheckPlan(check, tree, patch, coverage, self.check_runner, self.files, expected) for check in checks]
        return [await plan.run() for plan in plans]

    async def _extra_evidence(
        self, tree: str, changes: Sequence[Change], changed_lines: Lines, comparisons: Sequence[CheckComparison]
    ) -> Evidence:
        """Return the evidence that plays no part in the verdict: coverage and scratch files."""
        if any(comparison.is_partial for comparison in comparisons):
            comparisons = []  # a part of a suite says nothing about coverage
        targets = await self._coverage_targets()
        scratch_files = await run_in_thread(
            lambda: find_scratch_files(changes, self.files(self._workspace.base), self.files(tree), self._objective)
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
            self._targets = await run_in_thread(find_targets, self._objective, files, self._workspace.trees, base)
        return self._targets


def _is_only_passing(facts: Facts) -> bool:
    return judge(facts).verdict is Verdict.PASSING


def _last_checked_verdict(log: Log) -> VerdictResult | None:
    """Return the latest verdict in the log that rests on checks. A review that is resumed keeps it."""
    for event in reversed(log.events):
        if isinstance(event, RunFinished) and event.judgement.evidence.checks:
            return event.judgement
    return None
