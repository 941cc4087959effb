"""Finds the source files that a shell command changed, so that they are checked as the editor's edits are.

A snapshot would find them all, but it takes longer than many commands, and so is taken while the model works. This
reads change times instead: of the files that the command names, and of all source files if that takes little time.
The host reads nothing else of the copy. A file's content comes through the sandbox, which cannot be led outside.
"""

import os
import posixpath
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.core.events import Event, Rebased, Snapshot
from autodev.languages.syntax import PARSERS_BY_SUFFIX
from autodev.tools.file_access import FileAccess, FileEdit
from autodev.workspace.git.client import GitError
from autodev.workspace.git.objects import SnapshotStore

_SUFFIXES = (*PARSERS_BY_SUFFIX, ".json")
_WORD = re.compile(r"[\w./@+-]+")
_MAX_FILES_CHECKED = 10
# Every path is examined if there are at most this many, plus as many as take a twentieth of the command's own time.
_PATHS_ALWAYS_EXAMINED = 80
_PATHS_PER_SECOND = 10_000
_CLOCK_TICK_NS = 50 * 10**6  # a file system's clock may be this far behind


class ShellEdits:
    """Follows one agent's copy from command to command. It must read the run's log, for the snapshots."""

    def __init__(self, copy: Path, root: str, paths: Iterable[str], files: FileAccess, trees: SnapshotStore) -> None:
        """`copy` is on the host, and `root` is where the sandbox has it. `paths` are the repository's files."""
        self._copy = str(copy)
        self._root = root
        self._files = files
        self._trees = trees
        self._sources: set[str] = set()
        self._folders = {""}
        self._sources_by_name: dict[str, list[str]] = {}
        for path in paths:
            self._add_source(path)
        self._change_times: dict[str, int] = {}  # of the paths that changed during an earlier command
        self._tree = ""
        self._texts: dict[str, str] = {}  # of the files that have been edited since that snapshot

    def read(self, event: Event) -> None:
        if isinstance(event, Snapshot | Rebased):
            self._tree = event.tree
            self._texts.clear()

    def remember(self, edit: FileEdit) -> None:
        """Note an edit that has been checked, so that no later command is blamed for it."""
        if edit.path:
            self._texts[edit.path] = edit.new_text
            self._add_source(edit.path)

    async def find(self, command: str, started_ns: int) -> list[FileEdit]:
        """Return the edits of a command that has just ended. `started_ns` is its start, by `time.time_ns`."""
        since_ns = started_ns - _CLOCK_TICK_NS
        candidates = self._named_paths(command)
        seconds = (time.time_ns() - started_ns) / 10**9
        if len(self._sources) + len(self._folders) <= _PATHS_ALWAYS_EXAMINED + seconds * _PATHS_PER_SECOND:
            candidates += [*self._sources, *self._unknown_files(since_ns)]
        changed = [path for path in dict.fromkeys(candidates) if self._has_changed(path, stat.S_IFREG, since_ns)]

        edits = []
        for path in changed[:_MAX_FILES_CHECKED]:
            with suppress(ToolError, OSError):
                new_text = await self._files.read(await self._files.locate(f"{self._root}/{path}"))
                old_text = await run_in_thread(self._earlier_text, path)
                if new_text != old_text:
                    edits.append(FileEdit(path, old_text, new_text))
        return edits

    def _add_source(self, path: str) -> None:
        if path.endswith(_SUFFIXES) and path not in self._sources:
            folder, _, name = path.rpartition("/")
            self._sources.add(path)
            self._folders.add(folder)
            self._sources_by_name.setdefault(name, []).append(path)

    def _named_paths(self, command: str) -> list[str]:
        """Return the files that a command's words may stand for. The shell's current folder is not known."""
        paths = []
        for word in dict.fromkeys(_WORD.findall(command.replace(f"{self._root}/", ""))):
            if word.endswith(_SUFFIXES) and not word.startswith("/"):
                path = posixpath.normpath(word)
                if not path.startswith("../"):
                    paths.append(path)
                paths += self._sources_by_name.get(posixpath.basename(path), ())
        return paths

    def _unknown_files(self, since_ns: int) -> list[str]:
        """Return the source files that are not known yet, in the known folders whose entries have changed."""
        paths = []
        for folder in self._folders:
            if self._has_changed(folder, stat.S_IFDIR, since_ns):
                with suppress(OSError):
                    names = os.listdir(f"{self._copy}/{folder}")
                    paths += [posixpath.join(folder, name) for name in names if name.endswith(_SUFFIXES)]
        return paths

    def _has_changed(self, path: str, kind: int, since_ns: int) -> bool:
        """Tell whether a path is of this kind, and has a change since that time that was not seen before."""
        try:
            status = os.lstat(f"{self._copy}/{path}")
        except (OSError, ValueError):
            return False
        if status.st_ctime_ns < since_ns or stat.S_IFMT(status.st_mode) != kind:
            return False
        is_new = self._change_times.get(path) != status.st_ctime_ns
        self._change_times[path] = status.st_ctime_ns
        return is_new

    def _earlier_text(self, path: str) -> str | None:
        """Return a file's text before the command, or None if it is new. This blocks."""
        if path in self._texts:
            return self._texts[path]
        try:
            return self._trees.git("cat-file", "blob", f"{self._tree}:{path}").decode(errors="surrogateescape")
        except GitError:
            return None
