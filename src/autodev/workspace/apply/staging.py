"""The folders that hold a transaction's temporary files, and hide them from git.

No filter or ignore pattern of the user's matches a temporary name, so `git add -A` would stage a secret in clear text.
Each folder is beside the files that it serves. The git directory would not do: a rename cannot leave its mount, and a
new file takes its access list from the folder in which it is made.
"""

import os
from pathlib import Path

from autodev.workspace.apply.files import exists, is_folder, is_reachable
from autodev.workspace.apply.metadata import owner_only, write_metadata
from autodev.workspace.apply.system_calls import remove_if_empty, sync, write_new_file

STAGING_PREFIX = ".autodev-"
_SAVED_PREFIX = "autodev-saved-"
_IGNORE_FILE = ".gitignore"


class StagingFolder:
    """A folder for temporary files, at the relative path `name`. Its own `.gitignore` ignores all that is in it."""

    def __init__(self, repository: Path, name: str) -> None:
        self._repository = repository
        self._name = name
        self._path = repository / name
        self._ignore_file = self._path / _IGNORE_FILE

    def create(self) -> None:
        """Create the folder, or whatever is missing of it."""
        if not is_folder(self._path):
            self._path.mkdir()
            write_metadata(self._path, owner_only(self._path.parent, self._path.parent.lstat().st_mode))
        if exists(self._ignore_file):
            if self._ignore_file.lstat().st_size:
                return
            self._ignore_file.unlink()  # writing it was cut short
        write_new_file(self._ignore_file, b"*\n")
        write_metadata(self._ignore_file, owner_only(self._path, 0o644))

    def sync_ignore_file(self) -> None:
        sync(self._ignore_file)

    def remove(self) -> None:
        """Remove the folder. If a version of a file is left in it, rename it to autodev-saved-* instead."""
        if not is_reachable(self._repository, f"{self._name}/"):
            return
        if set(os.listdir(self._path)) - {_IGNORE_FILE}:
            self._path.rename(self._repository / saved_name(self._name))
        else:
            self._ignore_file.unlink(missing_ok=True)
            remove_if_empty(self._path)


def saved_name(path: str) -> str:
    """Return the path that a staging folder, or a file in it, has once the folder is kept for the user."""
    before, _, after = path.rpartition(STAGING_PREFIX)
    return before + _SAVED_PREFIX + after
