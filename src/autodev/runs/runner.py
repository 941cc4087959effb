"""Carrying out a run, from its start or a resume until it stops. `Runner.execute` lists the steps."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from autodev.conversation.agent import Agent
from autodev.conversation.limits import Limits
from autodev.conversation.loop import ConversationLoop
from autodev.conversation.scheduler import Scheduler
from autodev.conversation.stop import StopCheck, StopGate
from autodev.core.concurrency import run_in_thread, shielded, start_task
from autodev.core.errors import LimitReached, ModelError, SandboxError, to_user_error
from autodev.core.events import Event, Notice, RunFinished, UserMessageAdded, opening_messages
from autodev.core.exam import Exam
from autodev.core.log import Log
from autodev.core.results import NOT_CHECKED, StopReason, Verdict, VerdictResult
from autodev.core.settings import Settings
from autodev.core.text import join_limited, replace_surrogates
from autodev.core.usage import UsageTracker
from autodev.models.catalog import PriceFunction
from autodev.retrieval.retriever import Retriever
from autodev.runs.agents import ActiveRun, build_agents, output_bytes
from autodev.runs.environment import Environment, choose_sandbox, prepare_environment
from autodev.runs.external_tools import ExternalTools
from autodev.runs.models import ModelHandle, open_models
from autodev.runs.notices import PendingNotices
from autodev.runs.rebase import with_conflict_notes
from autodev.runs.recorder import WorkRecorder
from autodev.runs.request import Observer, RunRequest
from autodev.runs.settings import secret_mask, storable
from autodev.sandbox.protocol import Backend
from autodev.store.log_file import log_writer
from autodev.store.record import RunRecord
from autodev.store.scratch import check_disk
from autodev.store.store import RunDirectory
from autodev.verification.verifier import Verifier
from autodev.workspace.repository_copy import RepositoryCopy


class StartingPoint(Protocol):
    """All that differs between starting a new run and resuming a stored one."""

    directory: RunDirectory
    settings: Settings
    earlier_events: Sequence[Event]

    def copy_repository(self) -> RepositoryCopy:
        """Make the team's copy. This blocks."""

    def opening_events(self, copy: RepositoryCopy, settings: Settings) -> list[Event]:
        """Return the events that go in the log before the first step."""


@dataclass(frozen=True, kw_only=True)
class ExamHost:
    """What an examiner takes from the run or the verification that it serves."""

    directory: RunDirectory
    copy: RepositoryCopy
    settings: Settings
    objective: str
    log: Log
    attachments: Sequence[UserMessageAdded] = ()
    check_budget: Callable[[], Awaitable[None]] | None = None  # raises `LimitReached` once the budget is spent


class ExamSource(Protocol):
    """Where a run gets its acceptance tests. An examiner needs a `Runner` itself, so this module cannot import it."""

    def join(self, host: ExamHost) -> Callable[[], Awaitable[Exam]]:
        """Have the tests written, and return a function that waits for them."""

    async def leave(self, log: Log) -> None:
        """Write no more to the log of a run that has joined."""


class RunCoordinator:
    """Lets a run that is part of something larger, such as one of several attempts, start and end with the rest.

    This base class is for a run that stands alone.
    """

    stores_failed_start = True  # if not, a sandbox that cannot start raises its error and leaves no run

    def __init__(self) -> None:
        self.usage = UsageTracker()  # what counts against the budget

    async def wait_to_start(self) -> None:
        """Return once the run may call its model."""

    async def before_first_step(self, run: ActiveRun) -> None:
        """Add to the run's log what it should hold from the start."""

    async def open_stop_gate(self, run: ActiveRun, agents: Sequence[Agent]) -> StopCheck:
        """Return what answers the agents' request to stop, and start what it will need."""
        # Without a sandbox, the checks would share ports and files with the agents' commands.
        if agents[0].executor.ctx.sandbox.confined:
            await run.verifier.start_baselines(run.workspace.base)
        permissions = [agent.executor.ctx.permissions for agent in agents]
        return StopGate(
            run.verifier,
            run.recorder.snapshot,
            permissions,
            run.min_output_bytes,
            run.log,
            files_with_markers=run.record.files_with_markers,
        )

    async def reach_verdict(self, run: ActiveRun, tree: str) -> VerdictResult:
        """Return the verdict on the files as the agents left them."""
        return (await run.verifier.verify(tree)).judgement

    async def finish(self, record: RunRecord, verifier: Verifier, ending: RunFinished) -> Sequence[Event]:
        """Return the run's last events, of which the very last is its ending."""
        return [ending]


