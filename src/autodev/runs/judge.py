"""Reaching a verdict on a finished change, with no agent. `verify`, the hook, `review` and `resume` all come here."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from autodev.conversation.limits import Limits
from autodev.core.concurrency import run_in_thread
from autodev.core.events import Event, opening_messages
from autodev.core.exam import Exam
from autodev.core.log import Log
from autodev.core.results import NOT_CHECKED, VerdictResult
from autodev.core.settings import Settings
from autodev.core.usage import UsageTracker
from autodev.runs.derived_setup import Confirm, nobody_to_ask
from autodev.runs.environment import prepare_environment
from autodev.runs.examiner import Examination
from autodev.runs.request import Observer
from autodev.runs.runner import ExamHost
from autodev.sandbox.protocol import Backend
from autodev.store.scratch import check_disk, remove_clean_copies_in_background
from autodev.store.store import RunDirectory
from autodev.verification.verifier import Verification, Verifier
from autodev.workspace.repository_copy import RepositoryCopy

_OUTPUT_BYTES = 16_000
MIN_FILES_TO_REMOVE_IN_BACKGROUND = 1000


@dataclass(kw_only=True)
class Judge:
    """Prepares the environment of a copy, and runs the checks on one version of its files."""

    directory: RunDirectory
    settings: Settings
    backend: Backend
    log: Log
    progress: Callable[[str], None]
    notice: Callable[[str], None]
    confirm: Confirm = nobody_to_ask
    objective: str = ""
    someone_waits: bool = False  # a person waits for the verdict, as at a hook or in a terminal
    is_conversation: bool = False  # the run is part of one, and so has no examiner
    stored_exam: Exam | None = None  # for this objective, so that no examiner need work again
    earlier_events: Sequence[Event] = ()  # of a run that is judged again, whose budget and pictures an examiner gets
    _verifier: Verifier | None = field(default=None, init=False)

    def result_so_far(self) -> VerdictResult:
        """Return `unverified`, with what the checks had shown when `verify` was interrupted."""
        return self._verifier.result_so_far() if self._verifier else NOT_CHECKED

    async def verify(self, copy: RepositoryCopy, tree: str) -> Verification:
        """Return the verdict on `tree`, against the copy's base. This raises if the sandbox or its setup fails."""
        store = self.directory.store
        environment = await prepare_environment(
            copy, self.backend, self.settings, store, progress=self.progress, notice=self.notice, confirm=self.confirm
        )
        examination = Examination(self.stored_exam)
        wait_for_exam = None
        if self.settings.acceptance and self.objective and self.settings.goal == "patch" and not self.is_conversation:
            wait_for_exam = examination.join(self._exam_host(copy))
        verifier = Verifier(
            environment.workspace,
            environment.dependencies,
            self.settings,
            self.objective,
            _OUTPUT_BYTES,
            self.log,
            store.baselines,
            is_conversation=self.is_conversation,
            someone_waits=self.someone_waits,
            wait_for_exam=wait_for_exam,
        )
        self._verifier = verifier
        try:
            verification = await verifier.verify(tree)
            check_disk(self.directory)  # checks that ran on a full disk prove nothing
        finally:
            await examination.leave(self.log)
            await verifier.check_runner.stop()
            await run_in_thread(environment.dependencies.discard)
            if len(copy.files) >= MIN_FILES_TO_REMOVE_IN_BACKGROUND:
                with suppress(OSError):  # they are then removed below
                    await run_in_thread(remove_clean_copies_in_background, self.directory)
            await run_in_thread(environment.workspace.drop_clean_copies)
        return verification

    def _exam_host(self, copy: RepositoryCopy) -> ExamHost:
        limits = Limits(
            self.settings,
            self.log,
            usage=UsageTracker(self.earlier_events),
            earlier_price=None,
            check_disk=partial(check_disk, self.directory),
            before_model_call=Observer().before_model_call,
        )
        return ExamHost(
            directory=self.directory,
            copy=copy,
            settings=self.settings,
            objective=self.objective,
            log=self.log,
            attachments=opening_messages(self.earlier_events),
            check_budget=limits.check_budget,
        )
