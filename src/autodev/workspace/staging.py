"""Taking files out of the agent's copy, for git to store.

A background job could swap a folder for a link between git's check of a path and its reading of it, and so get a
file of the host's into a snapshot. Here each part of a path is opened from the one before, and no link is followed.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from autodev.core.machine import OPEN_FOLDER, copy_bytes

NEW_FILE_BYTES = 32 * 2**20
_COMPILED = b"\x7fELF"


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
