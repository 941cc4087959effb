"""A review from start to finish. AutoDev judges the branch as it would a patch, and then an ordinary run reads it."""

import re
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import AutoDevError, UsageError
from autodev.core.events import CommandStarted, Event, Notice, ReviewStarted, RunFinished
from autodev.core.log import Log
from autodev.core.results import StopReason, Verdict, VerdictResult, exit_code
from autodev.core.settings import Settings
from autodev.core.text import pluralize, replace_surrogates
from autodev.core.usage import UsageTracker
from autodev.review.findings import Finding, FindingParser
from autodev.review.prompt import write_objective
from autodev.runs.agents import ActiveRun
from autodev.runs.changes import BranchChange
from autodev.runs.environment import choose_sandbox
from autodev.runs.judge import Judge
from autodev.runs.location import locate_in
from autodev.runs.models import open_models
from autodev.runs.request import Observer, RunRequest
from autodev.runs.runner import RunCoordinator
from autodev.runs.settings import secret_mask, with_model
from autodev.runs.start import run
from autodev.runs.verify import with_notes
from autodev.store.record import RunRecord
from autodev.store.scratch import temporary_run
from autodev.store.store import RunDirectory
from autodev.verification.verifier import Verifier
from autodev.workspace.git.merge_base import BranchDiff
from autodev.workspace.git.repository import find_repository
from autodev.workspace.repository_copy import RepositoryCopy

_PRESET = "review"


@dataclass(frozen=True)
class Review:
    """The result of a review: the branch's verdict, and the reviewer's findings."""

    ending: RunFinished
    branch: BranchDiff | None = None
    files: Sequence[str] = ()
    record: RunRecord | None = None
    findings: Sequence[Finding] = ()
    remarks: str = ""  # what the reviewer wrote beside its findings

    @classmethod
    def of_failure(cls, error: AutoDevError) -> "Review":
        unchecked = VerdictResult(Verdict.UNVERIFIED, "The review stopped before the branch was checked.")
        return cls(RunFinished(error.reason, unchecked, str(error)))

    @property
    def exit_code(self) -> int:
        """The exit code of the verdict. No finding changes it, as nothing has checked those."""
        if self.ending.stop_reason is StopReason.FINISHED and not self.files:
            return 0
        return exit_code(self.ending.stop_reason, self.ending.judgement.verdict)

    def as_json(self) -> dict[str, Any]:
        spent = UsageTracker(self.record.events if self.record else ())
        return {
            "run_id": self.record.id if self.record else None,
            "base": self.branch.base if self.branch else None,
            "merge_base": self.branch.commit if self.branch else None,
            "files": list(self.files),
            "verdict": self.ending.judgement.verdict,
            "summary": self.ending.judgement.summary,
            "stop_reason": self.ending.stop_reason,
            "error": self.ending.error,
            "findings": [asdict(finding) for finding in self.findings],
            "remarks": self.remarks,
            "steps": self.record.steps if self.record else 0,
            "usage": asdict(spent.usage),
            "cost_usd": spent.cost_usd,
            "evidence": asdict(self.ending.judgement.evidence),
        }


class ReviewCoordinator(RunCoordinator):
    """Ends the reviewer's run with the branch's verdict, which is then the one that `runs` and `show` give."""

    stores_failed_start = False

    def __init__(self, change: BranchChange, verdict: VerdictResult) -> None:
        super().__init__()
        self._change = change
        self._verdict = verdict

    async def before_first_step(self, run: ActiveRun) -> None:
        """Store the files without the branch's changes, so that the viewer can show its diff."""
        record = run.record
        base, _ = await run_in_thread(self._change.branch.undo, record.trees, record.base)
        await run_in_thread(record.trees.keep_patch, base, record.base)
        run.log.append(ReviewStarted(base, replace_surrogates(self._change.description)))

    async def finish(self, record: RunRecord, verifier: Verifier, ending: RunFinished) -> Sequence[Event]:
        return [replace(ending, judgement=self._verdict)]


