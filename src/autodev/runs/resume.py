"""Resuming a stored run: completing what it was in the middle of, and handing it to the `Runner`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autodev.conversation.scheduler import Scheduler
from autodev.core import events
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import UsageError
from autodev.core.escaping import one_line
from autodev.core.log import Log
from autodev.core.results import StopReason
from autodev.core.settings import Settings
from autodev.core.text import join_limited
from autodev.runs.environment import choose_sandbox
from autodev.runs.examiner import Examination
from autodev.runs.judge import Judge
from autodev.runs.rebase import NOTHING_TO_REBASE_ONTO, prepare_rebase, with_conflict_notes
from autodev.runs.request import Observer, RunRequest, check_image_count, read_attachments
from autodev.runs.runner import Runner
from autodev.runs.settings import rejudged_settings, resumed_settings, secret_mask
from autodev.store.apply import changed_since_verdict, obstacle_to_rebase
from autodev.store.log_file import log_writer
from autodev.store.record import RunRecord
from autodev.store.scratch import lock_scratch
from autodev.store.store import RunDirectory
from autodev.workspace.repository_copy import RepositoryCopy

_CUT_OFF = (
    "This command was cut off when the run stopped. It may have done all, part or none of its work. "
    "Look at its effects before you run it again."
)
_NOT_STARTED = "The run was cut off before this command started, so it did not run. Give it again if you still need it."
_WORK_LOST = "Your last changes were lost when the run stopped. Look at the files, and make again what is missing."


async def resume(directory: RunDirectory, request: RunRequest, observer: Observer) -> RunRecord:
    """Go on with a stored run. This raises only if the run cannot begin."""
    messages = [*request.extra_messages, *read_attachments(request.attachments)]
    if request.message:
        messages.insert(0, events.UserMessageAdded(request.message))
    with lock_scratch(directory):
        record = RunRecord.load(directory)
        record.refuse_if_verification("resumed")
        settings = rejudged_settings(record.settings, request)
        rebased = None
        if request.rebase:
            rebased = await _prepare_rebase(record, settings, observer)
        elif not request.controls.is_conversation:  # a conversation says this after each turn
            await _mention_later_edits(record, observer)
        last = record.events[-1]
        has_finished = isinstance(last, events.RunFinished) and last.stop_reason is StopReason.FINISHED
        has_new_checks = settings.checks != record.settings.checks or request.overrides.get("checks")
        needs_agents = bool(messages or has_new_checks) or await run_in_thread(_has_conflicts, record, rebased)
        if has_finished and not needs_agents:
            return await _resume_without_agents(ResumedRun(record, settings, (), rebased), observer, request)

        settings = resumed_settings(record.settings, request)
        require_whole_conversation(record)
        messages = _not_yet_logged(messages, record.events)
        check_image_count([*record.events, *messages])
        observer.earlier(record.events)
        exam = events.stored_exam(record.events)
        examination = Examination(exam if exam and exam.has_finished else None)
        start = ResumedRun(record, settings, messages, rebased)
        return await Runner(start, request, observer, exams=examination).execute()


async def _prepare_rebase(record: RunRecord, settings: Settings, observer: Observer) -> events.Rebased | None:
    observer.progress("Merging the patch with your files")
    rebased = await run_in_thread(prepare_rebase, record, settings.hide)
    if not rebased:
        observer.event(events.Notice(NOTHING_TO_REBASE_ONTO))
    return rebased


async def _mention_later_edits(record: RunRecord, observer: Observer) -> None:
    """Name the user's later changes, since a new verdict could be taken to cover them."""
    if record.settings.goal == "review":
        return
    if changed := await run_in_thread(changed_since_verdict, record):
        text = f"This run and its verdict do not cover your later changes to {one_line(join_limited(changed))}."
        if not obstacle_to_rebase(record):
            text += f" To bring them in: autodev resume {record.id} --rebase"
        observer.event(events.Notice(text))


def _has_conflicts(record: RunRecord, rebased: events.Rebased | None) -> bool:
    """Whether the agents have conflicts to settle: those of this rebase, or markers that an earlier one left."""
    return bool(rebased and rebased.conflicts) or bool(record.files_with_markers(record.tree))


