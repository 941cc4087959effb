"""Projects that are not git repositories. Nothing of git's is ever written in such a folder."""

import hashlib
import os
import tempfile
from pathlib import Path

from autodev.workspace.git.client import Git


def is_plain_folder(project: Path) -> bool:
    """Tell whether a project's root has no `.git`."""
    return not os.path.lexists(project / ".git")


def state_folder(project: Path) -> Path:
    """Return the folder for what a repository would keep in its git directory. A run in the project creates it.

    It is outside the project, where no patch can write, and is the same for every AUTODEV_HOME.
    """
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "autodev/folders", hashlib.sha256(os.fsencode(project)).hexdigest()[:32])


def temporary_git_directory() -> "tempfile.TemporaryDirectory[str]":
    """Make an empty git directory, with which git can read a plain folder's ignore rules."""
    folder = tempfile.TemporaryDirectory(prefix="autodev-")
    Git.isolated(Path(folder.name))("init", "--quiet", "--bare", "--template=")
    return folder
