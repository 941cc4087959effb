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
from autodev.core.errors import SandboxError, explained
from autodev.core.events import Event, Notice, Replied, Resumed, RunFinished, RunStarted, Snapshot, UserSaid
from autodev.core.log import Log
from autodev.core.outcome import NOT_CHECKED, StopReason
from autodev.core.settings import Settings
from autodev.core.spending import Spending
from autodev.core.text import well_formed
from autodev.core.threads import in_thread, to_the_end
from autodev.models.catalog import Price
from autodev.runs import scratch
from autodev.runs.callers import OpenModel, open_models
from autodev.runs.changes import consequences
from autodev.runs.layers import layered_settings, resumed_settings, storable, with_model
from autodev.runs.location import locate
from autodev.runs.log_file import log_writer, read_log
from autodev.runs.observer import Observer
from autodev.runs.options import Options, read_attachments, require_room_for
from autodev.runs.outside_tools import OutsideTools
from autodev.runs.preparation import Preparation
from autodev.runs.record import Record
from autodev.runs.store import Store, StoredRun
from autodev.runs.variables import masking
from autodev.runs.work import Work
from autodev.verify.dependencies import Dependencies
from autodev.verify.verifier import Verifier
from autodev.workspace.removal import remove_folder
from autodev.workspace.trees import Trees
from autodev.workspace.workspace import Workspace

T = TypeVar("T")


class Seat(Protocol):
    """A run's place among several attempts."""

    spending: Spending
    start: asyncio.Barrier  # none calls its model until all can

    async def hand_in(self, record: Record, verifier: Verifier, ending: RunFinished) -> Sequence[Event]:
        """Returns the run's last events, once all have been ranked."""


async def run(directory: Path, options: Options, observer: Observer, seat: Seat | None = None) -> Record:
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
        with scratch.claim(stored):
            repository, folder, options = await locate(directory, options, stored.scratch, observer.progress)
            settings = with_model(layered_settings(repository, options, note), note)
            copy = partial(Workspace, repository, folder, Trees(stored.trees), stored.scratch, settings.hide)
            return await _drive(stored, [], settings, copy, open_with, options, observer, seat)
    finally:
        if not stored.first_event():
            remove_folder(stored.folder)


async def resume(stored: StoredRun, options: Options, observer: Observer) -> Record:
    said = [UserSaid(options.message)] * bool(options.message) + [*options.said, *read_attachments(options.attachments)]
    with scratch.claim(stored):
        record = Record(stored, read_log(stored.log))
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
        unanswered = takewhile(lambda event: not isinstance(event, Replied), reversed(record.events))
        waiting = {(event.text, event.images) for event in unanswered if isinstance(event, UserSaid)}
        said = [message for message in said if (message.text, message.images) not in waiting]
        require_room_for(said, record.events)

        def open_with(workspace: Workspace, settings: Settings) -> list[Event]:
            stored.mark_resumed()
            changes = consequences(before, settings)
            return [Resumed(stored.id, settings), *missing_results(record.events), *changes, *said]

        observer.earlier(record.events)
        copy = partial(
            Workspace,
            record.repository,
            record.started.folder,
            Trees(stored.trees),
            stored.scratch,
            settings.hide,
            resumed=(record.started.origin, record.tree),
        )
        return await _drive(stored, record.events, settings, copy, open_with, options, observer)


async def _drive(
    stored: StoredRun,
    earlier: Sequence[Event],
    settings: Settings,
    copy: Callable[[], Workspace],
    open_with: Callable[[Workspace, Settings], list[Event]],
    options: Options,
    observer: Observer,
    seat: Seat | None = None,
) -> Record:
    tools = OutsideTools(settings, options)
    preparation = Preparation(settings, stored.scratch, observer.progress)

    def begin(workspace: Workspace, settings: Settings) -> Log:
        log = Log(stack.enter_context(log_writer(stored.log)), masking(settings), earlier)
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
        copying = _alongside(stack, in_thread(copy))
        try:
            backend = await preparation.backend()
            settings, equipping = replace(settings, sandbox=backend.name), _alongside(stack, equip())
            models = await open_models(stack, settings, stored.id, observer.progress, options.sample)
            dependencies, workspace = await equipping, await copying
        except SandboxError as error:
            if seat:
                raise SandboxError(masking(settings)(str(error))) from None
            # Stored all the same, so that `resume` can take it up once the cause is mended.
            log = begin(await copying, settings)
            log.append(RunFinished(error.reason, NOT_CHECKED, well_formed(str(error))))
            return Record(stored, log.events)
        stack.push_async_callback(in_thread, dependencies.discard)

        if seat:
            await seat.start.wait()
        log = begin(workspace, settings)
        if any(isinstance(event, UserSaid) and event.images for event in log.events[len(earlier) :]):
            own = (models[agent.name] for agent in settings.agents)
            for name in {model.name for model in own if not model.profile.sees_images}:
                log.append(Notice(f"{name} is not known to see images, so it gets none. --vision says that it does."))
        record = Record(stored, log.events)
        spending = seat.spending if seat else Spending()
        check_disk = partial(scratch.check_disk, stored)
        limits = Limits(settings, _earlier_price(record, models), log, check_disk, spending, observer.clearance)
        callers = {user: model.caller(user, limits, log, observer.text) for user, model in models.items()}
        work = Work(record, log, workspace, dependencies, callers, tools, observer.ask, options.steering)
        ending = await work.carry_out()
        try:
            for event in await seat.hand_in(record, work.verifier, ending) if seat else [ending]:
                log.append(event)
        except OSError as error:
            # The stored run will look as if it was killed, and resumes as such.
            log.events.append(RunFinished(StopReason.SYSTEM_ERROR, NOT_CHECKED, str(explained(error))))
    return record


def _alongside(stack: AsyncExitStack, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """It ends with `stack` at the latest."""

    async def stop() -> None:
        task.cancel()
        await to_the_end(asyncio.gather(task, return_exceptions=True))

    task = asyncio.create_task(work)
    stack.push_async_callback(stop)
    return task


def _earlier_price(record: Record, models: Mapping[str, OpenModel]) -> Price | None:
    """Tokens whose price was unknown are not free, once a resume gives the price of the very model that used them."""
    used = {settings.model_of(agent).model for settings in record.all_settings for agent in settings.agents}
    return next(iter(models.values())).profile.price if len(used) == 1 else None
