"""Sandboxes outside any run, in which to build a task or to grade one. They have no network."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from autodev.core.settings import Settings
from autodev.core.threads import in_thread
from autodev.runs.preparation import Preparation
from autodev.sandbox.containers.backend import Containers
from autodev.sandbox.containers.images import pull
from autodev.sandbox.protocol import Sandbox
from autodev.verify.projects.detection import default_image
from autodev.verify.projects.project import Files
from autodev.workspace.removal import remove_folder
from autodev.workspace.site import Outfit, Site
from autodev.workspace.trees import Trees
from autodev.workspace.workspace import Workspace


@asynccontextmanager
async def on_folder(folder: Path, settings: Settings, scratch: Path) -> AsyncIterator[Sandbox]:
    """Commands change the folder itself."""
    outfit = Outfit(await _site(folder, settings, scratch), folder, [], None)
    layout = outfit.lay_out(folder, ".", [])
    try:
        async with outfit.open(layout) as sandbox:
            yield sandbox
    finally:
        remove_folder(layout.scratch)


@asynccontextmanager
async def on_copy(repository: Path, settings: Settings, scratch: Path) -> AsyncIterator[Sandbox]:
    own = Path(tempfile.mkdtemp(dir=scratch))
    try:
        workspace = await in_thread(Workspace, repository, ".", Trees(own / "trees"), own)
        await in_thread(workspace.equip, await _site(repository, settings, scratch))
        await workspace.fill()
        async with workspace.open() as sandbox:
            yield sandbox
    finally:
        await in_thread(remove_folder, own)


async def _site(folder: Path, settings: Settings, scratch: Path) -> Site:
    preparation, image = Preparation(replace(settings, hosts=(), variables=()), scratch, lambda _: None), ""
    if isinstance(backend := await preparation.backend(), Containers):
        name = settings.image or default_image(Files({path.name: "" for path in folder.iterdir()}, lambda _: ""), ".")
        image = await pull(backend.engine, name, preparation.progress)
    return Site(backend, preparation.policy, folder, image)
