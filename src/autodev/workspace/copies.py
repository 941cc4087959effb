"""Copying the files that git tracks, or would.

A folder for checks that can be put back as it was, which is far quicker than checking out a new one.
"""

import errno
import os
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from autodev.core.system import copy_bytes, remove_folder
from autodev.workspace.git.objects import SnapshotStore

_Mark = tuple[int, ...]


def make_folders(copy: Path, folders: Iterable[str]) -> None:
    for folder in folders:
        (copy / folder).mkdir(parents=True, exist_ok=True)


def copy_files(repository: Path, paths: Iterable[str], copy: Path, unreadable: list[str]) -> list[str]:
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


class CleanCopy:
    def __init__(self, path: Path, trees: SnapshotStore, base: str, empty_folders: list[str]) -> None:
        self.path = path
        self._trees = trees
        self._base = base
        self._empty_folders = empty_folders
        self._marks: dict[str, _Mark] = {}
        self._born = time.time()

    def reset_to(self, tree: str) -> None:
        """Make it hold `tree` and nothing else. No sandbox may have it open."""
        self._sweep()
        self.path.mkdir(exist_ok=True)
        self._trees.check_out(tree, self.path, self.path.with_name(f"{self.path.name}.index"))
        for folder in self._empty_folders:
            if (place := self.path / folder).resolve() == place and not any(
                p.is_file() for p in (place, *place.parents)
            ):
                place.mkdir(parents=True, exist_ok=True)
        # A new file may be generated and out of date. Dated before the rest, it gets built again.
        for change in self._trees.changes(self._base, tree):
            if not change.old:
                os.utime(self.path / change.path, (self._born - 1, self._born - 1), follow_symlinks=False)
        self._marks = {path: _mark(found) for path, found in _walk(str(self.path))}

    def _sweep(self) -> None:
        """Remove all that a check made or touched, so that git then sees only files that it wrote itself."""
        for path, found in _walk(str(self.path)) if self._marks else ():
            if self._marks.get(path) == _mark(found):
                continue
            if stat.S_ISDIR(found.st_mode):
                os.chmod(path, 0o700)
                remove_folder(Path(path))
            else:
                os.unlink(path)


def _mark(found: os.stat_result) -> _Mark:
    """No command can set a file's change time back."""
    return found.st_mode, found.st_ino, 0 if stat.S_ISDIR(found.st_mode) else found.st_ctime_ns


def _walk(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """A folder comes before its content, which is skipped if the folder has gone by then."""
    pending = [top]
    while pending:
        yield (path := pending.pop()), (found := os.lstat(path))
        if stat.S_ISDIR(found.st_mode) and os.path.lexists(path):
            pending += (f"{path}/{name}" for name in os.listdir(path))
