"""The folder in which checks run. Resetting it between checks is far quicker than checking out a new one.

Build tools take a product for current if it is newer than its source. So every file must be newer than any product that
was built from other content, by the user or by an earlier check. Only for the user's CMake builds, which know what each
object was made from, does a C or C++ file that equals the user's keep the time of the user's.
"""

import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from autodev.core.system import remove_folder
from autodev.workspace.build_caches import BuildCaches
from autodev.workspace.git.objects import SnapshotStore

_Signature = tuple[int, ...]
_Stamp = tuple[str, int, int]  # a file's path, second and size, by which mypy tells that it has not changed
_CLOCK_TICK_SECONDS = 0.02  # file times can be this far behind the clock
_C_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp")
_OUTPUT_DEPTH = 2
_MAX_OUTPUT_FOLDERS = 200


class CleanCopy:
    """A checkout of a snapshot that can be reset to another, with nothing left of what ran in it."""

    def __init__(
        self, path: Path, trees: SnapshotStore, base: str, empty_folders: list[str], caches: BuildCaches
    ) -> None:
        self.path = path
        self.caches = caches
        self._trees = trees
        self._base = base
        self._empty_folders = empty_folders
        self._signatures: dict[str, _Signature] = {}  # of each path, just after the last reset
        self._index = path.with_name(f"{path.name}.index")
        self._tree = ""
        self._created_at = time.time()
        self._time_of_new_files = self._created_at - 1
        self._replaced_stamps: set[_Stamp] = set()  # of the files that have given way to other content

    def reset_to(self, tree: str, outputs: Sequence[Path] = (), repository: Path | None = None) -> None:
        """Make the folder hold `tree` and the build caches, and nothing else. No sandbox may have it open.

        `outputs` are the user's build products in `repository`, which the checks will see too.
        """
        self.caches.move_out_of(self.path)
        changed = []
        if self._tree and self.caches.has_mypy_caches:
            changed = [change.path for change in self._trees.changes(self._tree, tree)]
        self._replaced_stamps |= self._stamps(changed)
        has_other_builds = tree != self._tree and self.caches.has_cargo_builds
        if self._tree and (has_other_builds or any(_has_changed(path, self._created_at) for path in outputs)):
            self._start_afresh()
        is_intact = self._remove_touched_files()
        are_cmake_builds = bool(outputs) and all(os.path.isfile(path / "CMakeCache.txt") for path in outputs)
        if tree != self._tree or not is_intact or are_cmake_builds:
            self._check_out(tree)
            if repository and are_cmake_builds and not self.caches.has_cargo_builds:
                self._date_c_files_as_in(repository, tree)
            self._signatures = {path: _signature(status) for path, status in _walk(str(self.path))}
        if self._stamps(changed) & self._replaced_stamps:
            self.caches.drop_mypy_caches()
            self._replaced_stamps.clear()
        self._tree = tree
        self.caches.move_into(self.path)

    def _check_out(self, tree: str) -> None:
        self.path.mkdir(exist_ok=True)
        self._trees.check_out(tree, self.path, index=self._index)
        # git would reread every file that is as new as its index. The signatures show which have been touched.
        later = time.time() + 1
        os.utime(self._index, (later, later))
        self._make_empty_folders()
        self._backdate_new_files(tree)

    def _start_afresh(self) -> None:
        """Delete every file, so that all are written again with a new time."""
        remove_folder(self.path)
        self._index.unlink(missing_ok=True)
        self._signatures = {}
        self._created_at = time.time()
        self._time_of_new_files = self._created_at - _CLOCK_TICK_SECONDS

    def _stamps(self, paths: list[str]) -> set[_Stamp]:
        stamps = set()
        for path in paths:
            with suppress(OSError):
                status = os.lstat(self.path / path)
                stamps.add((path, int(status.st_mtime), status.st_size))
        return stamps

    def _remove_touched_files(self) -> bool:
        """Remove all that a check made or changed, so that git then sees only files that it wrote itself.

        Return whether every path of the last reset is still there, untouched.
        """
        if not self._signatures:
            return False
        untouched = 0
        for path, status in _walk(str(self.path)):
            if self._signatures.get(path) == _signature(status):
                untouched += 1
                continue
            if stat.S_ISDIR(status.st_mode):
                os.chmod(path, 0o700)
                remove_folder(Path(path))
            else:
                os.unlink(path)
        return untouched == len(self._signatures)

    def _make_empty_folders(self) -> None:
        """Create the repository's empty folders, except where the patch has put a link or a file in the way."""
        for name in self._empty_folders:
            folder = self.path / name
            if folder.resolve() != folder:
                continue  # a link could lead anywhere on the host
            if not any(path.is_file() for path in (folder, *folder.parents)):
                folder.mkdir(parents=True, exist_ok=True)

    def _backdate_new_files(self, tree: str) -> None:
        """Date the patch's new files before the rest. One may be generated and stale, and so gets built again."""
        earlier = self._time_of_new_files
        for change in self._trees.changes(self._base, tree):
            if not change.old:
                os.utime(self.path / change.path, (earlier, earlier), follow_symlinks=False)

    def _date_c_files_as_in(self, repository: Path, tree: str) -> None:
        """Give each C or C++ file that equals the user's the same modification time."""
        for name in self._trees.files(tree):
            path = self.path / name
            if not name.endswith(_C_SUFFIXES) or path.is_symlink():
                continue
            with suppress(OSError):
                status = os.lstat(repository / name)
                if stat.S_ISREG(status.st_mode) and (repository / name).read_bytes() == path.read_bytes():
                    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _has_changed(path: Path, since: float) -> bool:
    """Tell whether a build has written to a file or a folder. In a folder, any build changes an entry near the top."""
    if os.path.isfile(path):
        return path.stat().st_mtime > since
    folders = [str(path)]
    for _ in range(_OUTPUT_DEPTH + 1):
        subfolders = []
        for parent in folders[:_MAX_OUTPUT_FOLDERS]:
            with suppress(OSError), os.scandir(parent) as entries:
                for entry in islice(entries, _MAX_OUTPUT_FOLDERS):
                    if entry.stat(follow_symlinks=False).st_mtime > since:
                        return True
                    if entry.is_dir(follow_symlinks=False):
                        subfolders.append(entry.path)
        folders = subfolders
    return False


def _signature(status: os.stat_result) -> _Signature:
    """Return a value that differs once a path has been touched. No command can set a file's change time back."""
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, status.st_ino  # its entries have signatures of their own
    return status.st_mode, status.st_ino, status.st_ctime_ns


def _walk(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each path with its status. A folder comes before its content, which is skipped if the caller removes it."""
    pending = [top]
    while pending:
        path = pending.pop()
        status = os.lstat(path)
        yield path, status
        if stat.S_ISDIR(status.st_mode) and os.path.lexists(path):
            pending.extend(f"{path}/{name}" for name in os.listdir(path))
