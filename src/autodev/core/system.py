"""Files and facts of the host's operating system, which may be Linux or macOS."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

IS_LINUX = sys.platform == "linux"
OPEN_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


def copy_bytes(source: int, target: int, size: int) -> None:
    """Copy up to `size` bytes between two open files. Only Linux can do that within the kernel."""
    while size > 0:
        if IS_LINUX:
            sent = os.sendfile(target, source, None, size)
        else:
            sent = os.write(target, os.read(source, min(size, 2**20)))
        if not sent:
            return
        size -= sent


@contextmanager
def atomic_replacement(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write. It then replaces `path` in one step, so no reader sees half a file."""
    temporary = path.with_name(f"{path.name}.{os.urandom(4).hex()}.part")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that a reader sees all of the old content or all of the new."""
    with atomic_replacement(path) as temporary:
        temporary.write_bytes(data)


def count_cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if IS_LINUX else os.cpu_count() or 1


@cache
def boot_id() -> str:
    """Return an id that changes when the machine restarts, and differs in a virtual machine on it."""
    if IS_LINUX:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return subprocess.run(
        ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], capture_output=True, text=True
    ).stdout.strip()


def remove_folder(folder: Path) -> None:
    """Remove a folder as far as that is possible, even where a sandbox has taken away its permissions."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # Overlays and some build tools leave folders that even their owner may not enter or change.
        for parent, subfolders, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in subfolders):
                with suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
