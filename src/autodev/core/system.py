"""Files and facts of the host's operating system, which may be Linux or macOS."""

import errno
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
# Less free space than this counts as a full disk.
_MIN_FREE_BYTES = 2**20


def store_home() -> Path:
    """Return the folder that AUTODEV_HOME names, or else AutoDev's in the user's data folder."""
    import platformdirs

    chosen = os.environ.get("AUTODEV_HOME")
    home = Path(chosen).expanduser() if chosen else platformdirs.user_data_path("autodev")
    return home.resolve()


def is_disk_full(path: Path) -> bool:
    """Whether the disk that holds `path` has next to no space left, or can hold no more files."""
    disk = os.statvfs(path)
    is_root = os.geteuid() == 0
    free_bytes = (disk.f_bfree if is_root else disk.f_bavail) * disk.f_frsize
    free_files = disk.f_ffree if is_root else disk.f_favail
    # Some file systems report no size, or no number of files.
    return (disk.f_blocks > 0 and free_bytes < _MIN_FREE_BYTES) or (disk.f_files > 0 and free_files == 0)


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Put `path` in an OSError that names no file. A failed write names none, and the user needs to know the disk."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def sync_path(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with naming_errors(path):
            os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def sync_tree(top: Path) -> None:
    """Sync each file and folder under `top`, and then `top` itself."""
    for folder, _, names in os.walk(top, topdown=False):
        for path in (*(Path(folder, name) for name in names), Path(folder)):
            with suppress(FileNotFoundError):  # it was a temporary one
                sync_path(path)


def sync_parents(path: Path) -> None:
    """Sync the folders that lead to `path`. One that the user may not write cannot be new, and ends the search."""
    for folder in path.parents:
        if not os.access(folder, os.R_OK | os.W_OK):
            return
        sync_path(folder)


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
        with naming_errors(path):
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
