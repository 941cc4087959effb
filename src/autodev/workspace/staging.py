"""Copying a file out of an agent's copy into a staging folder, from which git can safely store it.

A background job could swap a folder for a link between git's check of a path and its reading of it, and so get a
file of the host's into a snapshot. Here each part of a path is opened from the one before, and no link is followed.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from autodev.core.system import OPEN_FOLDER, copy_bytes

MAX_NEW_FILE_BYTES = 32 * 2**20
_ELF_HEADER = b"\x7fELF"  # how a compiled program or library begins
# The path leads nowhere, or has been swapped for something of another kind.
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO, errno.ESPIPE)

StagingResult = Literal["staged", "gone", "left out", "unreadable"]


def stage_file(copy: Path, path: str, staging: Path, is_new: bool) -> StagingResult:
    """Copy one file or link from `copy` to the same path in `staging`.

    A file is "left out" if it is new and compiled or very large. It is "gone" if there is no regular file or link at
    its path.
    """
    folder, name = os.path.split(path)
    target = staging / path
    with ExitStack() as stack:
        try:
            parent = stack.enter_context(_open_folder(copy, folder))
            mode = os.lstat(name, dir_fd=parent).st_mode
            if stat.S_ISLNK(mode):
                link_target = os.readlink(name, dir_fd=parent)
            elif stat.S_ISREG(mode):
                # These flags are for a link or a named pipe that has replaced the file since the line above.
                source = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
                stack.callback(os.close, source)
                size = os.fstat(source).st_size
                if is_new and (size > MAX_NEW_FILE_BYTES or _is_compiled(source)):
                    return "left out"
            else:
                return "gone"
        except OSError as error:
            return "gone" if error.errno in _NOT_THERE else "unreadable"

        # Only a race can put a link above a staged file, and it must not be written through.
        if os.path.realpath(target.parent) != str(target.parent):
            return "gone"
        target.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            target.symlink_to(link_target)
        else:
            with target.open("xb", buffering=0) as writer:
                os.chmod(writer.fileno(), 0o600 | (mode & stat.S_IXUSR))
                copy_bytes(source, writer.fileno(), size)
        return "staged"


def _is_compiled(descriptor: int) -> bool:
    return os.pread(descriptor, len(_ELF_HEADER), 0) == _ELF_HEADER


@contextmanager
def _open_folder(root: Path, folder: str) -> Iterator[int]:
    """Yield a descriptor of `folder` within `root`. Raise OSError if any part of its path is a link."""
    descriptor = os.open(root, OPEN_FOLDER)
    try:
        for part in folder.split("/"):
            if part:
                parent = descriptor
                descriptor = os.open(part, OPEN_FOLDER | os.O_NOFOLLOW, dir_fd=parent)
                os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)
