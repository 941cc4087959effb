"""Recording the agent's copy as a git tree.

The copy is untrusted. git reads it only through the run's own git directory, and is never shown a nested
repository as a submodule, because it would then run commands under that repository's configuration.
"""

import os
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from autodev.workspace import litter
from autodev.workspace.git import GitError, as_records
from autodev.workspace.repository import ignored_paths
from autodev.workspace.trees import Trees

NEW_FILE_BYTES = 32 * 2**20
_ATTEMPTS = 3
_SLOW_SECONDS = 2
_PLACEHOLDER = ".autodev-placeholder"


class Snapshots:
    def __init__(self, trees: Trees, copy: Path, files: Iterable[str], ignored: Iterable[str]) -> None:
        self._git = trees.git_on(copy)
        self._copy = copy
        # These stay out even if the agent rewrites .gitignore.
        self._ignored = set(ignored)
        self._generated: set[str] = set()
        self.left_out: set[str] = set()  # compiled, too large or unreadable
        self._update("--add", paths=files)
        self.base = self._latest = self._git.line("write-tree")
        self._git("update-ref", "HEAD", self._git.line("commit-tree", "-m", "Base", self.base))

    def take(self) -> str:
        with self._watchdog():
            return self._take()

    @contextmanager
    def _watchdog(self) -> Iterator[None]:
        timer = threading.Timer(_SLOW_SECONDS, self._remove_pipes)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def ignored_work(self, repository: Path) -> list[str]:
        """What the agent made or changed that is ignored or generated, apart from plain litter."""

        def differs(path: str) -> bool:
            try:
                ours, theirs = (self._copy / path).lstat(), (repository / path).lstat()
            except OSError:
                return True
            return stat.S_ISREG(ours.st_mode) and ours.st_mtime > theirs.st_mtime

        with self._watchdog():
            paths = sorted({*ignored_paths(self._git), *self._generated})
        return [path for path in paths if not litter.is_litter(os.path.basename(path)) and differs(path)]

    def _remove_pipes(self) -> None:
        """git waits for ever on a named pipe that has the name of one of its rule files."""
        for _, _, names, folder in os.fwalk(self._copy):
            for name in {".gitignore", ".gitattributes"}.intersection(names):
                with suppress(OSError):
                    if stat.S_ISFIFO(os.lstat(name, dir_fd=folder).st_mode):
                        writer = os.open(name, os.O_RDWR | os.O_NOFOLLOW, dir_fd=folder)
                        os.unlink(name, dir_fd=folder)
                        os.close(writer)

    def _take(self) -> str:
        attempts = 0
        while True:
            try:
                if self._update_index() or attempts:
                    self._latest = self._git.line("write-tree")
                return self._latest
            except GitError:
                # A background job may have changed a file as git read it.
                if (attempts := attempts + 1) == _ATTEMPTS:
                    raise

    def _update_index(self) -> bool:
        status = self._status()
        added = [path for state, path in status if state[0] == "A"]
        new_rules = any(state[1] != " " and os.path.basename(path) == ".gitignore" for state, path in status)
        if rescan := bool(added and new_rules):
            # What was built first and ignored afterwards is litter all the same.
            self._update("--force-remove", paths=added)
            status = self._status()

        opened: set[str] = set()
        while nested := {path for _, path in status if path.endswith("/") and not self._is_ignored(path)} - opened:
            # git walks into a nested repository once the index has a path inside it.
            empty = self._git.line("hash-object", "--stdin")
            self._update("--index-info", paths=(f"100644 {empty}\t{path}{_PLACEHOLDER}" for path in nested))
            opened |= nested
            status = self._status()

        marked = {litter.generated_folder(path) for state, path in status if state == "??"}
        self._generated |= {folder for folder in marked if folder and self._is_new_folder(folder)}
        self._ignored |= self._generated
        self.left_out.clear()
        present, gone = [], []
        for state, path in status:
            new = state[0] in "?A"
            if new and self._is_ignored(path):
                gone += [path] if state[0] == "A" else []
            # A deleted file that comes back is not listed as untracked if a rule ignores its name.
            elif state[1] != " " or state[0] == "D":
                size = self._size(path)
                if size is None:
                    gone += [path] if state[0] not in "?D" else []
                elif size < 0 or (new and (size > NEW_FILE_BYTES or self._is_compiled(path))):
                    self.left_out.add(path)
                else:
                    present.append(path)
        self._update("--force-remove", paths=gone)
        self._update("--add", "--remove", "--replace", paths=present)
        return bool(rescan or gone or present)

    def _status(self) -> list[tuple[str, str]]:
        """Each path that differs, with two letters: base against index, and index against copy."""
        options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
        return [(record[:2], record[3:]) for record in self._git.records("status", *options)]

    def _update(self, *options: str, paths: Iterable[str]) -> None:
        if records := as_records(paths):
            source = () if "--index-info" in options else ("--stdin",)
            self._git("update-index", "-z", *options, *source, stdin=records)

    def _is_ignored(self, path: str) -> bool:
        return any(str(place) in self._ignored for place in PurePosixPath(path, "_").parents)

    def _is_compiled(self, path: str) -> bool:
        with suppress(OSError), open(os.open(self._copy / path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(4) == b"\x7fELF"
        return False

    def _is_new_folder(self, folder: str) -> bool:
        return folder in self._ignored or not self._git.optional("rev-parse", "--verify", f"{self.base}:{folder}")

    def _size(self, path: str) -> int | None:
        """None if no file or link is really there, and -1 if it cannot be read."""
        full = self._copy / path
        try:
            if os.path.realpath(full.parent) != str(full.parent):
                return None
            found = full.lstat()
        except PermissionError:
            return -1
        except OSError:
            return None
        if stat.S_ISREG(found.st_mode):
            return found.st_size if os.access(full, os.R_OK) else -1
        return 0 if stat.S_ISLNK(found.st_mode) else None
