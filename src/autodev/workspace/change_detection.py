"""Telling that a small tree has not changed, in a fraction of the time that it takes to start git."""

import os
import time
from pathlib import Path

_MOST_ENTRIES = 500  # beyond that, git is quicker
# A second change within one tick of the file system's clock would leave a file's times as they are.
_FINE_TICK_NS, _COARSE_TICK_NS = 50 * 10**6, 2 * 10**9
Fingerprint = dict[str, tuple[int, int, int]]


def fingerprint(top: Path) -> Fingerprint | None:
    """Equal only if nothing changed in between, as no command can set a change time back. None if it cannot tell."""
    marks: Fingerprint = {}
    pending, git, now = [str(top)], f"{top}/.git", time.time_ns()
    try:
        while pending:
            with os.scandir(pending.pop()) as entries:
                for entry in (entry for entry in entries if entry.path != git):
                    changed = (found := entry.stat(follow_symlinks=False)).st_ctime_ns
                    tick = _FINE_TICK_NS if changed % 10**9 else _COARSE_TICK_NS
                    if len(marks) == _MOST_ENTRIES or changed > now - tick:
                        return None
                    marks[entry.path] = found.st_ino, found.st_size, changed
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
    except OSError:
        return None
    return marks
