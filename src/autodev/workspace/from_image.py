"""Copying a repository out of a container image.

Its git directory is a stranger's, and the host runs git on it. So only its history is kept.
"""

import hashlib
import os
import re
import secrets
import shutil
from pathlib import Path, PurePosixPath

from autodev.core.concurrency import run_in_thread
from autodev.core.system import remove_folder
from autodev.sandbox.backends.container import ContainerBackend
from autodev.sandbox.backends.images import copy_out
from autodev.workspace.git.client import Git

_HISTORY_PATHS = ("HEAD", "index", "objects", "refs", "packed-refs", "shallow", "info/exclude")


async def extract_repository(backend: ContainerBackend, image: str, folder: str, cache: Path) -> Path:
    """Copy the repository at `folder` of an image into `cache`, unless it is there, and return its path."""
    key = hashlib.sha256(f"{image} {folder}".encode()).hexdigest()[:16]
    target = cache / key / PurePosixPath(folder).name
    if target.exists():
        return target
    cache.mkdir(mode=0o700, exist_ok=True)
    staging = target.parent / f".part-{secrets.token_hex(4)}"
    staging.mkdir(parents=True)
    try:
        await copy_out(backend, image, folder, staging / "files")
        await run_in_thread(sanitize_git_dir, staging / "files", staging / "git")
        try:
            (staging / "files").rename(target)
        except OSError:
            if not target.exists():  # if it does, another run was quicker
                raise
    finally:
        remove_folder(staging)
    return target


def sanitize_git_dir(repository: Path, quarantine: Path) -> None:
    """Replace a repository's `.git` with one that has its history, but no settings, hooks or links to other folders.

    The rest of the old `.git` is left at `quarantine`, a path that must not exist yet.
    """
    git_dir = repository / ".git"
    if git_dir.is_dir() and not git_dir.is_symlink():
        git_dir.rename(quarantine)
    _remove_unsafe_entries(repository, allow_links=True)
    _remove_unsafe_entries(quarantine, allow_links=False)
    Git.isolated(repository)("init", "--quiet", "--template=", f"--object-format={_object_format(quarantine)}")
    remove_folder(quarantine / "objects/info")  # its `alternates` could name any folder of the host
    for name in _HISTORY_PATHS:
        if (quarantine / name).exists():
            remove_folder(git_dir / name)
            (git_dir / name).parent.mkdir(exist_ok=True)
            shutil.move(quarantine / name, git_dir / name)


def _remove_unsafe_entries(top: Path, allow_links: bool) -> None:
    """Remove every `.git` under `top`. Without `allow_links`, also remove links, named pipes and devices."""
    for parent, subfolders, names in os.walk(top):
        for name in (*subfolders, *names):
            path = Path(parent, name)
            is_plain = not path.is_symlink() and (path.is_file() or path.is_dir())
            if name != ".git" and (is_plain or allow_links):
                continue
            if is_plain and path.is_dir():
                remove_folder(path)
            else:
                path.unlink()


def _object_format(git_dir: Path) -> str:
    """Find a git directory's hash algorithm without letting git read its settings."""
    config = git_dir / "config"
    if config.is_file() and re.search(rb"objectformat *= *sha256", config.read_bytes(), re.IGNORECASE):
        return "sha256"
    return "sha1"
