"""Starting a run, and resuming one. Both raise only if they cannot begin: later errors end up in the record."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol, TypeVar

from autodev.conversation.limits import Limits
from autodev.conversation.loose_ends import missing_results
from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.errors import SandboxError, to_user_error
from autodev.core.events import (
    Event,
    ModelReplied,
    Notice,
    Resumed,
    RunFinished,
    RunStarted,
    Snapshot,
    UserMessageAdded,
)
from autodev.core.log import Log
from autodev.core.results import NOT_CHECKED, StopReason
from autodev.core.settings import Settings
from autodev.core.system import remove_folder
from autodev.core.text import replace_surrogates
from autodev.core.usage import UsageTracker
from autodev.models.catalog import PriceFunction
from autodev.runs.agents import ModelHandle, open_models
from autodev.runs.environment import Preparation
from autodev.runs.host import ExternalTools
from autodev.runs.location import locate
from autodev.runs.request import Observer, RunRequest, read_attachments, require_room_for
from autodev.runs.resume import settings_change_events
from autodev.runs.runner import Runner
from autodev.runs.settings import layered_settings, resumed_settings, secret_mask, storable, with_model
from autodev.store import scratch
from autodev.store.log_file import log_writer, read_log
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory, Store
from autodev.verification.dependencies import Dependencies
from autodev.verification.verifier import Verifier
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.workspace import Workspace

T = TypeVar("T")


class FinishHook(Protocol):
    """A run's place among several attempts."""

    spending: UsageTracker
    start: asyncio.Barrier  # none calls its model until all can

    async def hand_in(self, record: RunRecord, verifier: Verifier, ending: RunFinished) -> Sequence[Event]:
        """Returns the run's last events, once all have been ranked."""


async def run(directory: Path, options: RunRequest, observer: Observer, seat: FinishHook | None = None) -> RunRecord:
    opening = list[Event]([*options.said, *read_attachments(options.attachments)])

    def note(text: str) -> None:
        opening.append(Notice(text))

    def open_with(workspace: Workspace, settings: Settings) -> list[Event]:
        started = RunStarted(stored.id, options.message, str(repository), folder, workspace.origin, settings)
        return [started, Snapshot(0, workspace.base), *opening]

    stored = Store().new_run()
    try:
        if options.on_start:
            options.on_start(stored)
        with scratch.lock_scratch(stored):
            repository, folder, options = await locate(directory, options, stored.scratch, observer.progress)
            settings = with_model(layered_settings(repository, options, note), note)
            copy = partial(Workspace, repository, folder, SnapshotStore(stored.trees), stored.scratch, settings.hide)
            return await _drive(stored, [], settings, copy, open_with, options, observer, seat)
    finally:
        if not stored.first_event():
            remove_folder(stored.folder)


async def resume(stored: RunDirectory, options: RunRequest, observer: Observer) -> RunRecord:
    said = [UserMessageAdded(options.message)] * bool(options.message) + [
        *options.said,
        *read_attachments(options.attachments),
    ]
    with scratch.lock_scratch(stored):
        record = RunRecord(stored, read_log(stored.log))
        last, before = record.events[-1], record.settings
        settings = resumed_settings(before, options)
        if (
            isinstance(last, RunFinished)
            and last.stop_reason is StopReason.FINISHED
            and not (said or settings.checks != before.checks or options.given.get("checks"))
        ):
            observer.event(Notice("This run has finished. To go on with it, give a follow-up message."))
            stored.mark_resumed()
            return record
        # A follow-up that met a spent budget is in the log already.
        unanswered = takewhile(lambda event: not isinstance(event, ModelReplied), reversed(record.events))
        waiting = {(event.text, event.images) for event in unanswered if isinstance(event, UserMessageAdded)}
        said = [message for message in said if (message.text, message.images) not in waiting]
        require_room_for(said, record.events)

        def open_with(workspace: Workspace, settings: Settings) -> list[Event]:
            stored.mark_resumed()
            changes = settings_change_events(before, settings)
            return [Resumed(stored.id, settings), *missing_results(record.events), *changes, *said]

        observer.earlier(record.events)
        copy = partial(
            Workspace,
            record.repository,
            record.started.folder,
            SnapshotStore(stored.trees),
            stored.scratch,
            settings.hide,
            resumed=(record.started.origin, record.tree),
        )
        return await _drive(stored, record.events, settings, copy, open_with, options, observer)


