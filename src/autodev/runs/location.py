"""Which repository a run is about: one on this machine, or one that is inside its image."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.core.settings import names_a_file
from autodev.runs.environment import Preparation
from autodev.runs.request import RunRequest
from autodev.runs.settings import layered_settings
from autodev.sandbox.backends.container import Containers
from autodev.sandbox.backends.images import pull, working_folder
from autodev.store.store import Store
from autodev.workspace.from_image import extract_repository
from autodev.workspace.git.repository import find_repository


async def locate(
    directory: Path, options: RunRequest, scratch: Path, progress: Callable[[str], None]
) -> tuple[Path, str, RunRequest]:
    """Returns it, the folder in it where commands start, and the options that go with it."""
    try:
        repository = find_repository(directory)
    except UsageError as error:
        preparation = Preparation(layered_settings(None, options, lambda _: None), scratch, progress)
        repository, place = await _from_image(directory, preparation, error)
        return repository, ".", replace(options, given={**options.given, "workdir": place})
    require_fit(repository)
    return repository, str(directory.resolve().relative_to(repository)), options


def require_fit(repository: Path) -> None:
    if Path.home().resolve().is_relative_to(repository):
        raise UsageError(
            f"The repository at {repository} holds your whole home folder, which an agent should not see. "
            "Run `git init` in the project's own folder."
        )
    if (home := Store().home).is_relative_to(repository):
        raise UsageError(f"Runs would be stored inside the repository, in {home}. Set AUTODEV_HOME elsewhere.")


async def _from_image(directory: Path, preparation: Preparation, otherwise: UsageError) -> tuple[Path, str]:
    """Returns where it is on the host, and where in the image. With no -C, that is the image's working folder."""
    name = preparation.settings.image
    if not name or names_a_file(name) or not isinstance(backend := await preparation.backend(), Containers):
        raise otherwise
    image = await pull(backend.engine, name, preparation.progress)
    place = await working_folder(backend.engine, image) if directory == Path() else str(directory)
    if not place.startswith("/") or Path(place).name in ("", ".."):
        raise UsageError(f"{otherwise} For one that is inside the image, give -C its whole path there.")
    preparation.progress(f"Copying {place} out of the image")
    return await extract_repository(backend, image, place, Store().images), place
