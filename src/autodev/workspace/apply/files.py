"""Reading the user's files and folders. No link is followed, as one could lead out of the repository."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from autodev.workspace.apply.system_calls import is_open_for_writing
from autodev.workspace.git.merge import File


class FileChanged(Exception):
    """Another program has changed a file since it was read, or has it open for writing. The message is its path."""


def parents_of(path: str) -> Iterator[str]:
    """Yield the folders above a relative path, the outermost first."""
    end = path.find("/")
    while end != -1:
        yield path[:end]
        end = path.find("/", end + 1)


def exists(path: Path | str) -> bool:
    """Tell whether anything is at a path. Unlike `os.path.lexists`, this does not take an error for a no."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def is_folder(path: Path | str) -> bool:
    """Tell whether a path is a folder, and not a link to one."""
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False


def is_reachable(repository: Path, path: str) -> bool:
    """Tell whether everything above a path is a folder, so that no link leads to it."""
    return all(is_folder(f"{repository}/{parent}") for parent in parents_of(path))


def read_file(repository: Path, path: str) -> File | None:
    """Read a file or a link in the repository. Return None if there is neither, or if a folder above it is a link."""
    return read_path(repository / path) if is_reachable(repository, path) else None


def read_path(path: Path) -> File | None:
    """Read a file or a link. Return None if there is neither."""
    with suppress(FileNotFoundError, NotADirectoryError):
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return File(stat.S_IFLNK, os.fsencode(os.readlink(path)))
        if stat.S_ISREG(mode):
            with open(path, "rb", buffering=0) as file:
                return File(mode, file.readall())
    return None


def holds(path: Path, expected: File | None) -> bool:
    """Tell whether a path holds exactly `expected`, and no program is known to be writing to it."""
    # In this order, a writer is either still there or has left its changes to be read.
    return not has_writer(path) and read_path(path) == expected


def has_writer(path: Path) -> bool:
    """Tell whether a path is a file that some program is known to have open for writing."""
    try:
        return stat.S_ISREG(os.lstat(path).st_mode) and bool(is_open_for_writing(path))
    except (FileNotFoundError, NotADirectoryError):
        return False


def is_unchanged(repository: Path, path: str, expected: File | None) -> bool:
    """Tell whether `read_file` would still return `expected`, and no program is known to be writing to the file."""
    return holds(repository / path, expected) if is_reachable(repository, path) else expected is None


def files_under(folder: Path) -> Iterator[Path]:
    """Yield all that is in a folder, at any depth, except the folders."""
    return (inside for inside in folder.rglob("*") if not is_folder(inside))


def find_obstacle(repository: Path, path: str, deleted: set[str]) -> str | None:
    """Return a file or link that would block a new file at `path`, or lead it out of the repository.

    The paths in `deleted` do not count, as they are removed first.
    """
    for part in (*parents_of(path), path):
        if not is_folder(repository / part):
            is_in_the_way = os.path.lexists(repository / part) and part not in deleted
            return part if is_in_the_way else None
    # A folder at the path itself can be replaced only if it holds no file.
    inside = (str(file.relative_to(repository)) for file in files_under(repository / path))
    return next((file for file in inside if file not in deleted), None)
