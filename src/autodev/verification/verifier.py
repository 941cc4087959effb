"""Which checks judge a run, and their judgement of one version of its files."""

from collections.abc import Sequence
from dataclasses import replace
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
from autodev.verification.classify import ClassifiedPatch, classify_patch, files_with_tests
from autodev.verification.compare import CheckComparison
from autodev.verification.coverage import CoverageTarget, changed_statements, coverage, find_subjects, lines_not_run
from autodev.verification.dependencies import Dependencies
from autodev.verification.feedback import Verification
from autodev.verification.instrument import CoverageRequest
from autodev.verification.leftovers import find_scratch_files
from autodev.verification.plan import CheckPlan
from autodev.verification.runner import CheckRunner
from autodev.verification.shadows import doubt_shadowed
from autodev.verification.verdict import judge
from autodev.workspace.git.objects import Change
from autodev.workspace.workspace import Workspace


class Verifier:
    def __init__(
        self,
        workspace: Workspace,
        dependencies: Dependencies,
        settings: Settings,
        objective: str,
        output_bytes: int,
        log: Log,
        cache: Path,
    ) -> None:
        self.timeout = settings.check_timeout
        self.overrides = CommandOverrides(settings.commands)
        self.trials = CheckRunner(workspace, dependencies, self.timeout, output_bytes, log, cache)
        self.files = lru_cache(maxsize=4)(partial(files_of, workspace.trees))
        self._workspace = workspace
        self._dependencies = dependencies
        self._objective = objective
        self._named = tuple(Check(command, named=True) for command in dict.fromkeys(settings.checks))
        self._subjects: list[CoverageTarget] | None = None if settings.goal == "tests" else []
        self._latest: dict[str, Verification] = {}
        self._of_review = _judgement_of_review(log) if settings.goal == "review" else None

    async def checks(self, tree: str) -> tuple[Check, ...]:
        """Detected in the files as they were, so that a patch cannot choose its judge. Failing that, in `tree`."""
        if self._named:
            return self._named
        if override := self.overrides.command("test"):
            return (Check(override, named=False),)
        base, changed = self._workspace.base, [change.path for change in await self.changes(tree)]

        def detect(tree: str) -> tuple[Check, ...]:
            commands = test_commands(self.files(tree), self._workspace.folder, changed)
            return tuple(Check(command, named=False) for command in commands)

        return await run_in_thread(lambda: detect(base) or detect(tree))

    async def changes(self, tree: str) -> list[Change]:
        base = self._workspace.base
        return [] if tree == base else await run_in_thread(self._workspace.trees.changes, base, tree)

    async def start_baselines(self, tree: str) -> None:
        """They run in the background from here on."""
        if self._of_review and tree == self._workspace.base:
            return
        watch = _watching(await self._find_subjects())
        for check in await self.checks(tree):
            self.trials.start_baseline(check.command, watch)

    async def verify(self, tree: str) -> Verification:
        if self._of_review and tree == self._workspace.base:
            return Verification(self._of_review, (), ClassifiedPatch())
        if tree not in self._latest:
            try:
                assessment = await self._doubt_passing(tree, await self._assess(tree))
            except SetupFailed as error:
                judgement = await run_in_thread(self._dependencies.not_installed, tree, error)
                assessment = Verification(judgement, (), ClassifiedPatch(), is_uninstallable=True)
            self._latest = {tree: assessment}
        return self._latest[tree]

    async def _doubt_passing(self, tree: str, assessment: Verification) -> Verification:
        """No check depends on the patch. That may be because none sees it, but only what an image or setup made."""
        source = assessment.patch.source
        if assessment.judgement.verdict is Verdict.PASSING and source and self._dependencies.build_again(tree):
            self.trials.forget(tree)
            assessment = await self._assess(tree)
        if assessment.judgement.verdict is not Verdict.PASSING or not self._dependencies.may_hold_source:
            return assessment
        judgement = await doubt_shadowed(assessment.judgement, source, tree, await self.checks(tree), self.trials)
        return replace(assessment, judgement=judgement)

    async def _assess(self, tree: str) -> Verification:
        await self.start_baselines(tree)
        trees, changes, checks = self._workspace.trees, await self.changes(tree), await self.checks(tree)
        base, subjects = await run_in_thread(self.files, self._workspace.base), await self._find_subjects()
        patch = await run_in_thread(classify_patch, changes, checks, trees, base)
        changed = await run_in_thread(changed_statements, patch.source, trees)
        watch = _watching(subjects) or CoverageRequest(changed)

        async def examine(patch: ClassifiedPatch) -> list[CheckComparison]:
            return [await CheckPlan(check, tree, patch, watch, self.trials, self.files).conclude() for check in checks]

        findings = await examine(patch)
        if holders := files_with_tests(
            [name for finding in findings for name in finding.reports.before.cases], patch.source
        ):
            findings = await examine(
                patch := await run_in_thread(classify_patch, changes, checks, trees, base, holders)
            )
        whole = [] if any(finding.is_partial for finding in findings) else findings
        targets = tuple(coverage(subjects, whole))
        more = Evidence(
            lines_not_run={} if subjects else lines_not_run(changed, whole),
            scratch_files=tuple(
                await run_in_thread(lambda: find_scratch_files(changes, base, self.files(tree), self._objective))
            ),
            targets=targets,
        )
        return Verification(
            await run_in_thread(self._dependencies.qualify, tree, judge(findings, patch, more)), findings, patch
        )

    async def _find_subjects(self) -> list[CoverageTarget]:
        if self._subjects is None:
            base, trees = self._workspace.base, self._workspace.trees
            self._subjects = await run_in_thread(lambda: find_subjects(self._objective, self.files(base), trees, base))
        return self._subjects


def _judgement_of_review(log: Log) -> VerdictResult:
    """A reviewer makes no patch, so no check runs for it. What they showed of a branch holds through a resume."""
    earlier = (event.judgement for event in reversed(log.events) if isinstance(event, RunFinished))
    no_patch = VerdictResult(Verdict.UNVERIFIED, "A review changes nothing, so there is no patch to check.")
    return next((judgement for judgement in earlier if judgement.evidence.checks), no_patch)


def _watching(subjects: Sequence[CoverageTarget]) -> CoverageRequest | None:
    lines: dict[str, list[int]] = {}
    for subject in subjects:
        for path, own in subject.lines.items():
            lines.setdefault(path, []).extend(own)
    return CoverageRequest(lines, by_test=True) if lines else None
