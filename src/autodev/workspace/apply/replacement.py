"""Replacing one of the user's files in a way that can be checked afterwards, and reversed without free space.

Nothing is overwritten or deleted. The new version waits in a staging folder near the file, and the two trade
places. So the temporary names and their contents show how far a replacement got, even after a kill.
"""

import os
import shutil
import stat
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autodev.workspace.apply.files import (
    FileChanged,
    exists,
    files_under,
    has_writer,
    holds,
    is_folder,
    is_reachable,
    is_unchanged,
    read_file,
    read_path,
)
from autodev.workspace.apply.metadata import Metadata, owner_only, read_metadata, remove_access_list, write_metadata
from autodev.workspace.apply.staging import StagingFolder, saved_name
from autodev.workspace.apply.system_calls import (
    is_open_for_writing,
    move_to_free_name,
    naming,
    remove_empty_tree,
    swap_in,
    sync,
    write_new_file,
)
from autodev.workspace.git.merge import Conflict, Edit, File, merge


class Replacement:
    """One edit, creation or deletion. Its temporary names are the relative path `prefix`, followed by a letter.

    The new version is staged at "a". The old one is moved to "a" or "b". Merging back uses "c" and "d" in that way.
    """

    def __init__(self, repository: Path, path: str, edit: Edit, prefix: str) -> None:
        self.repository = repository
        self.path = path
        self.edit = edit
        self.prefix = prefix
        self.target = repository / path
        self.staged = repository / f"{prefix}a"
        self._moved_aside = repository / f"{prefix}b"
        self._folder = StagingFolder(repository, os.path.dirname(prefix))

    def create_staging_folder(self) -> None:
        with naming(self.target):
            self._folder.create()

    def stage(self, metadata: Metadata | None) -> None:
        """Write the new version under its temporary name. `metadata` is for a file that does not exist yet."""
        if not self.edit.new:
            return
        with naming(self.target):
            if self.edit.old:
                try:
                    metadata = read_metadata(self.target)
                except FileNotFoundError:
                    raise FileChanged(self.path) from None
            _create(self.staged, self.edit.new, metadata)

    def sync(self) -> None:
        """Wait until the staged version is on the disk."""
        if self.edit.new and stat.S_ISREG(self.edit.new.mode):
            with naming(self.target):
                sync(self.staged)

    def check_target(self) -> None:
        """Raise FileChanged unless the user's file is as it was read."""
        if not is_unchanged(self.repository, self.path, self.edit.old):
            raise FileChanged(self.path)

    def perform(self) -> None:
        """Put the staged version in the file's place, and move whatever is there to a temporary name."""
        if not is_reachable(self.repository, self.path):
            raise FileChanged(self.path)
        try:
            with naming(self.target):
                if not self.edit.new:
                    os.rename(self.target, self._moved_aside)
                elif self.edit.old or is_folder(self.target):
                    swap_in(self.staged, self.target, self._moved_aside)
                else:
                    move_to_free_name(self.staged, self.target)
        except (FileNotFoundError, FileExistsError):
            raise FileChanged(self.path) from None

    def check_displaced(self) -> None:
        """Raise FileChanged unless what `perform` moved away is what was read."""
        if not all(map(self._is_old_version, self._existing("ab"))):
            raise FileChanged(self.path)

    def restore(self) -> bool:
        """Reverse `perform`, however far it or an earlier reversal got. Return False if the edit has to stay."""
        is_safe = is_reachable(self.repository, self.path)
        for name in self._existing("ab"):
            with suppress(FileNotFoundError):
                if is_safe and os.path.samestat(name.lstat(), self.target.lstat()):
                    name.unlink()  # `move_to_free_name` was interrupted
        names = self._existing("ab")
        displaced = next((name for name in names if not self._is_new_version(name)), None)
        is_new_version_out = not self.edit.new or any(map(self._is_new_version, names))

        if is_new_version_out and displaced:
            if is_safe:
                with suppress(FileExistsError):  # a program has put its own file there
                    move_to_free_name(displaced, self.target)
                    return True
            return False
        if is_new_version_out and (self.edit.new or exists(self.target)):
            return True  # it was not performed, or is already reversed
        if is_safe and self._is_untouched_new_version(self.target):
            if displaced:
                swap_in(displaced, self.target, self._moved_aside if displaced == self.staged else self.staged)
                return True
            if not self.edit.old:
                self._folder.create()  # `git clean` may have removed it
                os.rename(self.target, self.staged)
                return True
        return self._merge_back()

    def discard(self) -> None:
        """Remove the staged version, which was never in the file's place and may be incomplete."""
        for name in self._existing("a"):
            name.unlink()

    def clean_up(self, backups: Path) -> None:
        """Move the old version to `backups`. An unknown version stays, as it may be the only copy of a save."""
        for name in self._existing("abcd"):
            if self._is_old_version(name):
                if is_folder(name):
                    remove_empty_tree(name)
                else:
                    _move(name, backups / self.path)
            elif self._is_untouched_new_version(name):
                _retire(name, backups)

    def saves(self) -> list[Path]:
        """Return the versions that `clean_up` left, once their staging folder has been renamed."""
        return self._existing("abcd", prefix=saved_name(self.prefix))

    def _merge_back(self) -> bool:
        """Take the edit out of a file that the user has changed since, or whose old version someone has removed."""
        current = read_file(self.repository, self.path)
        try:
            merged = merge(self.edit.new, self.edit.old, current)
        except Conflict:
            return False
        if merged == current:
            return True
        is_free = not self._existing("cd") and is_reachable(self.repository, self.path)
        if not merged or not is_free or not holds(self.target, current):
            return False

        staged = self.repository / f"{self.prefix}c"
        self._folder.create()  # `git clean` may have removed it
        try:
            _create(staged, merged, read_metadata(self.target) if current else None)
            if stat.S_ISREG(merged.mode):
                sync(staged)
        except OSError:
            staged.unlink(missing_ok=True)
            raise
        try:
            if current:
                swap_in(staged, self.target, self.repository / f"{self.prefix}d")
            else:
                move_to_free_name(staged, self.target)
        except (FileNotFoundError, FileExistsError):
            staged.unlink()
            return False
        for name in self._existing("cd"):
            # Without proof that nobody writes to it, it stays for `clean_up` to report.
            if holds(name, current) and not _may_have_writer(name):
                name.unlink()
        return True

    def _existing(self, letters: str, prefix: str = "") -> list[Path]:
        """Return those of the temporary names that are in use."""
        prefix = prefix or self.prefix
        start = f"{self.repository}/{prefix}"
        names = [Path(start + letter) for letter in letters if exists(start + letter)]
        return names if names and is_reachable(self.repository, prefix) else []

    def _is_old_version(self, name: Path) -> bool:
        if self.edit.old:
            return holds(name, self.edit.old)
        return is_folder(name) and not any(files_under(name))

    def _is_new_version(self, name: Path) -> bool:
        """Compare without the permissions, as some file systems do not store the ones that are set."""
        file = read_path(name)
        if not file or not self.edit.new or file == self.edit.old:
            return False
        return file.content == self.edit.new.content and stat.S_IFMT(file.mode) == stat.S_IFMT(self.edit.new.mode)

    def _is_untouched_new_version(self, name: Path) -> bool:
        return not has_writer(name) and self._is_new_version(name)


def _create(path: Path, file: File, metadata: Metadata | None) -> None:
    if stat.S_ISLNK(file.mode):
        os.symlink(file.content, path)
    else:
        write_new_file(path, file.content)
    if metadata:
        remove_access_list(path)
        write_metadata(path, replace(metadata, mode=file.mode))
    else:
        write_metadata(path, owner_only(path.parent, file.mode))


def _retire(name: Path, backups: Path) -> None:
    """Remove a new version that was taken back, or keep it if a program could have opened it in the meantime."""
    if _may_have_writer(name):
        with suppress(OSError):  # rolling back must work on a full disk
            name.rename(backups / f"{name.parent.name}-{name.name}")
    name.unlink(missing_ok=True)


def _may_have_writer(name: Path) -> bool:
    return not name.is_symlink() and is_open_for_writing(name) is not False


def _move(source: Path, target: Path) -> None:
    """Move a file, by renaming where possible, so that a late write through an open descriptor is kept too."""
    with naming(target):
        if not is_folder(target.parent):
            target.parent.mkdir(parents=True)
        if source.is_symlink():
            target.unlink(missing_ok=True)  # the copy from an interrupted move would be in the way
        shutil.move(source, target)