async def review_branch(folder: Path, base: str | None, request: RunRequest, observer: Observer) -> Review:
    """Review the working tree against its merge base. An error after the checks is in the result, beside them."""
    if request.overrides.get("preset", _PRESET) != _PRESET:
        raise UsageError("A review always has the read-only agent of the review preset. Drop --preset.")
    request = replace(request, overrides={**request.overrides, "preset": _PRESET})
    repository = find_repository(folder)
    location = locate_in(repository, folder, request.store)
    branch = BranchDiff.find(repository, base)
    source = BranchChange(branch, location.folder)
    notes: list[str] = []
    async with AsyncExitStack() as stack:
        temporary = stack.enter_context(temporary_run(request.store))
        settings = source.settings(request, temporary.scratch, notes.append)
        observer.progress("Copying the repository")
        copy, tree = await run_in_thread(source.copy, temporary, settings, notes.append)
        tree_range = (copy.base, tree)
        files = [change.path for change in copy.trees.changes(*tree_range)]
        if not files:
            nothing = VerdictResult(Verdict.UNVERIFIED, f"Nothing to review: no file differs from {branch.base}.")
            return Review(RunFinished(StopReason.FINISHED, with_notes(nothing, notes)), branch)

        # The model is opened before the checks, so that a missing key shows at once.
        settings = with_model(settings, lambda text: observer.event(Notice(text)))
        models = await open_models(stack, settings, temporary.id, observer.progress, sample=1)
        verdict = await _verify_branch(copy, settings, temporary, observer)

        window = models[settings.agents[0].name].info.context_tokens
        objective, left_out = await run_in_thread(write_objective, branch, copy.trees, tree_range, verdict, window)
        if left_out:
            count = pluralize(left_out, "file")
            notes.append(f"The diff is too large to give whole. The reviewer had to ask for {count}.")
        verdict = secret_mask(settings)(with_notes(verdict, notes))
        reviewers_request = RunRequest(objective, settings=settings, store=request.store)
        try:
            record = await run(folder, reviewers_request, observer, ReviewCoordinator(source, verdict))
        except AutoDevError as error:
            return Review(RunFinished(error.reason, verdict, str(error)), branch, files)

        root = settings.workdir or str(repository)
        parser = await run_in_thread(FindingParser, copy.trees, tree_range, root, copy.folder)
        findings, remarks = await run_in_thread(parser.read, _final_messages(record))
        return Review(record.ending, branch, files, record, findings, remarks)


async def _verify_branch(
    copy: RepositoryCopy, settings: Settings, temporary: RunDirectory, observer: Observer
) -> VerdictResult:
    # The reviewer's run gives the same notices about the sandbox again, so these are dropped.
    backend = await choose_sandbox(settings, copy.scratch, lambda _: None)
    judge = Judge(
        directory=temporary,
        settings=settings,
        backend=backend,
        log=Log(observer.event, secret_mask(settings)),
        progress=observer.progress,
        notice=lambda _: None,
        confirm=observer.confirm,
    )
    verdict = (await judge.verify(copy, copy.origin.tree)).judgement
    evidence = replace(verdict.evidence, notes=tuple(map(_say_branch_for_patch, verdict.evidence.notes)))
    return VerdictResult(verdict.verdict, _say_branch_for_patch(verdict.summary), evidence)


def _say_branch_for_patch(sentence: str) -> str:
    """Replace "the patch" with "the branch", except within backticks."""
    return re.sub(r"(`[^`]*`)|(?<=\b[Tt]he )patch\b", lambda found: found[1] or "branch", sentence)


def _final_messages(record: RunRecord) -> list[str]:
    """Return the summary of the reviewer's last `stop`, and the text of its last reply.

    The run's report would not do. Findings may stand beside the call of `stop`, or read as if the agent gave up.
    """
    texts = []
    stops = [event for event in record.events if isinstance(event, CommandStarted) and event.name == "stop"]
    if stops:
        texts.append(stops[-1].arguments.get("summary") or "")
    if record.replies:
        texts.append(record.replies[-1].prose)
    return list(dict.fromkeys(text.strip() for text in texts if text.strip()))