async def _resume_without_agents(start: "ResumedRun", observer: Observer, request: RunRequest) -> RunRecord:
    """Resume a finished run for which the agents have nothing new to do. Its patch, if it has one, is judged again."""
    record = start.record
    expects_other_changes = start.settings.expect_change != record.settings.expect_change
    if expects_other_changes and record.settings.goal == "review":
        raise UsageError(
            f"{record.id} is a review, and `resume` does not judge its branch again. "
            "Give --expect-change to `autodev review` or `autodev verify` instead."
        )
    names_acceptance = "acceptance" in request.overrides or "acceptance_model" in request.overrides
    if not (expects_other_changes or names_acceptance or request.rebase):
        observer.event(events.Notice("This run has finished. To go on with it, give a follow-up message."))
    if record.tree_range or start.rebased:
        record = await _judge_again(start, observer, request)
    record.directory.mark_resumed()
    return record


async def _judge_again(start: "ResumedRun", observer: Observer, request: RunRequest) -> RunRecord:
    """Run the checks on a finished run's patch, with no agent, and store the new verdict.

    The stored verdict would not do, as the user may since have installed what the checks lacked. The log is written
    only at the end, so that a run whose checks are interrupted stays finished, and on the base that it had.
    """
    record = start.record
    settings = start.settings
    directory = record.directory
    mask = secret_mask(settings)
    new_events = Log(observer.event, mask)

    def notice(text: str) -> None:
        new_events.append(events.Notice(text))

    observer.progress("Copying the repository")
    backend = await choose_sandbox(settings, directory.scratch, notice)
    copy = await run_in_thread(start.copy_repository)
    resumed = events.Resumed(directory.id, settings)
    observer.event(resumed)
    if start.rebased:
        new_events.append(replace(start.rebased, time=time.time()))
    exam = events.stored_exam(record.events)
    if exam and not exam.has_finished and request.overrides.get("acceptance"):
        exam = None  # the user asks for another try
    judge = Judge(
        directory=directory,
        settings=settings,
        backend=backend,
        log=new_events,
        progress=observer.progress,
        notice=notice,
        confirm=observer.confirm,
        objective=record.started.objective,
        is_conversation=request.controls.is_conversation,
        stored_exam=exam,
        earlier_events=record.events,
    )
    try:
        judged = start.after_rebase
        verification = await judge.verify(copy, judged.tree)
        judgement = await run_in_thread(with_conflict_notes, judged, judged.tree, verification.judgement)
    except BaseException:
        # The run stays as it was, apart from what an examiner has cost.
        if spent := [event for event in new_events.events if isinstance(event, events.ExaminerSpent)]:
            with log_writer(directory.log) as write:
                write(events.Resumed(directory.id, record.settings))
                for call in spent:
                    write(call)
                write(replace(record.ending, time=time.time()))
        raise

    with log_writer(directory.log) as write:
        log = Log(write, mask, record.events, disk=directory)
        for event in (resumed, *new_events.events):
            if not (isinstance(event, events.Examined) and event.exam == exam):
                log.append(event)
        log.follow(observer.event, from_start=False)
        ending = events.RunFinished(StopReason.FINISHED, judgement, report=record.ending.report)
        await log.append_synced(ending)
    return RunRecord(directory, log.events)


@dataclass
class ResumedRun:
    """The `StartingPoint` of a resumed run: its log, and the files of its last snapshot."""

    record: RunRecord
    settings: Settings
    messages: Sequence[events.UserMessageAdded]
    rebased: events.Rebased | None = None  # a rebase that is prepared, and not yet in the log

    def __post_init__(self) -> None:
        self.directory = self.record.directory
        self.earlier_events = self.record.events
        self._repository = self.record.repository  # this raises if the repository is gone

    @property
    def after_rebase(self) -> RunRecord:
        """The run as it will be once the rebase, if there is one, is in its log."""
        if not self.rebased:
            return self.record
        return RunRecord(self.directory, [*self.record.events, self.rebased])

    def copy_repository(self) -> RepositoryCopy:
        record = self.after_rebase
        copy = RepositoryCopy(
            self._repository,
            record.started.folder,
            record.trees,
            self.directory.scratch,
            self.settings.hide,
            resumed=(record.origin, record.tree),
        )
        # A rebase that was cut short, or a rewind to before one, leaves the git directory at another base.
        copy.trees.set_base(record.base)
        return copy

    def opening_events(self, copy: RepositoryCopy, settings: Settings) -> list[events.Event]:
        self.directory.mark_resumed()
        rebased = [replace(self.rebased, time=time.time())] if self.rebased else []
        return [
            events.Resumed(self.directory.id, settings),
            *missing_results(self.record.events),
            *_refusal_to_stop(self.record, settings),
            *settings_change_events(self.record.settings, settings),
            *rebased,
            *self.messages,
        ]


