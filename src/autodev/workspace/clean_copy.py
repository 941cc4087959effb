"""The folder in which checks run. Resetting it between checks is far quicker than checking out a new one."""

import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from autodev.core.system import remove_folder
from autodev.workspace.git.objects import SnapshotStore

_Signature = tuple[int, ...]


class CleanCopy:
    """A checkout of a snapshot that can be reset to another, with nothing left of what ran in it."""

    def __init__(self, path: Path, trees: SnapshotStore, base: str, empty_folders: list[str]) -> None:
        self.path = path
        self._trees = trees
        self._base = base
        self._empty_folders = empty_folders
        self._signatures: dict[str, _Signature] = {}  # of each path, just after the last reset
        self._created_at = time.time()

    def reset_to(self, tree: str) -> None:
        """Make the folder hold `tree` and nothing else. No sandbox may have it open."""
        self._remove_touched_files()
        self.path.mkdir(exist_ok=True)
        self._trees.check_out(tree, self.path, index=self.path.with_name(f"{self.path.name}.index"))
        self._make_empty_folders()
        self._backdate_new_files(tree)
        self._signatures = {path: _signature(status) for path, status in _walk(str(self.path))}

    def _remove_touched_files(self) -> None:
        """Remove all that a check made or changed, so that git then sees only files that it wrote itself."""
        if not self._signatures:
            return
        for path, status in _walk(str(self.path)):
            if self._signatures.get(path) == _signature(status):
                continue
            if stat.S_ISDIR(status.st_mode):
                os.chmod(path, 0o700)
                remove_folder(Path(path))
            else:
                os.unlink(path)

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
        earlier = self._created_at - 1
        for change in self._trees.changes(self._base, tree):
            if not change.old:
                os.utime(self.path / change.path, (earlier, earlier), follow_symlinks=False)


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
