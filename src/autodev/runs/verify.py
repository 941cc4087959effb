"""`autodev verify`: a verdict on a change that was made elsewhere. It is stored as a run with no steps."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.core.concurrency import run_in_thread, start_task
from autodev.core.errors import UsageError, to_user_error
from autodev.core.events import RunFinished, RunKind, RunStarted, Snapshot, stored_exam
from autodev.core.exam import Exam
from autodev.core.log import Log
from autodev.core.results import Evidence, StopReason, Verdict, VerdictResult
from autodev.core.settings import Settings
from autodev.core.system import remove_folder
from autodev.core.text import join_limited, replace_surrogates
from autodev.runs.changes import BranchChange, ChangeSource, CopiedChange, PatchChange, StoredChange
from autodev.runs.environment import choose_sandbox
from autodev.runs.judge import Judge
from autodev.runs.location import locate_in
from autodev.runs.notices import PendingNotices
from autodev.runs.request import Observer, RunRequest
from autodev.runs.settings import for_verification, secret_mask, storable
from autodev.sandbox.protocol import Backend
from autodev.store.log_file import log_writer
from autodev.store.record import RunRecord
from autodev.store.scratch import lock_scratch, recover_if_killed
from autodev.store.store import RunDirectory, Store
from autodev.workspace.git.merge_base import BranchDiff
from autodev.workspace.git.patch_file import MAX_PATCH_BYTES
from autodev.workspace.git.repository import find_repository

_NOT_CHECKED = VerdictResult(Verdict.UNVERIFIED, "The verification stopped before it reached a verdict.")


@dataclass(frozen=True)
class PatchFile:
    """A patch's content, and its name for messages."""

    name: str
    content: bytes

    @classmethod
    def read(cls, path: Path) -> "PatchFile":
        try:
            with path.open("rb") as file:
                return cls(replace_surrogates(path.name), file.read(MAX_PATCH_BYTES + 1))
        except OSError as error:
            raise UsageError(f"Cannot read the patch in {path}: {error.strerror}. Check the path.") from None


def find_change(
    folder: Path, store: Store, *, base: str | None, patch: PatchFile | None, run: str | None
) -> ChangeSource:
    """Return the change that the user names. With nothing named, it is the working tree against the default branch."""
    if [base, patch, run].count(None) < 2:
        raise UsageError("A base, a patch and a run each name the change to verify. Give only one of them.")
    if run is not None:
        directory = store.find(run)
        recover_if_killed(directory)
        return StoredChange(RunRecord.load(directory))
    location = locate_in(find_repository(folder), folder, store)
    if patch:
        return PatchChange(location.repository, location.folder, patch.name, patch.content)
    return BranchChange(BranchDiff.find(location.repository, base), location.folder)


def is_in_ci() -> bool:
    """Whether this is a job of a CI service, for which nobody waits."""
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


async def verify_change(
    source: ChangeSource, request: RunRequest, observer: Observer, *, someone_waits: bool, kind: RunKind = "verify"
) -> RunRecord:
    """Judge a change, and store the result. This raises only for bad input; later errors end up in the record."""
    directory = request.store.new_run()
    try:
        async with AsyncExitStack() as cleanup:
            cleanup.enter_context(lock_scratch(directory))
            return await _VerifyJob(source, request, observer, directory, someone_waits, kind, cleanup).execute()
    finally:
        if not directory.first_event():
            remove_folder(directory.folder)


def with_notes(verdict: VerdictResult, notes: Sequence[str]) -> VerdictResult:
    """Return the verdict with more notes in its evidence."""
    return replace(verdict, evidence=replace(verdict.evidence, notes=(*verdict.evidence.notes, *notes)))


def _title(description: str) -> str:
    """Return what lists show for a verification that has no objective."""
    return f"Verify {description}"


