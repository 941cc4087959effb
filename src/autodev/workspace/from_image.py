"""Taking in a repository that is inside an image. Its git directory is a stranger's, and the host runs git on it."""

import hashlib
import os
import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path, PurePosixPath

from autodev.core.concurrency import run_in_thread
from autodev.core.system import remove_folder
from autodev.sandbox.backends.container import ContainerBackend
from autodev.sandbox.backends.images import copy_out
from autodev.workspace.git.client import Git

_HISTORY = ("HEAD", "index", "objects", "refs", "packed-refs", "shallow", "info/exclude")


async def extract_repository(backend: ContainerBackend, image: str, folder: str, cache: Path) -> Path:
    """Returns where it is on the host. It is copied once for each image."""
    target = cache / hashlib.sha256(f"{image} {folder}".encode()).hexdigest()[:16] / PurePosixPath(folder).name
    if not target.exists():
        cache.mkdir(0o700, exist_ok=True)
        (staged := target.parent / f".part-{secrets.token_hex(4)}").mkdir(parents=True)
        try:
            await copy_out(backend, image, folder, staged / "files")
            await run_in_thread(sanitize_git_dir, staged / "files", staged / "git")
            with suppress(OSError):  # another run was quicker
                (staged / "files").rename(target)
        finally:
            remove_folder(staged)
    return target


def sanitize_git_dir(repository: Path, spare: Path) -> None:
    """Keep the history, in a git directory of our own making: no settings, no hooks, no way to other folders."""
    git = repository / ".git"
    if git.is_dir() and not git.is_symlink():
        git.rename(spare)
    for top in (repository, spare):
        for parent, subfolders, names in os.walk(top):
            for path in (Path(parent, name) for name in (*subfolders, *names)):
                is_plain = not path.is_symlink() and (path.is_file() or path.is_dir())
                if path.name == ".git" or (top == spare and not is_plain):
                    remove_folder(path) if is_plain and path.is_dir() else path.unlink()
    settings = (spare / "config").read_bytes() if (spare / "config").is_file() else b""
    object_format = "sha256" if re.search(rb"objectformat *= *sha256", settings, re.IGNORECASE) else "sha1"
    Git.isolated(repository)("init", "--quiet", "--template=", f"--object-format={object_format}")
    remove_folder(spare / "objects/info")
    for name in (name for name in _HISTORY if (spare / name).exists()):
        remove_folder(git / name)
        (git / name).parent.mkdir(exist_ok=True)
        shutil.move(spare / name, git / name)
