"""Starting a run, and resuming one. Both raise only if they cannot begin: later errors end up in the record."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from autodev.config.rules import load_preset
from autodev.conversation.caller import Caller
from autodev.conversation.limits import Limits, require_price
from autodev.conversation.loose_ends import missing_results
from autodev.core.errors import UsageError, explained
from autodev.core.events import Event, Notice, ReasoningDropped, Resumed, RunFinished, RunStarted, Snapshot, UserSaid
from autodev.core.log import Log
from autodev.core.outcome import NOT_CHECKED, StopReason
from autodev.core.settings import Settings
from autodev.core.threads import in_thread
from autodev.models.catalog import Profile, describe
from autodev.models.keys import KeyHider, without_credentials
from autodev.models.protocol import Model, ModelSettings
from autodev.models.providers import default_model, import_opener
from autodev.models.retry import RetryPolicy
from autodev.runs import scratch
from autodev.runs.log_file import log_writer, read_log
from autodev.runs.options import Options, read_attachments, with_given
from autodev.runs.record import Record
from autodev.runs.store import Store, StoredRun
from autodev.runs.work import Work
from autodev.sandbox.backends import choose_backend
from autodev.sandbox.protocol import Backend
from autodev.workspace.removal import remove_folder
from autodev.workspace.repository import find_repository
from autodev.workspace.trees import Trees
from autodev.workspace.workspace import Workspace


class Observer(Protocol):
    def earlier(self, log: Sequence[Event]) -> None:
        """What a resumed run has behind it."""

    def event(self, event: Event) -> None: ...

    def text(self, fragment: str) -> None:
        """Part of a reply that is still arriving."""

    def progress(self, text: str) -> None:
        """What is being prepared before the first request."""


async def run(directory: Path, options: Options, observer: Observer) -> Record:
    store = Store()
    repository = _usable_repository(directory, store)
    folder = str(directory.resolve().relative_to(repository))
    given, opening = dict(options.given), list[Event](read_attachments(options.attachments))
    if not given.get("model"):
        given["model"], variable = default_model()
        opening.append(Notice(f"Using {given['model']}, as {variable} is set. --model chooses another."))
    settings = with_given(Settings(), given)

    def open_with(workspace: Workspace, settings: Settings) -> list[Event]:
        started = RunStarted(stored.id, options.message, str(repository), folder, workspace.origin, settings)
        return [started, Snapshot(0, workspace.base), *opening]

    stored = store.new_run()
    try:
        with scratch.claim(stored):
            copy = partial(Workspace, repository, folder, trees=Trees(stored.trees), scratch=stored.scratch)
            return await _drive(stored, [], settings, copy, open_with, observer)
    finally:
        if not stored.first_event():
            remove_folder(stored.folder)


async def resume(stored: StoredRun, options: Options, observer: Observer) -> Record:
    said = [UserSaid(options.message)] * bool(options.message) + read_attachments(options.attachments)
    with scratch.claim(stored):
        record = Record(stored, read_log(stored.log))
        last, before = record.events[-1], record.settings
        if (
            isinstance(last, RunFinished)
            and last.stop_reason is StopReason.FINISHED
            and not (said or options.given.get("checks"))
        ):
            observer.event(Notice("This run has finished. To go on with it, give a follow-up message."))
            stored.mark_resumed()
            return record
        settings = with_given(before, options.given)

        def open_with(workspace: Workspace, settings: Settings) -> list[Event]:
            stored.mark_resumed()
            # One model cannot read another's reasoning.
            dropped = [ReasoningDropped(reply.agent) for reply in record.replies[-1:] if settings.model != before.model]
            return [Resumed(stored.id, settings), *missing_results(record.events), *dropped, *said]

        observer.earlier(record.events)
        copy = partial(
            Workspace,
            record.repository,
            record.started.folder,
            trees=Trees(stored.trees),
            scratch=stored.scratch,
            resumed=(record.started.origin, record.tree),
        )
        return await _drive(stored, record.events, settings, copy, open_with, observer)


def _usable_repository(directory: Path, store: Store) -> Path:
    repository = find_repository(directory)
    if Path.home().resolve().is_relative_to(repository):
        raise UsageError(
            f"The repository at {repository} holds your whole home folder, which an agent should not see. "
            "Run `git init` in the project's own folder."
        )
    if store.home.is_relative_to(repository):
        raise UsageError(f"Runs would be stored inside the repository, in {store.home}. Set AUTODEV_HOME elsewhere.")
    return repository


async def _drive(
    stored: StoredRun,
    earlier: Sequence[Event],
    settings: Settings,
    copy: Callable[[Backend], Workspace],
    open_with: Callable[[Workspace, Settings], list[Event]],
    observer: Observer,
) -> Record:
    (rules,) = load_preset(settings.preset or "").agents
    policy = RetryPolicy.from_environment()
    backend = choose_backend(settings.sandbox, stored.scratch)
    async with AsyncExitStack() as stack:
        # The repository is copied while the model's SDK or weights load.
        observer.progress("Copying the repository")
        copying = asyncio.ensure_future(in_thread(copy, backend))
        try:
            model, profile = await _open_model(stack, settings, policy, stored.id, observer)
            workspace = await copying
        finally:
            await asyncio.gather(copying, return_exceptions=True)

        log = _open_log(stack, stored, earlier)
        log.follow(observer.event, from_start=False)
        address = settings.base_url and without_credentials(settings.base_url)
        for event in open_with(workspace, replace(settings, sandbox=backend.name, base_url=address)):
            log.append(event)
            if isinstance(event, UserSaid) and event.images and not profile.sees_images:
                log.append(
                    Notice(f"{settings.model} is not known to see images, so it gets none. --vision says that it does.")
                )
        limits = Limits(settings, profile, log, partial(scratch.check_disk, stored))
        caller = Caller(rules.name, model, profile, policy, limits, log, observer.text)
        record = Record(stored, log.events)
        ending = await Work(record, log, workspace, caller, rules).carry_out()
        try:
            log.append(ending)
        except OSError as error:
            # The stored run will look as if it was killed, and resumes as such.
            log.events.append(RunFinished(StopReason.SYSTEM_ERROR, NOT_CHECKED, str(explained(error))))
    return record


async def _open_model(
    stack: AsyncExitStack, settings: Settings, policy: RetryPolicy, run_id: str, observer: Observer
) -> tuple[Model, Profile]:
    require_price(settings, profile := await in_thread(describe, settings))
    opener = await in_thread(import_opener, settings.model)
    name = settings.model.partition(":")[2]
    chosen = ModelSettings(
        name, settings.base_url, settings.effort, profile.context_tokens, policy.idle_seconds, run_id, observer.progress
    )
    return await stack.enter_async_context(opener(chosen)), profile


def _open_log(stack: AsyncExitStack, stored: StoredRun, earlier: Sequence[Event]) -> Log:
    write, hide_keys = stack.enter_context(log_writer(stored.log)), KeyHider()

    def store(event: Event) -> Event:
        write(event := hide_keys(event))
        return event

    return Log(store, earlier)
