"""Giving the user back the right to read a copy, after a command such as `chmod -R 644 .` has taken it away.

A patch holds no permissions but a file's executable bit, so this changes nothing in it. The copy is untrusted, and a
background job could swap a path for a link. So each path is reached from its open folder, and no link is followed.
"""

import os
import stat
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from autodev.core.system import IS_LINUX


def unlock(top: Path, skipped: Container[str] = ()) -> None:
    """Let the owner enter each folder and read each file, as far as possible. `skipped` is relative to `top`."""
    with suppress(OSError):
        _unlock_entry(str(top), None)
        for parent, folders, files, descriptor in os.fwalk(top):
            folders[:] = [name for name in folders if os.path.relpath(f"{parent}/{name}", top) not in skipped]
            for name in (*folders, *files):
                with suppress(OSError):  # it is gone, or belongs to another user
                    _unlock_entry(name, descriptor)


def _unlock_entry(name: str, folder: int | None) -> None:
    mode = os.lstat(name, dir_fd=folder).st_mode
    if stat.S_ISDIR(mode):
        needed = stat.S_IRUSR | stat.S_IXUSR
    elif stat.S_ISREG(mode):
        needed = stat.S_IRUSR
    else:
        return
    if mode & needed == needed:
        return
    new_mode = stat.S_IMODE(mode) | needed
    if not IS_LINUX:
        os.chmod(name, new_mode, dir_fd=folder, follow_symlinks=False)
        return
    # On Linux, chmod follows links. This descriptor stands for the entry itself, and needs no permission.
    descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    try:
        if os.fstat(descriptor).st_mode == mode:
            os.chmod(f"/proc/self/fd/{descriptor}", new_mode)
    finally:
        os.close(descriptor)
