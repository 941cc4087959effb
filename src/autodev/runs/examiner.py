"""The examiner: a second agent that writes acceptance tests for an objective, in a stored run of its own.

It gets the objective and the files without the patch, and nothing else. The agents that write the patch never get its
files either: those are kept in the log, which no sandbox can read, and not among the snapshots, which theirs can.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from autodev.config.loading import load_prompt
from autodev.conversation.agent import Agent
from autodev.conversation.stop import StopCheck, gives_up
from autodev.core import events
from autodev.core.concurrency import shielded
from autodev.core.errors import to_user_error
from autodev.core.exam import Exam
from autodev.core.log import Log
from autodev.core.results import StopReason, Verdict, VerdictResult
from autodev.core.settings import Settings
from autodev.core.system import remove_folder
from autodev.core.text import pluralize, replace_surrogates, truncate_end
from autodev.runs.agents import ActiveRun
from autodev.runs.request import Observer, RunRequest
from autodev.runs.runner import ExamHost, RunCoordinator, Runner
from autodev.runs.settings import examiner_settings
from autodev.store.scratch import lock_scratch
from autodev.store.store import RunDirectory
from autodev.verification.exam import ExamBuilder
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.repository_copy import RepositoryCopy

MAX_MINUTES = 20
_MAX_ERROR_LENGTH = 400
_MAX_DISCARDED_IN_FEEDBACK = 20


class Examination:
    """Gets one exam for an objective, and gives it to each run that joins. Several attempts share one."""

    def __init__(self, stored: Exam | None = None) -> None:
        self._exam = stored
        self._logs: list[Log] = []  # the first counts what the examiner spends
        self._task: asyncio.Task[None] | None = None

    def join(self, host: ExamHost) -> Callable[[], Awaitable[Exam]]:
        """Start the examiner unless there is one, and return a function that waits for its exam."""
        self._logs.append(host.log)
        if self._exam:
            _log_exam(host.log, self._exam)
        elif not self._task:
            self._task = asyncio.create_task(self._examine(host))

        async def wait_for_exam() -> Exam:
            if self._task and not self._task.done():
                host.log.append(events.Notice("Waiting for the examiner's tests."))
                await asyncio.wait([self._task])
            return self._exam or Exam(problem="The examiner was stopped.", has_finished=False)

        return wait_for_exam

    async def leave(self, log: Log) -> None:
        """Write no more to a run's log. If that run pays for the examiner, stop the examiner first."""
        if self._task and self._logs[:1] == [log]:
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await shielded(asyncio.wait([self._task]))
        if log in self._logs:
            self._logs.remove(log)

    async def _examine(self, host: ExamHost) -> None:
        try:
            self._exam = await write_exam(host)
        except Exception as error:
            # Whatever goes wrong with the examiner, the agents' work still gets its verdict.
            self._exam = _unfinished(str(to_user_error(error)))
        for log in self._logs:
            with suppress(OSError):  # the run meets a full disk by itself
                _log_exam(log, self._exam)


async def write_exam(host: ExamHost) -> Exam:
    """Run the examiner until it stops, and return what came of it."""
    settings = examiner_settings(host.settings, load_prompt("examiner"), MAX_MINUTES)
    minutes = settings.max_minutes or MAX_MINUTES
    directory = host.directory.store.new_run()
    coordinator = _ExaminerCoordinator()
    request = RunRequest(host.objective, store=directory.store)
    runner = Runner(_ExaminerStart(directory, settings, host), request, _ExaminerObserver(host), coordinator)
    try:
        with lock_scratch(directory):
            # The run's own limit stops only calls of the model, and not a command or a test that hangs.
            async with asyncio.timeout(60 * minutes) as deadline:
                ending = (await runner.execute()).ending
    except TimeoutError:
        return _unfinished("It ran out of time before it could start.")
    finally:
        if not directory.first_event():
            remove_folder(directory.folder)

    if ending.stop_reason is StopReason.FINISHED and coordinator.exam:
        return replace(coordinator.exam, run_id=directory.id)
    if deadline.expired():
        return _unfinished(f"It reached its limit of {minutes:g} min.", directory.id)
    if ending.stop_reason is StopReason.INTERRUPTED:
        raise asyncio.CancelledError
    return _unfinished(ending.error or ending.stop_reason, directory.id)


def describe_exam(exam: Exam) -> str:
    """Say in a sentence or two what an examiner's work came to."""
    if exam.problem:
        return exam.problem
    guards = [test for test in exam.tests if test.is_guard]
    text = f"The examiner wrote {pluralize(len(exam.tests) - len(guards), 'test')} of what must change"
    return f"{text}, and {len(guards):,} of what must not."