@dataclass
class _VerifyJob:
    """The steps of one verification, in a run's folder that is locked."""

    source: ChangeSource
    request: RunRequest
    observer: Observer
    directory: RunDirectory
    someone_waits: bool
    kind: RunKind
    cleanup: AsyncExitStack

    async def execute(self) -> RunRecord:
        directory = self.directory
        notes: list[str] = []
        notices = PendingNotices()
        flags = self.request.overrides
        asks_for_acceptance = flags.get("acceptance", "acceptance_model" in flags)
        if asks_for_acceptance and not self._objective:
            raise UsageError("--acceptance tests an objective. Say what the change is meant to do with --objective.")
        settings = self.source.settings(self.request, directory.scratch, notes.append)
        settings = for_verification(settings, has_objective=bool(self._objective), notice=notices.add)
        choosing = start_task(self.cleanup, choose_sandbox(settings, directory.scratch, notices.add))
        self.observer.progress("Reading the repository")
        change = await run_in_thread(self.source.copy, directory, settings, notes.append)
        if change.copy.unreadable:
            notes.append(f"Not checked, as you cannot read them: {join_limited(change.copy.unreadable)}.")
        if hidden := change.copy.secrets.hidden:
            notices.add(f"Hidden from the checks, as they may hold secrets: {join_limited(hidden)}.")
        await asyncio.wait([choosing])
        if not choosing.exception():
            settings = replace(settings, sandbox=choosing.result().name)

        log = self._open_log(change, settings)
        notices.deliver_to(log)
        ending = RunFinished(StopReason.FINISHED, VerdictResult(Verdict.UNVERIFIED, self.source.summary_if_empty))
        if change.tree != change.copy.base:
            ending = await self._judge(change, settings, choosing, log, notices)
        await log.append_synced(replace(ending, judgement=with_notes(ending.judgement, notes)))
        return RunRecord(directory, log.events)

    async def _judge(
        self,
        change: CopiedChange,
        settings: Settings,
        choosing: asyncio.Task[Backend],
        log: Log,
        notices: PendingNotices,
    ) -> RunFinished:
        """Run the checks, and return how that ended. An interruption keeps what they had shown."""
        judge = None
        try:
            await run_in_thread(change.copy.trees.keep_patch, change.copy.base, change.tree)
            judge = Judge(
                directory=self.directory,
                settings=settings,
                backend=choosing.result(),
                log=log,
                progress=self.observer.progress,
                notice=notices.add,
                confirm=self.observer.confirm,
                objective=self._objective,
                someone_waits=self.someone_waits,
                stored_exam=self._stored_exam,
            )
            verification = await judge.verify(change.copy, change.tree)
        except asyncio.CancelledError:
            evidence = judge.result_so_far().evidence if judge else Evidence()
            return RunFinished(StopReason.INTERRUPTED, replace(_NOT_CHECKED, evidence=evidence))
        except Exception as error:
            failure = to_user_error(error)
            return RunFinished(failure.reason, _NOT_CHECKED, replace_surrogates(str(failure)))
        return RunFinished(StopReason.FINISHED, verification.judgement)

    @property
    def _objective(self) -> str:
        """What the change is meant to do, or nothing if nobody has said."""
        if self.request.message or not isinstance(self.source, StoredChange):
            return self.request.message
        started = self.source.record.started
        return "" if started.objective == _title(started.compared) else started.objective

    @property
    def _stored_exam(self) -> Exam | None:
        """The examiner's tests of a stored run that is judged again, if they are for the same objective."""
        if not isinstance(self.source, StoredChange) or self._objective != self.source.record.started.objective:
            return None
        exam = stored_exam(self.source.record.events)
        return exam if exam and exam.has_finished else None

    def _open_log(self, change: CopiedChange, settings: Settings) -> Log:
        directory = self.directory
        copy = change.copy
        log = Log(self.cleanup.enter_context(log_writer(directory.log)), secret_mask(settings), disk=directory)
        log.follow(self.observer.event)
        description = replace_surrogates(self.source.description)
        started = RunStarted(
            run_id=directory.id,
            objective=self._objective or _title(description),
            repository=str(copy.repository),
            folder=copy.folder,
            origin=replace(copy.origin, tree=copy.base),
            settings=storable(settings),
            kind=self.kind,
            compared=description,
        )
        log.append(started)
        log.append(Snapshot(0, copy.base))
        log.append(Snapshot(1, change.tree))
        return log
