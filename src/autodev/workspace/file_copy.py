"""Copying the user's files one by one, with their permissions and times. A link is copied and never followed."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path

from autodev.core.system import copy_bytes


def make_folders(copy: Path, folders: Iterable[str]) -> None:
    """Create each of `folders` within `copy`, unless it exists."""
    for folder in folders:
        (copy / folder).mkdir(parents=True, exist_ok=True)


def copy_files(repository: Path, paths: Iterable[str], copy: Path, unreadable: list[str]) -> list[str]:
    """Copy files into folders that already exist, and return the paths that were copied.

    A file that the user may not read is appended to `unreadable`.
    """
    copied = []
    for path in paths:
        source = f"{repository}/{path}"
        target = f"{copy}/{path}"
        try:
            _copy_file(source, target)
        except PermissionError:
            unreadable.append(path)
            continue
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            continue  # the user has moved or deleted it since it was listed
        except OSError as error:
            is_link = error.errno == errno.ELOOP  # how O_NOFOLLOW refuses one
            if not is_link:
                raise
            os.symlink(os.readlink(source), target)
        copied.append(path)
    return copied


def _copy_file(source: str, target: str) -> None:
    """Copy one regular file. `shutil.copy2` makes more system calls, which are most of the cost of a small file."""
    with (
        open(os.open(source, os.O_RDONLY | os.O_NOFOLLOW), "rb", buffering=0) as reader,
        open(target, "wb", buffering=0) as writer,
    ):
        status = os.fstat(reader.fileno())
        copy_bytes(reader.fileno(), writer.fileno(), status.st_size)
        os.chmod(writer.fileno(), status.st_mode & 0o777)
        # Times are kept, so that build tools do not take the ignored build products for stale.
        os.utime(writer.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