async def _drive(
    stored: RunDirectory,
    earlier: Sequence[Event],
    settings: Settings,
    copy: Callable[[], Workspace],
    open_with: Callable[[Workspace, Settings], list[Event]],
    options: RunRequest,
    observer: Observer,
    seat: FinishHook | None = None,
) -> RunRecord:
    tools = ExternalTools(settings, options)
    preparation = Preparation(settings, stored.scratch, observer.progress)

    def begin(workspace: Workspace, settings: Settings) -> Log:
        log = Log(stack.enter_context(log_writer(stored.log)), secret_mask(settings), earlier)
        log.follow(observer.event, from_start=False)
        for event in (*open_with(workspace, storable(settings)), *map(Notice, tools.notes)):
            log.append(event)
        preparation.notes.deliver_to(lambda text: log.append(Notice(text)))
        return log

    async def equip() -> Dependencies:
        workspace = await copying
        return await preparation.equip(await preparation.site(backend, workspace), workspace)

    async with AsyncExitStack() as stack:
        # The repository is copied and set up while the model's SDK or weights load.
        observer.progress("Copying the repository")
        copying = _alongside(stack, run_in_thread(copy))
        try:
            backend = await preparation.backend()
            settings, equipping = replace(settings, sandbox=backend.name), _alongside(stack, equip())
            models = await open_models(stack, settings, stored.id, observer.progress, options.sample)
            dependencies, workspace = await equipping, await copying
        except SandboxError as error:
            if seat:
                raise SandboxError(secret_mask(settings)(str(error))) from None
            # Stored all the same, so that `resume` can take it up once the cause is mended.
            log = begin(await copying, settings)
            log.append(RunFinished(error.reason, NOT_CHECKED, replace_surrogates(str(error))))
            return RunRecord(stored, log.events)
        stack.push_async_callback(run_in_thread, dependencies.discard)

        if seat:
            await seat.start.wait()
        log = begin(workspace, settings)
        if any(isinstance(event, UserMessageAdded) and event.images for event in log.events[len(earlier) :]):
            own = (models[agent.name] for agent in settings.agents)
            for name in {model.name for model in own if not model.profile.sees_images}:
                log.append(Notice(f"{name} is not known to see images, so it gets none. --vision says that it does."))
        record = RunRecord(stored, log.events)
        spending = seat.spending if seat else UsageTracker()
        check_disk = partial(scratch.check_disk, stored)
        limits = Limits(settings, _earlier_price(record, models), log, check_disk, spending, observer.before_model_call)
        callers = {user: model.caller(user, limits, log, observer.text) for user, model in models.items()}
        work = Runner(record, log, workspace, dependencies, callers, tools, observer.ask, options.steering)
        ending = await work.carry_out()
        try:
            for event in await seat.hand_in(record, work.verifier, ending) if seat else [ending]:
                log.append(event)
        except OSError as error:
            # The stored run will look as if it was killed, and resumes as such.
            log.events.append(RunFinished(StopReason.SYSTEM_ERROR, NOT_CHECKED, str(to_user_error(error))))
    return record


def _alongside(stack: AsyncExitStack, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """It ends with `stack` at the latest."""

    async def stop() -> None:
        task.cancel()
        await shielded(asyncio.gather(task, return_exceptions=True))

    task = asyncio.create_task(work)
    stack.push_async_callback(stop)
    return task


def _earlier_price(record: RunRecord, models: Mapping[str, ModelHandle]) -> PriceFunction | None:
    """Tokens whose price was unknown are not free, once a resume gives the price of the very model that used them."""
    used = {settings.model_of(agent).model for settings in record.all_settings for agent in settings.agents}
    return next(iter(models.values())).profile.price if len(used) == 1 else None
