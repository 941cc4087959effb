"""The system calls with which files are safely replaced, and their substitutes where a file system lacks them."""

import ctypes
import errno
import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from autodev.core.system import IS_LINUX

_AT_FDCWD = -100
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS
_NO_REPLACE = 1 if IS_LINUX else 4  # RENAME_NOREPLACE, RENAME_EXCL
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM)
_FOLDER_STAYS = (errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY, errno.EACCES, errno.EPERM)


def swap_in(source: Path, target: Path, backup: Path) -> None:
    """Move `source` to `target`. Whatever was at `target` ends up at `source` or at `backup`, and is not destroyed."""
    if not _rename_with_flag(source, target, _EXCHANGE):
        # Between these two steps there is no file. If a program creates one, the second step fails.
        os.rename(target, backup)
        move_to_free_name(source, target)


def move_to_free_name(source: Path, target: Path) -> None:
    """Move `source` to `target`, or raise FileExistsError if something is there."""
    if _rename_with_flag(source, target, _NO_REPLACE):
        return
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        # A folder, or a file system without hard links. Only here is there a moment between the check and the move.
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from None
        os.rename(source, target)
    else:
        os.unlink(source)


def is_open_for_writing(path: Path) -> bool | None:
    """Tell whether any program has a regular file open for writing. Return None if the system does not say."""
    if not IS_LINUX:
        return None
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        # If a program opens the file during the lease, we get a signal. The default one, SIGIO, would kill us.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)  # refused while there is a writer
    except BlockingIOError:
        # NFS and SMB also refuse whenever the server has not delegated the file.
        return True if _grants_leases(os.fstat(descriptor).st_dev) else None
    except OSError:  # the file is another user's, or its file system has no leases
        return None
    finally:
        os.close(descriptor)
    return False


def write_new_file(path: Path, content: bytes) -> None:
    """Create a file that only the user can read. It is not yet synced."""
    with naming(path), open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with naming(path):
            os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)


def remove_if_empty(folder: Path) -> None:
    """Remove a folder, unless it is not there, holds something, or is not this user's to remove."""
    try:
        os.rmdir(folder)
    except OSError as error:
        if error.errno not in _FOLDER_STAYS:
            raise


def remove_empty_tree(folder: Path) -> None:
    """Remove the folders in a tree that hold no file."""
    for inner, _, _ in os.walk(folder, topdown=False):
        remove_if_empty(Path(inner))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make any OSError name `path`. A failed write names no file, and a temporary name would not help the user."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


def _rename_with_flag(source: Path, target: Path, flag: int) -> bool:
    """Rename in one step. Return False if the system or the file system does not have the flag."""
    libc = _libc()
    if hasattr(libc, "renameat2"):
        result = libc.renameat2(_AT_FDCWD, bytes(source), _AT_FDCWD, bytes(target), flag)
    elif hasattr(libc, "renamex_np"):
        result = libc.renamex_np(bytes(source), bytes(target), flag)
    else:
        return False
    if result == 0:
        return True
    number = ctypes.get_errno()
    if number in _UNSUPPORTED:
        return False
    raise OSError(number, os.strerror(number), str(target))


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


@cache
def _grants_leases(device: int) -> bool:
    """Tell whether a device's file system refuses a lease only because of a writer."""
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    for mount in Path("/proc/self/mountinfo").read_bytes().splitlines():
        if mount.split()[2] == number:
            return not mount.partition(b" - ")[2].startswith((b"nfs", b"cifs", b"smb"))
    return True
