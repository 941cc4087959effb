"""Telling that a small tree has not changed, in a fraction of the time that it takes to start git."""

import os
import time
from pathlib import Path

_MAX_ENTRIES = 500  # beyond that, git is quicker
_NS_PER_SECOND = 10**9
_FINE_CLOCK_TICK_NS = 50 * 10**6
_COARSE_CLOCK_TICK_NS = 2 * _NS_PER_SECOND  # for a file system that records only whole seconds

Fingerprint = dict[str, tuple[int, int, int]]  # each path's inode, size and change time


def fingerprint(top: Path) -> Fingerprint | None:
    """Describe the files under `top`, apart from its `.git`. Return None where only git can tell what has changed.

    Two fingerprints are equal only if nothing changed in between, as no command can set a change time back.
    """
    result: Fingerprint = {}
    git_dir = f"{top}/.git"
    now_ns = time.time_ns()
    pending = [str(top)]
    try:
        while pending:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    if entry.path == git_dir:
                        continue
                    status = entry.stat(follow_symlinks=False)
                    if len(result) == _MAX_ENTRIES or _is_too_recent(status.st_ctime_ns, now_ns):
                        return None
                    result[entry.path] = (status.st_ino, status.st_size, status.st_ctime_ns)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
    except OSError:
        return None  # a folder is unreadable, or a background job is moving files
    return result


def _is_too_recent(changed_ns: int, now_ns: int) -> bool:
    """Tell whether a second change could fall in the same tick of the file system's clock, and so go unnoticed."""
    has_fraction = changed_ns % _NS_PER_SECOND != 0
    tick_ns = _FINE_CLOCK_TICK_NS if has_fraction else _COARSE_CLOCK_TICK_NS
    return changed_ns > now_ns - tick_ns
