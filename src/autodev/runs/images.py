"""Which image a run's containers get."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from autodev.config.devcontainer import DevContainer, find_devcontainer, read_devcontainer
from autodev.config.trust import Trust
from autodev.core.errors import UsageError
from autodev.core.settings import names_a_file
from autodev.core.threads import in_thread
from autodev.runs.store import Store
from autodev.sandbox.containers.engine import Engine
from autodev.sandbox.containers.images import Build, build, pull
from autodev.verify.projects.detection import default_image, files_of
from autodev.workspace.workspace import Workspace

Tell = Callable[[str], None]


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
        name = default_image(await in_thread(files_of, workspace.trees, workspace.base), workspace.folder)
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
        await in_thread(workspace.trees.check_out, workspace.base, Path(scratch, "files"), Path(scratch, "index"))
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
