"""Recording the agent's copy as a git tree.

The copy is untrusted. git reads it only through the run's own git directory, and is never shown a nested
repository as a submodule, because it would then run commands under that repository's configuration.

Taking files out of the agent's copy, for git to store.

A background job could swap a folder for a link between git's check of a path and its reading of it, and so get a
file of the host's into a snapshot. Here each part of a path is opened from the one before, and no link is followed.
"""

import os
import secrets
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Literal

from autodev.core.system import OPEN_FOLDER, copy_bytes
from autodev.workspace import generated
from autodev.workspace.change_detection import Fingerprint, fingerprint
from autodev.workspace.git.client import Git, GitError, as_records
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.git.repository import ignored_paths

_ATTEMPTS = 3
_SLOW_SECONDS = 2
_PLACEHOLDER = ".autodev-placeholder"
NEW_FILE_BYTES = 32 * 2**20
_COMPILED = b"\x7fELF"


class Snapshots:
    """Begins with `start`, `restore` or `adopt`."""

    def __init__(self, trees: SnapshotStore, copy: Path) -> None:
        # A name of its own, as a git of a killed run may still be at work on an earlier one.
        self.index = copy.with_name(f"index-{secrets.token_hex(4)}")
        self._git = trees.git_on(copy, GIT_INDEX_FILE=str(self.index))
        self._trees = trees
        self._copy = copy
        # These stay out even if the agent rewrites .gitignore.
        self.ignored: set[str] = set()
        self._generated: set[str] = set()
        self.left_out: set[str] = set()  # compiled, too large or unreadable
        self._latest = ""
        self._seen: Fingerprint | None = None  # just before the latest was taken

    def start(self, files: Iterable[str]) -> str:
        """Take the first snapshot, of `files` in the copy, and return its tree."""
        _update_index(self._git, "--add", paths=files)
        self._latest = self._git.line("write-tree")
        self._git("update-ref", "HEAD", self._git.line("commit-tree", "-m", "Base", self._latest))
        return self._latest

    def restore(self, tree: str) -> None:
        """Fill an empty copy with `tree`."""
        self._trees.check_out(tree, self._copy, self.index)
        self._latest = tree

    def adopt(self, tree: str) -> None:
        """Take over a copy whose last snapshot was `tree`."""
        self._git("read-tree", tree)
        self._latest = tree

    def take(self) -> str:
        seen, earlier, self._seen = fingerprint(self._copy), self._seen, None
        if seen is None or seen != earlier:
            with self._watchdog():
                self._take()
        self._seen = seen
        return self._latest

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
        return [path for path in paths if not generated.is_generated(os.path.basename(path)) and differs(path)]

    def _remove_pipes(self) -> None:
        """git waits for ever on a named pipe that has the name of one of its rule files."""
        for _, _, names, folder in os.fwalk(self._copy):
            for name in {".gitignore", ".gitattributes"}.intersection(names):
                with suppress(OSError):
                    if stat.S_ISFIFO(os.lstat(name, dir_fd=folder).st_mode):
                        writer = os.open(name, os.O_RDWR | os.O_NOFOLLOW, dir_fd=folder)
                        os.unlink(name, dir_fd=folder)
                        os.close(writer)

    def _take(self) -> None:
        attempts = 0
        while True:
            try:
                if self._scan() or attempts:
                    self._latest = self._git.line("write-tree")
                return
            except (GitError, OSError):
                # A background job may have moved files in the middle of the scan.
                if (attempts := attempts + 1) == _ATTEMPTS:
                    raise

    def _scan(self) -> bool:
        status = self._status()
        added = [path for state, path in status if state[0] == "A"]
        new_rules = any(state[1] != " " and os.path.basename(path) == ".gitignore" for state, path in status)
        if rescan := bool(added and new_rules):
            # What was built first and ignored afterwards is litter all the same.
            _update_index(self._git, "--force-remove", paths=added)
            status = self._status()

        opened: set[str] = set()
        while nested := {path for _, path in status if path.endswith("/") and not self._is_ignored(path)} - opened:
            # git walks into a nested repository once the index has a path inside it.
            empty = self._git.line("hash-object", "--stdin")
            _update_index(self._git, "--index-info", paths=(f"100644 {empty}\t{path}{_PLACEHOLDER}" for path in nested))
            opened |= nested
            status = self._status()

        marked = {generated.generated_folder(path) for state, path in status if state == "??"}
        self._generated |= {folder for folder in marked if folder and self._is_new_folder(folder)}
        self.ignored |= self._generated
        return self._record(status) or rescan

    def _record(self, status: list[tuple[str, str]]) -> bool:
        self.left_out.clear()
        if not status:
            return False
        staged, gone = [], []
        with TemporaryDirectory(dir=self._copy.parent) as staging:
            # A deleted file that comes back is listed as deleted, and as untracked too unless a rule ignores it.
            for path, state in {path: state for state, path in reversed(status)}.items():
                new = state[0] in "?A"
                if new and self._is_ignored(path):
                    found = "gone"
                elif state[1] != " " or state[0] == "D":
                    found = stage(self._copy, path, Path(staging), new)
                else:
                    continue
                if found == "staged":
                    staged.append(path)
                elif found == "left out":
                    self.left_out.add(path)
                elif state[0] not in "?D":
                    gone.append(path)
            _update_index(self._git, "--force-remove", paths=gone)
            _update_index(
                self._trees.git_on(Path(staging), GIT_INDEX_FILE=str(self.index)), "--add", "--replace", paths=staged
            )
        return bool(gone or staged)

    def _status(self) -> list[tuple[str, str]]:
        """Each path that differs, with two letters: base against index, and index against copy."""
        options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
        return [(record[:2], record[3:]) for record in self._git.records("status", *options)]

    def _is_ignored(self, path: str) -> bool:
        return any(str(place) in self.ignored for place in PurePosixPath(path, "_").parents)

    def _is_new_folder(self, folder: str) -> bool:
        return folder in self.ignored or not self._git.optional("rev-parse", "--verify", f"HEAD:{folder}")


