"""A review from start to finish. AutoDev judges the branch as it would a patch, and then an ordinary run reads it."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from autodev.core.errors import AutoDevError
from autodev.core.events import CommandStarted, Event, Notice, RunFinished
from autodev.core.log import Log
from autodev.core.messages import Usage
from autodev.core.outcome import Judgement, StopReason, Verdict, exit_code
from autodev.core.spending import Spending
from autodev.core.text import counted, listed
from autodev.core.threads import in_thread
from autodev.runs.callers import open_models
from autodev.runs.layers import with_model
from autodev.runs.location import require_fit
from autodev.runs.observer import Observer
from autodev.runs.options import Options
from autodev.runs.preparation import Preparation
from autodev.runs.record import Record
from autodev.runs.review.findings import Finding, Reader
from autodev.runs.review.objective import write_objective
from autodev.runs.review.rules import review_settings
from autodev.runs.run import run
from autodev.runs.scratch import check_disk, temporary
from autodev.runs.store import Store
from autodev.runs.variables import masking
from autodev.verify.verifier import Verifier
from autodev.workspace.divergence import Divergence
from autodev.workspace.repository import find_repository
from autodev.workspace.trees import Trees
from autodev.workspace.workspace import Workspace

_OUTPUT_BYTES = 16_000


@dataclass(frozen=True)
class Review:
    ending: RunFinished
    divergence: Divergence | None = None
    files: Sequence[str] = ()
    record: Record | None = None
    findings: Sequence[Finding] = ()
    remarks: str = ""  # the reviewer's other words

    @classmethod
    def of_failure(cls, error: AutoDevError) -> "Review":
        unchecked = Judgement(Verdict.UNVERIFIED, "The review stopped before the branch was checked.")
        return cls(RunFinished(error.reason, unchecked, str(error)))

    @property
    def exit_code(self) -> int:
        """No finding changes it, as nothing has checked those."""
        if self.ending.stop_reason is StopReason.FINISHED and not self.files:
            return 0
        return exit_code(self.ending.stop_reason, self.ending.judgement.verdict)

    def as_json(self) -> dict[str, Any]:
        ending, record, spending = self.ending, self.record, self.record and Spending(self.record.events)
        return {
            "run_id": record and record.stored.id,
            "base": self.divergence and self.divergence.base,
            "merge_base": self.divergence and self.divergence.commit,
            "files": list(self.files),
            "verdict": ending.judgement.verdict,
            "summary": ending.judgement.summary,
            "stop_reason": ending.stop_reason,
            "error": ending.error,
            "findings": list(map(asdict, self.findings)),
            "remarks": self.remarks,
            "steps": record.steps if record else 0,
            "usage": asdict(spending.usage if spending else Usage()),
            "cost_usd": spending.cost_usd if spending else None,
            "evidence": asdict(ending.judgement.evidence),
        }


@dataclass
class _BranchSeat:
    """Ends the reviewer's run with the branch's verdict, which is then the one that `runs` and `show` give."""

    judgement: Judgement
    spending: Spending = field(default_factory=Spending)
    start: asyncio.Barrier = field(default_factory=lambda: asyncio.Barrier(1))

    async def hand_in(self, record: Record, verifier: Verifier, ending: RunFinished) -> Sequence[Event]:
        return [replace(ending, judgement=self.judgement)]


async def review_branch(directory: Path, base: str | None, options: Options, observer: Observer) -> Review:
    """An error that comes after the checks is in the result, beside what they showed."""
    require_fit(repository := find_repository(directory))
    divergence, folder = Divergence.find(repository, base), str(directory.resolve().relative_to(repository))
    notes: list[str] = []
    async with AsyncExitStack() as stack:
        stored = stack.enter_context(temporary())
        settings = review_settings(divergence, options, stored.scratch, notes.append)
        observer.progress("Copying the repository")
        trees = Trees(stored.scratch / "trees")
        workspace = await in_thread(Workspace, repository, folder, trees, stored.scratch, settings.hide)
        before, submodules = await in_thread(divergence.undo, trees, after := workspace.base)
        notes += [f"Changes to submodules are not reviewed: {listed(submodules)}."] * bool(submodules)
        span = (before, after)
        if not (files := [change.path for change in trees.changes(*span)]):
            nothing = Judgement(Verdict.UNVERIFIED, f"Nothing to review: no file differs from {divergence.base}.")
            return Review(RunFinished(StopReason.FINISHED, _noted(nothing, notes)), divergence)

        # A missing key should not wait for the checks to show.
        settings = with_model(settings, lambda text: observer.event(Notice(text)))
        models = await open_models(stack, settings, stored.id, observer.progress, 1)
        workspace.judge_against(before)
        judgement = await _check(workspace, after, Preparation(settings, stored.scratch, observer.progress), observer)
        check_disk(stored)
        workspace.drop_clean()

        window = models[settings.agents[0].name].profile.context_tokens
        objective, left_out = await in_thread(write_objective, divergence, trees, span, judgement, window)
        if left_out:
            notes.append(
                f"The diff is too large to give whole. The reviewer had to ask for {counted(left_out, 'file')}."
            )
        judgement = masking(settings)(_noted(judgement, notes))
        try:
            record = await run(directory, Options(objective, settings=settings), observer, _BranchSeat(judgement))
        except AutoDevError as error:
            return Review(RunFinished(error.reason, judgement, str(error)), divergence, files)
        reader = await in_thread(Reader, trees, span, settings.workdir or str(repository), folder)
        findings, remarks = await in_thread(reader.read, _closing_words(record))
        return Review(record.ending, divergence, files, record, findings, remarks)


async def _check(workspace: Workspace, tree: str, preparation: Preparation, observer: Observer) -> Judgement:
    settings, backend = preparation.settings, await preparation.backend()
    dependencies = await preparation.equip(await preparation.site(backend, workspace), workspace)
    log = Log(observer.event, masking(settings))
    verifier = Verifier(workspace, dependencies, settings, "", _OUTPUT_BYTES, log, Store().home / "baselines")
    try:
        judgement = (await verifier.assess(tree)).judgement
    finally:
        await verifier.trials.stop()
        await in_thread(dependencies.discard)
    evidence = replace(judgement.evidence, notes=tuple(map(_of_a_branch, judgement.evidence.notes)))
    return Judgement(judgement.verdict, _of_a_branch(judgement.summary), evidence)


def _of_a_branch(sentence: str) -> str:
    return re.sub(r"(`[^`]*`)|(?<=\b[Tt]he )patch\b", lambda found: found[1] or "branch", sentence)


def _noted(judgement: Judgement, notes: Sequence[str]) -> Judgement:
    return replace(judgement, evidence=replace(judgement.evidence, notes=(*judgement.evidence.notes, *notes)))


def _closing_words(record: Record) -> list[str]:
    """Not just the run's report. Findings may stand beside the call of `stop`, or read as if the agent gave up."""
    stops = [event for event in record.events if isinstance(event, CommandStarted) and event.name == "stop"]
    texts = [*(stop.arguments.get("summary") or "" for stop in stops[-1:]), *(r.prose for r in record.replies[-1:])]
    return list(dict.fromkeys(filter(None, map(str.strip, texts))))
