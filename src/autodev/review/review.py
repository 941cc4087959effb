"""A review from start to finish. AutoDev judges the branch as it would a patch, and then an ordinary run reads it.

The settings of a review. The branch does not choose its own checks, and nothing chooses the agent.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from autodev.config.loading import RulesFile, load_rules, parse_rules
from autodev.config.trust import Trust
from autodev.config.yaml_file import MAX_BYTES
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import AutoDevError, UsageError
from autodev.core.events import CommandStarted, Event, Notice, RunFinished
from autodev.core.log import Log
from autodev.core.messages import Usage
from autodev.core.results import StopReason, Verdict, VerdictResult, exit_code
from autodev.core.settings import Settings
from autodev.core.text import join_limited, pluralize
from autodev.core.usage import UsageTracker
from autodev.review.findings import Finding, FindingParser
from autodev.review.prompt import write_objective
from autodev.runs.agents import open_models
from autodev.runs.environment import Preparation
from autodev.runs.location import require_fit
from autodev.runs.request import Observer, RunRequest
from autodev.runs.settings import KNOWN_NAMES, RULES_FILE, find_rules, layered_settings, secret_mask, with_model
from autodev.runs.start import run
from autodev.store.record import RunRecord
from autodev.store.scratch import check_disk, temporary_run
from autodev.store.store import Store
from autodev.verification.verifier import Verifier
from autodev.workspace.git.client import Git
from autodev.workspace.git.merge_base import BranchDiff
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.git.repository import find_repository
from autodev.workspace.workspace import Workspace

_OUTPUT_BYTES = 16_000
PRESET = "review"


@dataclass(frozen=True)
class Review:
    ending: RunFinished
    divergence: BranchDiff | None = None
    files: Sequence[str] = ()
    record: RunRecord | None = None
    findings: Sequence[Finding] = ()
    remarks: str = ""  # the reviewer's other words

    @classmethod
    def of_failure(cls, error: AutoDevError) -> "Review":
        unchecked = VerdictResult(Verdict.UNVERIFIED, "The review stopped before the branch was checked.")
        return cls(RunFinished(error.reason, unchecked, str(error)))

    @property
    def exit_code(self) -> int:
        """No finding changes it, as nothing has checked those."""
        if self.ending.stop_reason is StopReason.FINISHED and not self.files:
            return 0
        return exit_code(self.ending.stop_reason, self.ending.judgement.verdict)

    def as_json(self) -> dict[str, Any]:
        ending, record, spending = self.ending, self.record, self.record and UsageTracker(self.record.events)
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
class ReviewFinishHook:
    """Ends the reviewer's run with the branch's verdict, which is then the one that `runs` and `show` give."""

    judgement: VerdictResult
    spending: UsageTracker = field(default_factory=UsageTracker)
    start: asyncio.Barrier = field(default_factory=lambda: asyncio.Barrier(1))

    async def hand_in(self, record: RunRecord, verifier: Verifier, ending: RunFinished) -> Sequence[Event]:
        return [replace(ending, judgement=self.judgement)]


async def review_branch(directory: Path, base: str | None, options: RunRequest, observer: Observer) -> Review:
    """An error that comes after the checks is in the result, beside what they showed."""
    require_fit(repository := find_repository(directory))
    divergence, folder = BranchDiff.find(repository, base), str(directory.resolve().relative_to(repository))
    notes: list[str] = []
    async with AsyncExitStack() as stack:
        stored = stack.enter_context(temporary_run())
        settings = review_settings(divergence, options, stored.scratch, notes.append)
        observer.progress("Copying the repository")
        trees = SnapshotStore(stored.scratch / "trees")
        workspace = await run_in_thread(Workspace, repository, folder, trees, stored.scratch, settings.hide)
        before, submodules = await run_in_thread(divergence.undo, trees, after := workspace.base)
        notes += [f"Changes to submodules are not reviewed: {join_limited(submodules)}."] * bool(submodules)
        span = (before, after)
        if not (files := [change.path for change in trees.changes(*span)]):
            nothing = VerdictResult(Verdict.UNVERIFIED, f"Nothing to review: no file differs from {divergence.base}.")
            return Review(RunFinished(StopReason.FINISHED, _noted(nothing, notes)), divergence)

        # A missing key should not wait for the checks to show.
        settings = with_model(settings, lambda text: observer.event(Notice(text)))
        models = await open_models(stack, settings, stored.id, observer.progress, 1)
        workspace.judge_against(before)
        judgement = await _check(workspace, after, Preparation(settings, stored.scratch, observer.progress), observer)
        check_disk(stored)
        workspace.drop_clean_copies()

        window = models[settings.agents[0].name].profile.context_tokens
        objective, left_out = await run_in_thread(write_objective, divergence, trees, span, judgement, window)
        if left_out:
            notes.append(
                f"The diff is too large to give whole. The reviewer had to ask for {pluralize(left_out, 'file')}."
            )
        judgement = secret_mask(settings)(_noted(judgement, notes))
        try:
            record = await run(
                directory, RunRequest(objective, settings=settings), observer, ReviewFinishHook(judgement)
            )
        except AutoDevError as error:
            return Review(RunFinished(error.reason, judgement, str(error)), divergence, files)
        reader = await run_in_thread(FindingParser, trees, span, settings.workdir or str(repository), folder)
        findings, remarks = await run_in_thread(reader.read, _closing_words(record))
        return Review(record.ending, divergence, files, record, findings, remarks)


async def _check(workspace: Workspace, tree: str, preparation: Preparation, observer: Observer) -> VerdictResult:
    settings, backend = preparation.settings, await preparation.backend()
    dependencies = await preparation.equip(await preparation.site(backend, workspace), workspace)
    log = Log(observer.event, secret_mask(settings))
    verifier = Verifier(workspace, dependencies, settings, "", _OUTPUT_BYTES, log, Store().home / "baselines")
    try:
        judgement = (await verifier.verify(tree)).judgement
    finally:
        await verifier.trials.stop()
        await run_in_thread(dependencies.discard)
    evidence = replace(judgement.evidence, notes=tuple(map(_of_a_branch, judgement.evidence.notes)))
    return VerdictResult(judgement.verdict, _of_a_branch(judgement.summary), evidence)


def _of_a_branch(sentence: str) -> str:
    return re.sub(r"(`[^`]*`)|(?<=\b[Tt]he )patch\b", lambda found: found[1] or "branch", sentence)


def _noted(judgement: VerdictResult, notes: Sequence[str]) -> VerdictResult:
    return replace(judgement, evidence=replace(judgement.evidence, notes=(*judgement.evidence.notes, *notes)))


def _closing_words(record: RunRecord) -> list[str]:
    """Not just the run's report. Findings may stand beside the call of `stop`, or read as if the agent gave up."""
    stops = [event for event in record.events if isinstance(event, CommandStarted) and event.name == "stop"]
    texts = [*(stop.arguments.get("summary") or "" for stop in stops[-1:]), *(r.prose for r in record.replies[-1:])]
    return list(dict.fromkeys(filter(None, map(str.strip, texts))))


