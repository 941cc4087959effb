"""Telling that a small tree has not changed, in a fraction of the time that it takes to start git."""

import os
from pathlib import Path

_MAX_ENTRIES = 500  # beyond that, git is quicker

Fingerprint = dict[str, tuple[int, int, int]]  # each path's inode, size and change time


def fingerprint(top: Path) -> Fingerprint | None:
    """Describe the files under `top`, apart from its `.git`. Return None where only git can tell what has changed.

    Two fingerprints are equal only if nothing changed in between, as no command can set a change time back.
    """
    result: Fingerprint = {}
    git_dir = f"{top}/.git"
    pending = [str(top)]
    try:
        now_ns = _file_system_time(top.with_name(f"{top.name}.clock"))
        while pending:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    if entry.path == git_dir:
                        continue
                    status = entry.stat(follow_symlinks=False)
                    # A second change in the same tick of the file system's clock would go unnoticed.
                    if len(result) == _MAX_ENTRIES or status.st_ctime_ns >= now_ns:
                        return None
                    result[entry.path] = (status.st_ino, status.st_size, status.st_ctime_ns)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
    except OSError:
        return None  # a folder is unreadable, or a background job is moving files
    return result


def _file_system_time(clock: Path) -> int:
    """Return a time that no later change in the file system can be dated before, by touching the file `clock`."""
    clock.touch()
    # Since Linux 6.13, a file whose time has been read gets an exact one at its next change.
    clock.stat()
    clock.touch()
    return clock.stat().st_ctime_ns
