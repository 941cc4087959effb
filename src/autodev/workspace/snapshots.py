"""Recording an agent's copy as a git tree.

The copy is untrusted. git reads it only through the run's own git directory, and is never shown a nested
repository as a submodule, because it would then run commands under that repository's configuration. git only lists
what has changed: the content reaches it through `staging`, which follows no link.
"""

import hashlib
import os
import re
import secrets
import stat
import struct
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from autodev.workspace import generated
from autodev.workspace.change_detection import Fingerprint, fingerprint
from autodev.workspace.copy_worker import CopiedFiles
from autodev.workspace.git.client import Git, GitError, as_records
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.git.repository import ignored_paths
from autodev.workspace.staging import stage_file
from autodev.workspace.unlock import unlock

_INDEX_VERSION = 2
_MAX_ATTEMPTS = 3
_SECONDS_UNTIL_PIPE_CHECK = 2
_PLACEHOLDER = ".autodev-placeholder"
# git only warns of what it cannot read or store, and goes on without it.
_UNREADABLE = re.compile(
    r"^warning: could not open directory '(.*?)(?:': [\w /]+)?$|^(?!warning: )(.*): Permission denied$", re.MULTILINE
)
_REFUSED = re.compile(r"^Ignoring path (.*)$", re.MULTILINE)
# With these, git keeps each folder's untracked files in the index, and lists a folder again only if its times move.
_WITH_FOLDER_CACHE = {"core.untrackedCache": "true", "status.showUntrackedFiles": "all"}
_WITHOUT_FOLDER_CACHE = {"core.untrackedCache": "false"}
_UNCHANGED = " "
_ADDED = "A"
_DELETED = "D"
_UNTRACKED = "?"


class _StatusEntry(NamedTuple):
    """One line of `git status`. HEAD is the run's base, and the index is the latest snapshot."""

    in_index: str  # git's letter for the index against HEAD
    in_copy: str  # git's letter for the copy against the index
    path: str


