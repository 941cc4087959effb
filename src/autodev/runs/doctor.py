"""Trying each thing that a run needs, in the way that a run would."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import AutoDevError, to_user_error
from autodev.core.log import Log
from autodev.core.messages import Request, UserMessage
from autodev.core.results import exit_code
from autodev.core.settings import Settings
from autodev.core.text import join_limited
from autodev.runs.agents import open_models
from autodev.runs.environment import Preparation
from autodev.runs.host import ExternalTools
from autodev.runs.location import locate
from autodev.runs.request import RunRequest
from autodev.runs.settings import layered_settings, secret_mask, with_model
from autodev.store.scratch import temporary_run
from autodev.verification.dependencies import Dependencies
from autodev.verification.feedback import format_test_counts
from autodev.verification.verdict import explain_inconclusive
from autodev.verification.verifier import Verifier
from autodev.workspace.git.client import Git
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.sandbox_factory import SandboxFactory, SandboxSpec
from autodev.workspace.workspace import Workspace

_MODEL_SECONDS = 300
_OUTPUT_BYTES = 2000
_NO_CHECK = 3  # as for a run that cannot be verified


@dataclass(frozen=True)
class Diagnosis:
    part: str
    state: Literal["ok", "note", "failed", "skipped"]
    text: str
    exit_code: int = 0


class Doctor:
    """A failure rules out only what rests on it."""

    def __init__(self, report: Callable[[Diagnosis], None], progress: Callable[[str], None]) -> None:
        self._report = report
        self._progress = progress
        self._settings = Settings()

    async def examine(self, directory: Path, options: RunRequest) -> None:
        with self._trying("git"):
            self._say("git", "ok", Git.isolated(Path("/")).line("--version"))
        async with AsyncExitStack() as stack:
            scratch = workspace = None
            with self._trying("store"):
                stored = stack.enter_context(temporary_run())
                scratch = stored.scratch
                self._say("store", "ok", str(stored.home))
            if not scratch:
                return
            with self._trying("rules"):
                self._settings = layered_settings(None, options, self._noting("rules"))
            with self._trying("project"):
                repository, folder, options = await locate(directory, options, scratch, self._progress)
                self._settings = layered_settings(repository, options, self._noting("project"))
                trees, hide = SnapshotStore(scratch / "trees"), self._settings.hide
                workspace = await run_in_thread(Workspace, repository, folder, trees, scratch, hide)
                self._say("project", "ok", str(repository))
            await self._model()
            if workspace and self._settings.servers:
                await self._servers(workspace.repository, options)
            await self._sandbox(scratch, workspace)

    async def _model(self) -> None:
        async with AsyncExitStack() as stack:
            with self._trying("model"):
                settings = with_model(self._settings, self._noting("model"))
                opened = await open_models(stack, settings, "doctor", self._progress, 1)
                for model in {model.name: model for model in opened.values()}.values():
                    with self._trying("model"):
                        request = Request("Answer in one word.", [UserMessage("Say OK.")], ())
                        await asyncio.wait_for(model.model.reply(request, lambda _: None), _MODEL_SECONDS)
                        price = "" if model.profile.price else " Its price is not known, so no cost limit applies."
                        self._say("model", "ok", f"{model.name} answers.{price}")

    async def _servers(self, repository: Path, options: RunRequest) -> None:
        async with AsyncExitStack() as stack:
            with self._trying("mcp"):
                for note in (tools := ExternalTools(self._settings, options)).notes:
                    self._say("mcp", "note", note)
                for agent, granted in (await tools.open(stack, repository)).items():
                    if granted:
                        self._say("mcp", "ok", f"{agent} has {join_limited(tool.name for tool in granted)}.")

    async def _sandbox(self, scratch: Path, workspace: Workspace | None) -> None:
        preparation, site, dependencies = Preparation(self._settings, scratch, self._progress), None, None
        preparation.notes.deliver_to(self._noting("sandbox"))
        with self._trying("sandbox"):
            backend = await preparation.backend()
            if workspace:
                site = await self._try_site(preparation, await preparation.site(backend, workspace), workspace)
            protects = backend.name != "none"
            self._say("sandbox", "ok" if protects else "note", backend.name if protects else "None protects you.")
        if site and workspace:
            with self._trying("setup"):
                dependencies = await preparation.equip(site, workspace)
                if self._settings.setup:
                    self._say("setup", "ok", "; ".join(self._settings.setup))
        if not (workspace and dependencies):
            self._say("checks", "skipped", "They need the project, the sandbox and setup.")
            return
        with self._trying("checks"):
            for shortcoming in workspace.shortcomings():
                self._say("project", "note", shortcoming)
            async for diagnosis in self._checks(workspace, dependencies, scratch):
                self._report(secret_mask(self._settings)(diagnosis))

    async def _try_site(self, preparation: Preparation, site: SandboxSpec, workspace: Workspace) -> SandboxSpec:
        outfit = SandboxFactory(site, workspace.repository, [], None)
        (empty := preparation.scratch / "trial/copy").mkdir(parents=True)
        async with outfit.open(outfit.build_layout(empty, ".", [])) as sandbox:
            await sandbox.execute("true", _MODEL_SECONDS)
        return site

    async def _checks(self, workspace: Workspace, installed: Dependencies, cache: Path) -> AsyncIterator[Diagnosis]:
        log = Log(lambda _: None, secret_mask(self._settings))
        verifier = Verifier(workspace, installed, self._settings, "", _OUTPUT_BYTES, log, cache)
        if not (checks := await verifier.checks(workspace.base)):
            yield Diagnosis("checks", "failed", "No tests were found. Name a check with --check.", _NO_CHECK)
        for command in (check.command for check in checks):
            self._progress(f"Running {command}")
            run = (await verifier.trials.run(command, workspace.base, "")).run
            counts = f": {format_test_counts(run)}" if run.tests else ""
            if run.passed:
                yield Diagnosis("checks", "ok", f"`{command}` passes{counts}.")
            elif run.status == "failed":
                yield Diagnosis(
                    "checks", "note", f"`{command}` runs, and fails before any change{counts}.\n{run.output}"
                )
            else:
                yield Diagnosis("checks", "failed", explain_inconclusive(command, run), _NO_CHECK)

    @contextmanager
    def _trying(self, part: str) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            self._say(part, "failed", f"No answer in {_MODEL_SECONDS} seconds. Check its address.", 5)
        except (AutoDevError, OSError) as error:
            self._say(part, "failed", str(failure := to_user_error(error)), exit_code(failure.reason))

    def _noting(self, part: str) -> Callable[[str], None]:
        return lambda text: self._say(part, "note", text)

    def _say(self, part: str, state: Literal["ok", "note", "failed", "skipped"], text: str, code: int = 0) -> None:
        self._report(secret_mask(self._settings)(Diagnosis(part, state, text, code)))