def _update_index(git: Git, *options: str, paths: Iterable[str]) -> None:
    if records := as_records(paths):
        source = () if "--index-info" in options else ("--stdin",)
        git("update-index", "-z", *options, *source, stdin=records)


def stage(copy: Path, path: str, staging: Path, new: bool) -> Literal["staged", "gone", "left out"]:
    """Leaves out a file that cannot be read, and a new one that is compiled or very large."""
    folder, name = os.path.split(path)
    target = staging / path
    with ExitStack() as stack:
        try:
            parent = stack.enter_context(_opened_folder(copy, folder))
            mode = os.lstat(name, dir_fd=parent).st_mode
            link = os.readlink(name, dir_fd=parent) if stat.S_ISLNK(mode) else None
            if not link:
                if not stat.S_ISREG(mode):
                    return "gone"
                source = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
                stack.callback(os.close, source)
                size = os.fstat(source).st_size
                if new and (size > NEW_FILE_BYTES or os.pread(source, len(_COMPILED), 0) == _COMPILED):
                    return "left out"
        except PermissionError:
            return "left out"
        except OSError:
            return "gone"

        # Only a race can put a link above a staged file, and it must not be written through.
        if os.path.realpath(target.parent) != str(target.parent):
            return "gone"
        target.parent.mkdir(parents=True, exist_ok=True)
        if link:
            target.symlink_to(link)
            return "staged"
        with target.open("xb", 0) as writer:
            os.chmod(writer.fileno(), 0o600 | mode & stat.S_IXUSR)
            copy_bytes(source, writer.fileno(), size)
        return "staged"


@contextmanager
def _opened_folder(root: Path, folder: str) -> Iterator[int]:
    descriptor = os.open(root, OPEN_FOLDER)
    try:
        for part in filter(None, folder.split("/")):
            outer, descriptor = descriptor, os.open(part, OPEN_FOLDER | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)
