"""Copying the files that git tracks, or would."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path

from autodev.core.machine import copy_bytes


def make_folders(copy: Path, folders: Iterable[str]) -> None:
    for folder in folders:
        (copy / folder).mkdir(parents=True, exist_ok=True)


def copy_files(repository: Path, paths: Iterable[str], copy: Path, unreadable: list[str]) -> list[str]:
    """Into folders that exist. Returns the files that it copied, and adds those that it may not read to a list."""
    copied = []
    for path in paths:
        source, target = f"{repository}/{path}", f"{copy}/{path}"
        try:
            _copy_file(source, target)
        except PermissionError:
            unreadable.append(path)
            continue
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            continue  # the user is at work too
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            os.symlink(os.readlink(source), target)
        copied.append(path)
    return copied


def _copy_file(source: str, target: str) -> None:
    """`shutil.copy2` makes many more system calls, which is most of the cost on a tree of small files."""
    with open(os.open(source, os.O_RDONLY | os.O_NOFOLLOW), "rb", 0) as reader, open(target, "wb", 0) as writer:
        found = os.fstat(reader.fileno())
        copy_bytes(reader.fileno(), writer.fileno(), found.st_size)
        os.chmod(writer.fileno(), found.st_mode & 0o777)
        # Times are kept, so that build tools do not take the ignored build products for stale.
        os.utime(writer.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))
