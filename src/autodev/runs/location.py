"""Finding the repository that a run is about: one on this machine, or one that is inside its image."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.core.settings import names_a_file
from autodev.runs.environment import choose_sandbox
from autodev.runs.request import RunRequest
from autodev.runs.settings import layered_settings
from autodev.sandbox.backends.container import ContainerBackend
from autodev.sandbox.backends.images import pull, working_folder
from autodev.store.store import Store
from autodev.workspace.apply.writer import refuse_if_half_patched
from autodev.workspace.from_image import extract_repository
from autodev.workspace.git.plain_folders import state_folder
from autodev.workspace.git.repository import find_project, find_repository


@dataclass(frozen=True)
class Location:
    """A repository on this machine, and the folder in it where commands start."""

    repository: Path
    folder: str
    path_in_image: str | None = None  # for a repository that was copied out of an image

    def adjust(self, request: RunRequest) -> RunRequest:
        """Return the request, with the copy mounted where the image has the repository if it came from one."""
        if not self.path_in_image:
            return request
        return replace(request, overrides={**request.overrides, "workdir": self.path_in_image})


async def locate_repository(
    folder: Path, request: RunRequest, scratch: Path, progress: Callable[[str], None]
) -> Location:
    """Find the repository that holds `folder`. If there is none, it is in the run's image, or is the folder itself."""
    try:
        repository = find_repository(folder)
    except UsageError as not_found:
        return await _locate_without_git(folder, request, scratch, progress, not_found)
    return locate_in(repository, folder, request.store)


def locate_in(repository: Path, folder: Path, store: Store) -> Location:
    """Return where `folder` is in its repository. This refuses a repository that is unsafe to copy."""
    refuse_unsafe_repository(repository, store)
    return Location(repository, str(folder.resolve().relative_to(repository)))


def refuse_unsafe_repository(repository: Path, store: Store) -> None:
    """Refuse a repository that holds the user's home folder or the stored runs, as an agent would see them.

    Also refuse one whose files an interrupted apply left partly changed.
    """
    if Path.home().resolve().is_relative_to(repository):
        raise UsageError(
            f"The repository at {repository} holds your whole home folder, which an agent should not see. "
            "Start in the project's own folder. If that is inside this repository, run `git init` there."
        )
    if store.home.is_relative_to(repository):
        raise UsageError(f"Runs would be stored inside the repository, in {store.home}. Set AUTODEV_HOME elsewhere.")
    refuse_if_half_patched(repository)


async def _locate_without_git(
    folder: Path, request: RunRequest, scratch: Path, progress: Callable[[str], None], not_found: UsageError
) -> Location:
    settings = layered_settings(None, request, lambda _: None)
    if not settings.image or names_a_file(settings.image):
        return _plain_folder(folder, request.store)
    backend = await choose_sandbox(settings, scratch, lambda _: None)
    if not isinstance(backend, ContainerBackend):
        return _plain_folder(folder, request.store)
    image = await pull(backend.engine, settings.image, progress)
    # With no -C, the repository is the image's working folder.
    path = await working_folder(backend.engine, image) if folder == Path() else str(folder)
    if not path.startswith("/") or Path(path).name in ("", ".."):
        raise UsageError(f"{not_found} For one that is inside the image, give -C its whole path there.")
    progress(f"Copying {path} out of the image")
    return Location(await extract_repository(backend, image, path, request.store.images), ".", path)


def _plain_folder(folder: Path, store: Store) -> Location:
    location = locate_in(find_project(folder), folder, store)
    state_folder(location.repository).mkdir(mode=0o700, parents=True, exist_ok=True)
    return location