class Runner:
    """Carries out one run. It raises only if the run cannot begin; later errors end up in the record."""

    def __init__(
        self,
        start: StartingPoint,
        request: RunRequest,
        observer: Observer,
        coordinator: RunCoordinator | None = None,
        exams: ExamSource | None = None,
    ) -> None:
        self._exams = exams
        self._start = start
        self._request = request
        self._observer = observer
        self._coordinator = coordinator or RunCoordinator()
        self._directory = start.directory
        self._settings = start.settings
        self._external_tools = ExternalTools(start.settings, request)
        self._notices = PendingNotices()
        self._cleanup = AsyncExitStack()

    async def execute(self) -> RunRecord:
        async with self._cleanup:
            # The repository is copied and set up in the background, while the model's SDK or weights load.
            self._observer.progress("Copying the repository")
            copying = start_task(self._cleanup, run_in_thread(self._start.copy_repository))
            try:
                backend = await self._choose_sandbox()
                preparing = start_task(self._cleanup, self._prepare_environment(copying, backend))
                models = await self._open_models()
                environment = await preparing
                self._settings = environment.settings
            except SandboxError as error:
                return await self._record_failed_start(error, copying)

            await self._coordinator.wait_to_start()
            run = self._begin(environment, models)
            ending = await self._work_and_verify(run)
            await self._log_ending(run, ending)
            return run.record

    async def _work_and_verify(self, run: ActiveRun) -> RunFinished:
        """Let the agents work, save what they did, and reach the verdict, however their work ends."""
        ending = RunFinished(StopReason.FINISHED, NOT_CHECKED)
        try:
            try:
                ending = replace(ending, report=await self._run_agents(run))
            except (ModelError, LimitReached) as error:
                ending = replace(ending, stop_reason=error.reason, error=str(error))
            finally:
                tree = await shielded(run.recorder.save_work())
            ending = replace(ending, judgement=await self._verify(run, tree, ending.stop_reason))
        except asyncio.CancelledError:
            ending = replace(ending, stop_reason=StopReason.INTERRUPTED, judgement=run.verifier.result_so_far())
        except Exception as error:
            # Whoever left the run alone still gets its work and a result.
            failure = to_user_error(error)
            ending = replace(ending, stop_reason=failure.reason, error=str(failure))
        with suppress(asyncio.CancelledError):
            await run.verifier.check_runner.stop()
        return replace(ending, time=time.time())

    async def _run_agents(self, run: ActiveRun) -> str:
        """Build the agents and run the loop. Return their final message."""
        settings = self._settings
        await self._coordinator.before_first_step(run)
        async with build_agents(run, self._external_tools) as agents:
            stop_gate = await self._coordinator.open_stop_gate(run, agents)
            scheduler = Scheduler(settings.agents, settings.scheduler)
            run.log.follow(scheduler.read)
            snapshot = run.recorder.snapshot_between_steps
            loop = ConversationLoop(agents, scheduler, stop_gate, run.controls, snapshot, run.log)
            return await loop.run()

    async def _verify(self, run: ActiveRun, tree: str, stop_reason: StopReason) -> VerdictResult:
        model_never_worked = stop_reason is StopReason.MODEL_ERROR and tree == run.workspace.base
        if model_never_worked and not run.controls.is_conversation:
            return NOT_CHECKED
        verdict = await self._coordinator.reach_verdict(run, tree)
        check_disk(self._directory)  # checks that ran on a full disk prove nothing
        if marked := await run_in_thread(run.record.files_with_markers, tree):
            # The checks may pass all the same, as with markers in a document.
            summary = replace_surrogates(f"Conflict markers from the rebase are left in {join_limited(marked)}.")
            return VerdictResult(Verdict.FAILED, summary, verdict.evidence)
        if run.record.rebases:
            return await run_in_thread(with_conflict_notes, run.record, tree, verdict)
        return verdict

    async def _choose_sandbox(self) -> Backend:
        backend = await choose_sandbox(self._settings, self._directory.scratch, self._notices.add)
        self._settings = replace(self._settings, sandbox=backend.name)  # a resume takes the same one
        return backend

    async def _prepare_environment(self, copying: asyncio.Task[RepositoryCopy], backend: Backend) -> Environment:
        return await prepare_environment(
            await copying,
            backend,
            self._settings,
            self._directory.store,
            progress=self._observer.progress,
            notice=self._notices.add,
            confirm=self._observer.confirm,
            is_strangers_work=self._settings.goal == "review",  # a reviewer's files are the branch's
        )

    async def _open_models(self) -> dict[str, ModelHandle]:
        progress = self._observer.progress
        return await open_models(self._cleanup, self._settings, self._directory.id, progress, self._request.sample)

    async def _record_failed_start(self, error: SandboxError, copying: asyncio.Task[RepositoryCopy]) -> RunRecord:
        """Store a run whose sandbox or setup failed, so that `resume` can take it up once the cause is fixed."""
        if not self._coordinator.stores_failed_start:
            raise SandboxError(secret_mask(self._settings)(str(error))) from None
        log = self._open_log(await copying)
        await log.append_synced(RunFinished(error.reason, NOT_CHECKED, replace_surrogates(str(error))))
        return RunRecord(self._directory, log.events)

    def _begin(self, environment: Environment, models: Mapping[str, ModelHandle]) -> ActiveRun:
        """Open the log, and make the parts that all agents share."""
        self._cleanup.push_async_callback(run_in_thread, environment.dependencies.discard)
        settings = self._settings
        workspace = environment.workspace
        controls = self._request.controls
        store = self._directory.store
        log = self._open_log(workspace.copy)
        record = RunRecord(self._directory, log.events)
        self._warn_of_unseen_images(log, models)

        limits = Limits(
            settings,
            log,
            usage=self._coordinator.usage,
            earlier_price=_price_of_earlier_tokens(record, models),
            check_disk=partial(check_disk, self._directory),
            before_model_call=self._observer.before_model_call,
            waited_seconds=lambda: controls.waited_seconds,
        )
        clients = {name: model.client(name, limits, log, self._observer.text) for name, model in models.items()}
        min_output_bytes = min(output_bytes(clients[agent.name]) for agent in settings.agents)
        verifier = Verifier(
            workspace,
            environment.dependencies,
            settings,
            record.started.objective,
            min_output_bytes,
            log,
            store.baselines,
            is_conversation=controls.is_conversation,
            wait_for_exam=self._start_examiner(record, workspace.copy, log, limits),
        )
        retriever = Retriever(workspace.trees, workspace.repository, store.indexes)
        return ActiveRun(
            record=record,
            log=log,
            workspace=workspace,
            recorder=WorkRecorder(record, log, workspace, verifier, retriever),
            verifier=verifier,
            retriever=retriever,
            clients=clients,
            controls=controls,
            ask_user=lambda question: controls.wait_for_user(self._observer.ask(question)),
            min_output_bytes=min_output_bytes,
            offers_users_skills=self._request.settings is None,  # complete settings take nothing from this machine
        )

    def _start_examiner(
        self, record: RunRecord, copy: RepositoryCopy, log: Log, limits: Limits
    ) -> Callable[[], Awaitable[Exam]] | None:
        """Start the examiner if this run has one, and return the function that waits for its tests."""
        settings = self._settings
        # A conversation has no one objective, and the other goals change no behaviour.
        has_objective = settings.goal == "patch" and not self._request.controls.is_conversation
        if not (self._exams and settings.acceptance and has_objective):
            return None
        host = ExamHost(
            directory=self._directory,
            copy=copy,
            settings=settings,
            objective=record.started.objective,
            log=log,
            attachments=opening_messages(log.events),
            check_budget=limits.check_budget,
        )
        self._cleanup.push_async_callback(self._exams.leave, log)
        return self._exams.join(host)

    def _open_log(self, copy: RepositoryCopy) -> Log:
        write = self._cleanup.enter_context(log_writer(self._directory.log))
        log = Log(write, secret_mask(self._settings), self._start.earlier_events, disk=self._directory)
        log.follow(self._observer.event, from_start=False)
        for event in self._start.opening_events(copy, storable(self._settings)):
            log.append(event)
        for text in self._external_tools.notices:
            log.append(Notice(text))
        self._notices.deliver_to(log)
        return log

    def _warn_of_unseen_images(self, log: Log, models: Mapping[str, ModelHandle]) -> None:
        new_events = log.events[len(self._start.earlier_events) :]
        if not any(isinstance(event, UserMessageAdded) and event.images for event in new_events):
            return
        of_agents = [models[agent.name] for agent in self._settings.agents]
        for name in {model.name for model in of_agents if not model.info.sees_images}:
            log.append(Notice(f"{name} is not known to see images, so it gets none. --vision says that it does."))

    async def _log_ending(self, run: ActiveRun, ending: RunFinished) -> None:
        try:
            *others, last = await self._coordinator.finish(run.record, run.verifier, ending)
            if self._exams:
                await self._exams.leave(run.log)
            for event in others:
                run.log.append(event)
            await run.log.append_synced(last)
        except OSError as error:
            # The stored run will look as if it was killed, and resumes as such.
            run.log.append_unstored(RunFinished(StopReason.SYSTEM_ERROR, NOT_CHECKED, str(to_user_error(error))))


def _price_of_earlier_tokens(record: RunRecord, models: Mapping[str, ModelHandle]) -> PriceFunction | None:
    """Return the price for tokens that had none when they were used, if the run has only ever used one model."""
    used = {settings.model_of(agent).model for settings in record.all_settings for agent in settings.agents}
    return next(iter(models.values())).info.price if len(used) == 1 else None