class Snapshots:
    """Takes the snapshots of one copy.

    First call one of `start`, `start_from_copied`, `restore` and `continue_from`, and from then on `take`.
    """

    def __init__(self, trees: SnapshotStore, copy: Path) -> None:
        # The name is random, as a git of a killed run may still be at work on an earlier index.
        self.index = copy.with_name(f"index-{secrets.token_hex(4)}")
        self.ignored: set[str] = set()  # these stay out even if the agent rewrites .gitignore
        self.left_out: set[str] = set()  # the files that are compiled, too large or unreadable
        self.refused: set[str] = set()  # the files with a name that git does not store, such as `.GIT/config`
        self._git = trees.git_on(copy, GIT_INDEX_FILE=str(self.index))
        self._is_quick = False  # of the snapshot that is being taken
        self._trees = trees
        self._copy = copy
        self._generated_folders: set[str] = set()
        self._latest_tree = ""
        self._fingerprint: Fingerprint | None = None  # from just before the latest snapshot

    def start(self, files: Iterable[str], folder: Path | None = None) -> str:
        """Take the first snapshot, of `files` in the copy or else in `folder`, and return its tree."""
        git = self._trees.git_on(folder or self._copy, GIT_INDEX_FILE=str(self.index))
        _update_index(git, "--add", "--stdin", records=files)
        self._latest_tree = self._git.line("write-tree")
        self._trees.set_base(self._latest_tree)
        return self._latest_tree

    def start_from_copied(self, copied: CopiedFiles, object_format: str) -> str:
        """Take the first snapshot of files that have just been copied. git reads only those that it has not stored."""
        # An index is a header, the entries, and a hash of both. See `man gitformat-index`.
        header = struct.pack(">4sII", b"DIRC", _INDEX_VERSION, len(copied.index_entries))
        index = header + b"".join(copied.index_entries)
        self.index.write_bytes(index + hashlib.new(object_format, index, usedforsecurity=False).digest())
        try:
            return self.start(copied.not_indexed)
        except GitError:
            # The user's index may name content that their repository has lost.
            self.index.unlink()
            return self.start(copied.paths)

    def restore(self, tree: str) -> None:
        """Fill an empty copy with `tree`."""
        self._trees.check_out(tree, self._copy, self.index)
        self._latest_tree = tree

    def continue_from(self, tree: str) -> None:
        """Take over an existing copy whose last snapshot was `tree`."""
        self._git("read-tree", tree)
        self._latest_tree = tree

    def take(self, *, quick: bool = False) -> str:
        """Store the copy's files, and return their tree. git is not started if nothing has changed.

        A `quick` snapshot of a large tree trusts the times of folders, which git compares in whole seconds. So it can
        miss a file that a background job created during an earlier one. No verdict or patch may rest on it.
        """
        current = fingerprint(self._copy)
        if current is None or current != self._fingerprint:
            self._is_quick = quick and current is None  # a fingerprint must stand for a complete snapshot
            self._fingerprint = None  # so that a snapshot that fails is not skipped the next time
            with self._pipe_watchdog():
                self._write_tree()
            self._fingerprint = current
        return self._latest_tree

    def ignored_work(self, repository: Path) -> list[str]:
        """Return the ignored or generated paths that the agent made or changed, apart from caches and the like."""
        with self._pipe_watchdog():
            paths = sorted({*ignored_paths(self._git), *self._generated_folders})
        return [
            path
            for path in paths
            if not generated.is_generated(os.path.basename(path))
            and _is_new_or_newer(self._copy / path, original=repository / path)
        ]

    @contextmanager
    def _pipe_watchdog(self) -> Iterator[None]:
        """Release git if it hangs. It waits for ever on a named pipe that has the name of one of its rule files."""
        timer = threading.Timer(_SECONDS_UNTIL_PIPE_CHECK, self._remove_pipes)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _remove_pipes(self) -> None:
        for _, _, names, folder in os.fwalk(self._copy):
            for name in {".gitignore", ".gitattributes"}.intersection(names):
                with suppress(OSError):
                    if stat.S_ISFIFO(os.lstat(name, dir_fd=folder).st_mode):
                        # A reader that is already waiting wakes up only when a writer opens the pipe.
                        writer = os.open(name, os.O_RDWR | os.O_NOFOLLOW, dir_fd=folder)
                        os.unlink(name, dir_fd=folder)
                        os.close(writer)

    def _write_tree(self) -> None:
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            try:
                index_changed = self._refresh_index()
                if index_changed or attempt > 1:  # a failed attempt may have changed the index too
                    self._latest_tree = self._git.line("write-tree")
                return
            except (GitError, OSError):
                # A background job may have moved files in the middle of the scan.
                if attempt == _MAX_ATTEMPTS:
                    raise

    def _refresh_index(self) -> bool:
        """Make the index match the copy, and return whether that changed it."""
        self.left_out.clear()
        self.refused.clear()
        status = self._status()
        removed_added_files = self._remove_added_files_if_rules_changed(status)
        if removed_added_files:
            status = self._status()
        status = self._expand_nested_repositories(status)
        self._ignore_generated_folders(status)
        stored_changes = self._store_changes(status)
        return stored_changes or removed_added_files

    def _remove_added_files_if_rules_changed(self, status: list[_StatusEntry]) -> bool:
        """Untrack the agent's new files if a .gitignore has changed, and return whether any were untracked.

        What was built first and ignored afterwards then stays out. The other new files are added again.
        """
        added = [entry.path for entry in status if entry.in_index == _ADDED]
        rules_changed = any(
            entry.in_copy != _UNCHANGED and os.path.basename(entry.path) == ".gitignore" for entry in status
        )
        if not (added and rules_changed):
            return False
        _update_index(self._git, "--force-remove", "--stdin", records=added)
        return True

    def _expand_nested_repositories(self, status: list[_StatusEntry]) -> list[_StatusEntry]:
        """Return a status that lists the files of nested repositories, for which git lists only the folder."""
        expanded: set[str] = set()
        while True:
            folders = {entry.path for entry in status if entry.path.endswith("/")} - expanded
            nested = {folder for folder in folders if not self._is_ignored(folder)}
            if not nested:
                return status
            # git walks into a nested repository once the index has a path inside it.
            empty_blob = self._git.line("hash-object", "--stdin")
            placeholders = (f"100644 {empty_blob}\t{folder}{_PLACEHOLDER}" for folder in nested)
            _update_index(self._git, "--index-info", records=placeholders)
            expanded |= nested
            status = self._status()

    def _ignore_generated_folders(self, status: list[_StatusEntry]) -> None:
        """Ignore each new folder that its files show to be a virtual environment or a build's output."""
        folders = {generated.generated_folder(entry.path) for entry in status if entry.in_index == _UNTRACKED}
        self._generated_folders |= {folder for folder in folders if folder and self._is_new_folder(folder)}
        self.ignored |= self._generated_folders

    def _store_changes(self, status: list[_StatusEntry]) -> bool:
        """Put the changed files in the index and take the deleted ones out. Return whether there were any."""
        if not status:
            return False
        # A deleted file that comes back is listed as deleted, and then as untracked too unless a rule ignores it.
        first_entries = {entry.path: entry for entry in reversed(status)}
        staged = []
        gone = []
        has_unlocked = False
        with TemporaryDirectory(dir=self._copy.parent) as staging:
            for path, entry in first_entries.items():
                is_new = entry.in_index in (_UNTRACKED, _ADDED)
                if is_new and self._is_ignored(path):
                    result = "gone"
                elif entry.in_copy != _UNCHANGED or entry.in_index == _DELETED:
                    result = stage_file(self._copy, path, Path(staging), is_new)
                else:
                    continue
                if result == "unreadable" and not has_unlocked:
                    has_unlocked = True
                    self._unlock()
                    result = stage_file(self._copy, path, Path(staging), is_new)
                if result == "staged":
                    staged.append(path)
                elif result in ("left out", "unreadable"):
                    self.left_out.add(path)
                elif entry.in_index not in (_UNTRACKED, _DELETED):
                    gone.append(path)
            _update_index(self._git, "--force-remove", "--stdin", records=gone)
            git_on_staging = self._trees.git_on(Path(staging), GIT_INDEX_FILE=str(self.index))
            warnings = _update_index(git_on_staging, "--add", "--replace", "--stdin", records=staged)
            self.refused.update(_REFUSED.findall(warnings))
        return bool(gone or staged)

    def _status(self) -> list[_StatusEntry]:
        """List what has changed. Whatever git cannot read, even once it is unlocked, goes in `left_out`."""
        options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
        if not os.access(self._copy, os.R_OK | os.X_OK):
            self._unlock()
        settings = _WITH_FOLDER_CACHE if self._is_quick else _WITHOUT_FOLDER_CACHE
        process = self._git.with_settings(settings).checked("status", *options)
        if b"Permission denied" in process.stderr:
            self._unlock()
            # The cache would show a folder that git could not read as empty.
            process = self._git.with_settings(_WITHOUT_FOLDER_CACHE).checked("status", *options)
        for folder, file in _UNREADABLE.findall(os.fsdecode(process.stderr)):
            if not self._is_ignored(folder or file):
                self.left_out.add(folder or file)
        records = os.fsdecode(process.stdout).split("\0")[:-1]
        return [_StatusEntry(record[0], record[1], record[3:]) for record in records]

    def _unlock(self) -> None:
        """Undo what a command did to make the copy unreadable. Ignored folders may be huge, and hold no work."""
        unlock(self._copy, skipped=self.ignored)

    def _is_ignored(self, path: str) -> bool:
        """Tell whether the path, or a folder above it, is in `ignored`."""
        parsed = PurePosixPath(path)
        return str(parsed) in self.ignored or any(str(folder) in self.ignored for folder in parsed.parents)

    def _is_new_folder(self, folder: str) -> bool:
        """Tell whether the run's base lacks the folder."""
        return folder in self.ignored or not self._git.optional("rev-parse", "--verify", f"HEAD:{folder}")


def _update_index(git: Git, *options: str, records: Iterable[str]) -> str:
    """Run `git update-index` with `records` as its input, unless there are none. Return its warnings."""
    stdin = as_records(records)
    if not stdin:
        return ""
    return os.fsdecode(git.checked("update-index", "-z", *options, stdin=stdin).stderr)


def _is_new_or_newer(path: Path, original: Path) -> bool:
    """Tell whether `path` has no original, or is a file that was modified after it."""
    try:
        status = path.lstat()
        original_status = original.lstat()
    except OSError:
        return True
    return stat.S_ISREG(status.st_mode) and status.st_mtime > original_status.st_mtime