def require_whole_conversation(record: RunRecord, up_to_step: int | None = None) -> None:
    """Raise an error if the log has lost a reply or a result. No provider takes a history with such a gap."""
    step = _first_incomplete_step(record.events)
    if step is None or (up_to_step is not None and up_to_step < step):
        return
    raise UsageError(
        f"{record.directory.log} has lost part of step {step}, so the conversation cannot go on from there. "
        f"`autodev diff {record.id}` still gives the patch, and `autodev rewind {record.id} --to {step - 1}` "
        "goes back to before that step."
    )


def _first_incomplete_step(log: Sequence[events.Event]) -> int | None:
    """Return the first step that lacks its reply or a result. The last step's results may be still to come."""
    step = 0
    results_due = 0
    for event in log:
        if isinstance(event, events.ModelReplied):
            if results_due:
                return step
            step += 1
            results_due = event.commands
            if event.step != step:
                return step
        elif isinstance(event, events.CommandStarted | events.CommandFinished | events.Snapshot) and event.step > step:
            return step + 1
        elif isinstance(event, events.CommandFinished):
            results_due -= 1
    return None


def _refusal_to_stop(record: RunRecord, settings: Settings) -> list[events.Feedback]:
    """Send the team back to work if it has asked to stop, and the files have since lost its last changes."""
    if not record.has_unsaved_work:
        return []
    scheduler = Scheduler(settings.agents, settings.scheduler)
    for event in record.events:
        scheduler.read(event)
    if scheduler.final_message is None:
        return []
    return [events.Feedback(record.replies[-1].agent, _WORK_LOST)]


def missing_results(log: Sequence[events.Event]) -> list[events.CommandFinished]:
    """Return a result for each command of the last reply that has none.

    No command is run again, as the shell that it was meant for is gone.
    """
    reply, later = _last_reply(log)
    if not reply:
        return []
    calls = [event for event in later if isinstance(event, events.CommandStarted | events.CommandFinished)]
    finished = sum(1 for event in calls if isinstance(event, events.CommandFinished))
    was_running = bool(calls) and isinstance(calls[-1], events.CommandStarted)
    results = []
    for index in range(finished, reply.commands):
        call_id = reply.reply.calls[index].id if reply.reply.calls else None
        text = _CUT_OFF if was_running and index == finished else _NOT_STARTED
        results.append(events.CommandFinished(reply.step, reply.agent, call_id, text, failed=True))
    return results


def settings_change_events(before: Settings, now: Settings) -> list[events.Event]:
    """Return the events that follow when a run goes on under other settings."""
    changes: list[events.Event] = []
    old_models = {agent.name: before.model_of(agent).model for agent in before.agents}
    for agent in now.agents:
        if old_models.get(agent.name, before.model) != now.model_of(agent).model:
            changes.append(events.ReasoningDropped(agent.name))  # one model cannot read another's
    if dropped := [f"`{check}`" for check in before.checks if check not in now.checks]:
        changes.append(events.Notice(f"No longer checked, as new checks replace the old: {join_limited(dropped)}."))
    return changes


def _not_yet_logged(
    messages: Sequence[events.UserMessageAdded], log: Sequence[events.Event]
) -> list[events.UserMessageAdded]:
    """Leave out a message that the user sends again, as after it first met a budget that was spent."""
    _, later = _last_reply(log)
    unanswered = {(event.text, event.images) for event in later if isinstance(event, events.UserMessageAdded)}
    return [message for message in messages if (message.text, message.images) not in unanswered]


def _last_reply(log: Sequence[events.Event]) -> tuple[events.ModelReplied | None, Sequence[events.Event]]:
    """Return the last reply and the events after it. If there is no reply, that is all of them."""
    for index in reversed(range(len(log))):
        event = log[index]
        if isinstance(event, events.ModelReplied):
            return event, log[index + 1 :]
    return None, log