def _unfinished(cause: str, run_id: str = "") -> Exam:
    cause = truncate_end(replace_surrogates(cause).removeprefix("The run "), _MAX_ERROR_LENGTH)
    return Exam(run_id, problem=f"The examiner did not finish: {cause}", has_finished=False)


def _log_exam(log: Log, exam: Exam) -> None:
    if events.stored_exam(log.events) != exam:
        log.append(events.Examined(exam, describe_exam(exam)))


@dataclass
class _ExaminerStart:
    """The `StartingPoint` of the examiner's run: the files without the patch, and no history."""

    directory: RunDirectory
    settings: Settings
    host: ExamHost
    earlier_events: Sequence[events.Event] = ()

    def copy_repository(self) -> RepositoryCopy:
        of_host = self.host.copy
        return RepositoryCopy(
            of_host.repository,
            of_host.folder,
            SnapshotStore(self.directory.trees),
            self.directory.scratch,
            self.settings.hide,
            only_base_of=of_host,
        )

    def opening_events(self, copy: RepositoryCopy, settings: Settings) -> list[events.Event]:
        started = events.RunStarted(
            self.directory.id,
            self.host.objective,
            str(copy.repository),
            copy.folder,
            copy.origin,
            settings,
            kind="examiner",
            compared=self.host.directory.id,
        )
        return [started, events.Snapshot(0, copy.base), *self.host.attachments]


@dataclass
class _ExaminerObserver(Observer):
    """Counts what the examiner spends in the log of the run that it serves, and holds it to that run's budget."""

    host: ExamHost

    def event(self, event: events.Event) -> None:
        log = self.host.log
        if isinstance(event, events.RunStarted):
            log.append(events.Notice(f"The examiner is writing acceptance tests, in run {event.run_id}."))
        elif isinstance(event, events.ModelReplied):
            log.append(events.ExaminerSpent(event.reply.usage, event.cost_usd))
        elif isinstance(event, events.CallFailed | events.Compacted) and event.usage.tokens:
            log.append(events.ExaminerSpent(event.usage, event.cost_usd))

    async def before_model_call(self) -> None:
        if self.host.check_budget:
            await self.host.check_budget()


class _ExaminerCoordinator(RunCoordinator):
    """Ends the examiner's run with an exam in place of a verdict."""

    stores_failed_start = False

    def __init__(self) -> None:
        super().__init__()
        self._gate: _ExaminerGate | None = None

    @property
    def exam(self) -> Exam | None:
        return self._gate.exam if self._gate else None

    async def open_stop_gate(self, run: ActiveRun, agents: Sequence[Agent]) -> StopCheck:
        self._gate = _ExaminerGate(run)
        return self._gate

    async def reach_verdict(self, run: ActiveRun, tree: str) -> VerdictResult:
        summary = describe_exam(self.exam) if self.exam else "The examiner did not finish."
        return VerdictResult(Verdict.UNVERIFIED, f"An examiner's run has no verdict of its own. {summary}")


@dataclass
class _ExaminerGate:
    """Tries the examiner's tests when it asks to stop, and sends it back once if some cannot be used."""

    run: ActiveRun
    exam: Exam | None = None
    _has_sent_back: bool = field(default=False, init=False)

    async def accepts(self, final_message: str) -> bool:
        run = self.run
        if gives_up(final_message) and "TOO VAGUE" not in final_message:
            self.exam = Exam(problem=f"The examiner gave up: {truncate_end(final_message, _MAX_ERROR_LENGTH)}")
            return True
        builder = ExamBuilder(run.verifier, run.record.started.objective, await run.recorder.snapshot())
        exam = await builder.build(final_message)
        is_too_vague = "TOO VAGUE" in final_message and not exam.files
        if self._has_sent_back or is_too_vague or not (exam.problem or exam.discarded):
            self.exam = exam
            return True

        self._has_sent_back = True
        discarded = list(exam.discarded.items())[:_MAX_DISCARDED_IN_FEEDBACK]
        lines = [exam.problem or "Some of your work cannot be used.", *(f"{name}: {why}" for name, why in discarded)]
        lines.append("Fix what you can, and undo any change to an existing file. Then give your summary again.")
        agent = run.record.settings.agents[0].name
        await run.log.append_synced(events.Feedback(agent, replace_surrogates("\n".join(lines))))
        return False