def review_settings(
    divergence: BranchDiff, options: RunRequest, scratch: Path, note: Callable[[str], None]
) -> Settings:
    """They may still lack a model."""
    if options.given.get("preset", PRESET) != PRESET:
        raise UsageError("A review always has the read-only agent of the review preset. Drop --preset.")
    options = replace(options, given={**options.given, "preset": PRESET})
    repository, trust = divergence.repository, Trust(Store().home, divergence.repository)
    if options.config:
        return layered_settings(repository, options, note)
    path, old = find_rules(repository), divergence.read(RULES_FILE) or divergence.read("autodev.yml")
    if _content(path) == (old or b"") or (path and _is_ignored(repository, path)):
        return layered_settings(repository, options, note)
    new: RulesFile | None = None
    with suppress(UsageError):
        new = load_rules(path, KNOWN_NAMES) if path else None
    if new and trust.covers(new):
        return layered_settings(repository, options, note)

    note(
        f"The branch changes {RULES_FILE}, so the rules are as they were on {divergence.base}."
        + (f" To follow the new ones, pass --config {path.name}." if path else "")
    )
    file = parse_rules(f"{RULES_FILE} of {divergence.base}", old or b"", KNOWN_NAMES)
    if trust.covers(file):
        settings = layered_settings(None, options, note, file.layer())
    else:
        trust.refuse_grants(file)
        (folder := scratch.resolve() / "rules").mkdir()
        (folder / RULES_FILE).write_bytes(file.content)
        settings = layered_settings(folder, options, lambda _: None)
    # A secret that only the new file names is a secret all the same.
    hidden = [pattern for pattern in (new.layer().get("hide", ()) if new else ()) if not pattern.startswith("!")]
    return replace(settings, hide=(*settings.hide, *hidden))


def _content(path: Path | None) -> bytes:
    if not path:
        return b""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1).replace(b"\r\n", b"\n")


def _is_ignored(repository: Path, path: Path) -> bool:
    """Then it is the user's own, and no part of any branch."""
    return bool(Git.of_user(repository).optional("check-ignore", path.name))
