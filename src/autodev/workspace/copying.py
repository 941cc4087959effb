"""Copying the files that git tracks, or would."""

import errno
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from autodev.core.machine import copy_bytes
from autodev.workspace.repository import Contents


@dataclass(frozen=True)
class Rest:
    """What a large tree's copy still lacks."""

    folders: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # the mode and id of each

    def copy(self, repository: Path, copy: Path) -> None:
        make_folders(copy, self.folders)
        _copy_files(repository, self.files, copy, [])


def copy_for_a_start(
    repository: Path, folder: str, contents: Contents, known: dict[str, str], copy: Path
) -> tuple[list[str], Rest]:
    """Copies all but the `known` files, which can wait. Returns the files that it copied, and the rest."""
    # The briefing reads files where commands start, and those may be links.
    nearby = (*repository.iterdir(), *(repository / folder).iterdir()) if known else ()
    can_wait = set(contents.files).difference(os.path.relpath(os.path.realpath(path), repository) for path in nearby)
    rest = Rest(contents.folders, {path: entry for path, entry in known.items() if path in can_wait})
    now = [path for path in contents.files if path not in rest.files]
    needed = {folder, *map(os.path.dirname, (*now, *contents.ignored))}
    make_folders(copy, needed if rest.files else [".", *contents.folders])
    return _copy_files(repository, now, copy, contents.unreadable), rest


def make_folders(copy: Path, folders: Iterable[str]) -> None:
    for folder in folders:
        (copy / folder).mkdir(parents=True, exist_ok=True)


def _copy_files(repository: Path, paths: Iterable[str], copy: Path, unreadable: list[str]) -> list[str]:
    """Into folders that exist. Returns the files that it copied, and adds those that it may not read to a list."""
    copied = []
    for path in paths:
        source, target = f"{repository}/{path}", f"{copy}/{path}"
        try:
            _copy_file(source, target)
        except PermissionError:
            unreadable.append(path)
            continue
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            continue  # the user is at work too
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            os.symlink(os.readlink(source), target)
        copied.append(path)
    return copied


def _copy_file(source: str, target: str) -> None:
    """`shutil.copy2` makes many more system calls, which is most of the cost on a tree of small files."""
    with open(os.open(source, os.O_RDONLY | os.O_NOFOLLOW), "rb", 0) as reader, open(target, "wb", 0) as writer:
        found = os.fstat(reader.fileno())
        copy_bytes(reader.fileno(), writer.fileno(), found.st_size)
        os.chmod(writer.fileno(), found.st_mode & 0o777)
        # Times are kept, so that build tools do not take the ignored build products for stale.
        os.utime(writer.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))
