"""All that comes before the first command: the back end, the copy, the image and setup.

Which image a run's containers get.

Sandboxes outside any run, in which to build a task or to grade one. They have no network.
"""

import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from autodev.config.devcontainer import DevContainer, find_devcontainer, read_devcontainer
from autodev.config.trust import Trust
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import UsageError
from autodev.core.settings import Settings, names_a_file
from autodev.core.system import remove_folder
from autodev.languages.base import Files
from autodev.languages.registry import default_image, files_of
from autodev.runs.settings import passed_in, warnings
from autodev.sandbox.backends.container import Containers
from autodev.sandbox.backends.engine import Engine
from autodev.sandbox.backends.images import Build, build, pull
from autodev.sandbox.protocol import Backend, Sandbox, SandboxPolicy
from autodev.sandbox.registry import choose_backend
from autodev.store.store import Store
from autodev.verification.dependencies import Dependencies
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.sandbox_factory import SandboxFactory, SandboxSpec
from autodev.workspace.setup import Setup, SetupCache
from autodev.workspace.workspace import Workspace

Tell = Callable[[str], None]


@dataclass
class PendingNotices:
    """For the user, each once. They wait here until there is somewhere to put them."""

    _given: list[str] = field(default_factory=list)
    _deliver: Callable[[str], None] | None = None

    def add(self, text: str) -> None:
        if text not in self._given:
            self._given.append(text)
            if self._deliver:
                self._deliver(text)

    def deliver_to(self, deliver: Callable[[str], None]) -> None:
        self._deliver = deliver
        for text in self._given:
            deliver(text)


@dataclass(frozen=True)
class Preparation:
    settings: Settings
    scratch: Path
    progress: Callable[[str], None]
    notes: PendingNotices = field(default_factory=PendingNotices)

    async def backend(self) -> Backend:
        kind, image = self.settings.sandbox, self.settings.image
        return await run_in_thread(choose_backend, kind, self.scratch, bool(image), self.notes.add)

    async def site(self, backend: Backend, workspace: Workspace) -> SandboxSpec:
        settings, image = self.settings, ""
        if isinstance(backend, Containers):
            image = await choose_image(backend.engine, settings.image, workspace, self.notes.add, self.progress)
        elif settings.image:
            self.notes.add(f"The image {settings.image} is not used, as the sandbox is {backend.name}.")
        for warning in warnings(settings):
            self.notes.add(warning)
        return SandboxSpec(backend, self.policy, Path(settings.workdir or workspace.repository), image)

    @property
    def policy(self) -> SandboxPolicy:
        settings = self.settings
        return SandboxPolicy(
            hosts=settings.hosts or None,
            variables=passed_in(settings),
            memory_mb=settings.max_memory_mb,
            processes=settings.max_processes,
            output_mb=settings.max_output_mb,
            lends_caches=not (settings.setup and (settings.hosts or settings.setup_hosts)),
            on_refusal=lambda host: self.notes.add(f"The sandbox was refused {host}. --allow-host would allow it."),
        )

    async def equip(self, site: SandboxSpec, workspace: Workspace) -> Dependencies:
        """Run setup, or find its result, and give that to the team's copy."""
        for_setup = replace(
            site.policy,
            hosts=(*self.settings.setup_hosts, *self.settings.hosts),  # even with none, to learn what it asks for
            on_refusal=lambda host: self.notes.add(f"Setup was refused {host}."),
        )
        setup = Setup(self.settings.setup, workspace, replace(site, policy=for_setup))
        dependencies = Dependencies(setup, SetupCache(Store().setups))
        await run_in_thread(workspace.equip, site, await dependencies.at_start(self.progress))
        return dependencies


async def choose_image(engine: Engine, chosen: str | None, workspace: Workspace, note: Tell, progress: Tell) -> str:
    """Returns its id, once it is present."""
    repository = workspace.repository
    if chosen and not names_a_file(chosen):
        return await pull(engine, chosen, progress)
    if chosen:
        recipe = _read_recipe((repository / Path(chosen).expanduser()).resolve(), repository)
    elif found := find_devcontainer(repository):
        Trust(Store().home, repository).refuse_image(recipe := found)
        note(f"Using the image of {recipe.path.relative_to(repository)}. --image chooses another.")
    else:
        name = default_image(await run_in_thread(files_of, workspace.trees, workspace.base), workspace.folder)
        note(f"Using the image {name}. --image chooses another.")
        return await pull(engine, name, progress)

    if not recipe.dockerfile:
        return await pull(engine, recipe.image or "", progress)
    if not recipe.context.is_relative_to(repository):
        if not chosen:
            raise UsageError(f"{recipe.path} builds from {recipe.context}, outside the repository. Pass --image.")
        return await build(engine, Build(recipe.dockerfile, recipe.context, recipe.options), recipe.path, progress)
    # From the snapshot, or `COPY . .` would bring in the secrets that the copy leaves out.
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as scratch:
        (context := Path(scratch, "files", recipe.context.relative_to(repository))).mkdir(parents=True)
        await run_in_thread(workspace.trees.check_out, workspace.base, Path(scratch, "files"), Path(scratch, "index"))
        return await build(engine, Build(recipe.dockerfile, context, recipe.options), recipe.path, progress)


def _read_recipe(path: Path, repository: Path) -> DevContainer:
    if not path.is_file():
        raise UsageError(
            f"There is no file {path}. --image takes an image's name, a Dockerfile or a devcontainer.json."
        )
    if path.suffix != ".json":
        return DevContainer(path, None, path, repository if path.is_relative_to(repository) else path.parent, ())
    if not ((recipe := read_devcontainer(path)).image or recipe.dockerfile):
        raise UsageError(f"{path} names no image and no Dockerfile. Pass one of those with --image.")
    return recipe


@asynccontextmanager
async def sandbox_on_folder(folder: Path, settings: Settings, scratch: Path) -> AsyncIterator[Sandbox]:
    """Commands change the folder itself."""
    outfit = SandboxFactory(await _site(folder, settings, scratch), folder, [], None)
    layout = outfit.build_layout(folder, ".", [])
    try:
        async with outfit.open(layout) as sandbox:
            yield sandbox
    finally:
        remove_folder(layout.scratch)


@asynccontextmanager
async def sandbox_on_copy(repository: Path, settings: Settings, scratch: Path) -> AsyncIterator[Sandbox]:
    own = Path(tempfile.mkdtemp(dir=scratch))
    try:
        workspace = await run_in_thread(Workspace, repository, ".", SnapshotStore(own / "trees"), own)
        await run_in_thread(workspace.equip, await _site(repository, settings, scratch))
        await workspace.fill()
        async with workspace.open() as sandbox:
            yield sandbox
    finally:
        await run_in_thread(remove_folder, own)


async def _site(folder: Path, settings: Settings, scratch: Path) -> SandboxSpec:
    preparation, image = Preparation(replace(settings, hosts=(), variables=()), scratch, lambda _: None), ""
    if isinstance(backend := await preparation.backend(), Containers):
        name = settings.image or default_image(Files({path.name: "" for path in folder.iterdir()}, lambda _: ""), ".")
        image = await pull(backend.engine, name, preparation.progress)
    return SandboxSpec(backend, preparation.policy, folder, image)
