"""One run, from the objective to a stored patch and verdict."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Protocol

from autodev.config.rules import AgentRules, load_preset
from autodev.conversation.briefing import brief
from autodev.conversation.manager import Agent, Manager
from autodev.conversation.parser import NativeParser, Parser
from autodev.conversation.text_parser import TextParser
from autodev.core.errors import AutoDevError, ModelError, UsageError
from autodev.core.events import Event, Notice, RunFinished, RunStarted, Snapshot
from autodev.core.log import Log
from autodev.core.outcome import NOT_CHECKED, StopReason
from autodev.core.text import listed
from autodev.core.threads import in_thread, to_the_end
from autodev.models.protocol import Model
from autodev.models.providers import open_model, provider_of
from autodev.runs.log_file import log_writer
from autodev.runs.options import Options
from autodev.runs.record import Record
from autodev.runs.store import Store, StoredRun
from autodev.sandbox.backends import choose_backend
from autodev.sandbox.protocol import Backend
from autodev.tools.documents import Documents
from autodev.tools.library import TOOLS
from autodev.tools.tool import Workbench
from autodev.verify.checks import validate_check
from autodev.verify.verifier import Verifier
from autodev.workspace.removal import remove_folder
from autodev.workspace.repository import find_repository
from autodev.workspace.trees import Trees
from autodev.workspace.workspace import Workspace

OUTPUT_BYTES = 16_000


class Observer(Protocol):
    def event(self, event: Event) -> None: ...

    def text(self, fragment: str) -> None:
        """Part of a reply that is still arriving."""

    def progress(self, text: str) -> None:
        """What is being prepared before the first request."""


async def run(options: Options, observer: Observer) -> Record:
    """Raises only if the run cannot start. Once it has, errors and cancellation end up in the record."""
    store = Store()
    repository = _usable_repository(options.directory, store)
    folder = str(options.directory.resolve().relative_to(repository))
    default_preset = provider_of(options.model).preset
    preset = options.preset or default_preset
    (rules,) = load_preset(preset).agents
    for check in options.checks:
        validate_check(check)

    with store.new_run() as stored:
        async with AsyncExitStack() as stack:
            try:
                backend = choose_backend(options.sandbox, stored.scratch)
                workspace, model = await _prepare(stack, options, repository, folder, backend, stored, observer)
            except BaseException:
                remove_folder(stored.folder)
                raise
            log = Log(stack.enter_context(log_writer(stored.log)), observer.event)
            log.append(
                RunStarted(
                    *(stored.id, options.objective, str(repository), folder, options.model, preset, backend.name),
                    checks=options.checks,
                    check_timeout=options.check_timeout,
                    max_steps=options.max_steps,
                )
            )
            log.append(await _Work(options, workspace, model, log).carry_out(rules, observer))
    return Record(stored, log.events)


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


async def _prepare(
    stack: AsyncExitStack,
    options: Options,
    repository: Path,
    folder: str,
    backend: Backend,
    stored: StoredRun,
    observer: Observer,
) -> tuple[Workspace, Model]:
    """The repository is copied while the model's SDK or weights load."""
    observer.progress("Copying the repository")
    copying = asyncio.ensure_future(
        in_thread(Workspace, repository, folder, backend, Trees(stored.trees), stored.scratch)
    )
    try:
        opener = await in_thread(open_model, options.model, options.base_url, observer.progress)
        model = await stack.enter_async_context(opener)
        return await copying, model
    finally:
        await asyncio.gather(copying, return_exceptions=True)


class _Work:
    def __init__(self, options: Options, workspace: Workspace, model: Model, log: Log) -> None:
        self._options = options
        self._workspace = workspace
        self._model = model
        self._log = log
        # One result may fill about an eighth of a small model's context.
        self._output_bytes = min(OUTPUT_BYTES, (model.context_tokens or 2 * OUTPUT_BYTES) // 2)
        self._verifier = Verifier(workspace, options.checks, options.check_timeout, self._output_bytes, log)
        self._latest = Snapshot(0, workspace.base)
        self._noticed: set[str] = set()

    async def carry_out(self, rules: AgentRules, observer: Observer) -> RunFinished:
        self._log.append(self._latest)
        judgement, message = NOT_CHECKED, None
        try:
            try:
                reason = await self._converse(rules, observer)
            except ModelError as error:
                reason, message = error.reason, str(error)
            finally:
                tree = await to_the_end(self._keep_work())
            if reason is not StopReason.MODEL_ERROR or tree != self._workspace.base:
                judgement = await self._verifier.judge(tree)
        except asyncio.CancelledError:
            reason = StopReason.INTERRUPTED
        except AutoDevError as error:
            reason, message = error.reason, str(error)
        except OSError as error:
            reason, message = StopReason.SYSTEM_ERROR, str(error)
        except Exception as error:
            # Whoever left the run alone still gets its work and a result.
            reason, message = StopReason.SYSTEM_ERROR, f"AutoDev has a bug. Please report this: {error!r}"
        return RunFinished(reason, judgement, message)

    async def _converse(self, rules: AgentRules, observer: Observer) -> StopReason:
        tools = [TOOLS[name] for name in rules.commands]
        parser: Parser = TextParser(tools) if rules.protocol == "text" else NativeParser(tools)
        async with self._workspace.open() as sandbox:
            bench = Workbench(
                sandbox, sandbox.shell(), Documents(sandbox), self._verifier, self._snapshot, self._output_bytes
            )
            self._log.append(await brief(rules.name, self._options.objective, parser, bench, self._workspace.files))
            agent = Agent(rules.name, self._model, parser, bench)
            return await Manager(agent, self._log, self._options.max_steps, observer.text).converse()

    async def _keep_work(self) -> str:
        """The sandbox is gone by now, so nothing changes the files after this snapshot."""
        tree = await self._snapshot()
        await in_thread(self._workspace.trees.keep_patch, self._workspace.base, tree)
        if ignored := await self._workspace.ignored_work():
            self._log.append(Notice(f"Left out of the patch, as ignored or generated: {listed(ignored)}."))
        return tree

    async def _snapshot(self) -> str:
        step, tree = self._log.steps, await self._workspace.snapshot()
        if (step, tree) != (self._latest.step, self._latest.tree):
            self._latest = Snapshot(step, tree)
            self._log.append(self._latest)
        for shortcoming in self._workspace.shortcomings():
            if shortcoming not in self._noticed:
                self._noticed.add(shortcoming)
                self._log.append(Notice(shortcoming))
        return tree
