"""What differs between Linux and macOS.

Removing folders that a sandbox has had the use of.
"""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

IS_LINUX = sys.platform == "linux"
OPEN_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


def copy_bytes(source: int, target: int, size: int) -> None:
    """Between open files. Only Linux can do that within the kernel."""
    while size > 0 and (
        sent := os.sendfile(target, source, None, size)
        if IS_LINUX
        else os.write(target, os.read(source, min(size, 2**20)))
    ):
        size -= sent


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if IS_LINUX else os.cpu_count() or 1


@cache
def boot_id() -> str:
    """Changes when the machine restarts, and differs in a virtual machine on it."""
    if IS_LINUX:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return subprocess.run(
        ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], capture_output=True, text=True
    ).stdout.strip()


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # Overlays and some build tools leave folders that even their owner may not enter or change.
        for parent, subfolders, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in subfolders):
                with suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
