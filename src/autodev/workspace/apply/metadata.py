"""What a file or folder has besides its content, and git does not record: owner, permissions, extended attributes."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from autodev.core.system import IS_LINUX

_NOT_POSSIBLE = (errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.EINVAL, errno.ENODATA, errno.ENOSYS)
# These vouch for one content, and the kernel too drops or renews them when a file is written.
_BOUND_TO_CONTENT = ("security.capability", "security.ima", "security.evm")


@dataclass(frozen=True)
class Metadata:
    """The owner, the mode and the extended attributes of a file, link or folder."""

    user: int
    group: int
    mode: int  # as in `st_mode`
    attributes: dict[str, str] = field(default_factory=dict)  # each value is in hexadecimal


def read_metadata(path: Path) -> Metadata:
    """Read a path's metadata, without the attributes that this process may not read."""
    status = path.lstat()
    attributes = {}
    if IS_LINUX:  # Python has these calls nowhere else
        with _where_possible():
            for name in os.listxattr(path, follow_symlinks=False):
                if name not in _BOUND_TO_CONTENT:
                    with _where_possible():
                        attributes[name] = os.getxattr(path, name, follow_symlinks=False).hex()
    return Metadata(status.st_uid, status.st_gid, status.st_mode, attributes)


def owner_only(folder: Path, mode: int) -> Metadata:
    """Return the metadata for something new in `folder`: its owner. So root leaves the user's files theirs."""
    status = folder.lstat()
    return Metadata(status.st_uid, status.st_gid, mode)


def write_metadata(path: Path, metadata: Metadata) -> None:
    """Give a path as much of `metadata` as this process and the file system allow."""
    status = path.lstat()
    # A user who may not give a file away may still set its group.
    if status.st_gid != metadata.group:
        with _where_possible():
            os.lchown(path, -1, metadata.group)
    if status.st_uid != metadata.user:
        with _where_possible():
            os.lchown(path, metadata.user, -1)
    # "user.*" comes before the access list, "system.*", which may take away the permission to set it.
    for name, value in sorted(metadata.attributes.items(), reverse=True):
        with _where_possible():
            os.setxattr(path, name, bytes.fromhex(value), follow_symlinks=False)
    if not stat.S_ISLNK(status.st_mode):
        with _where_possible():
            os.chmod(path, stat.S_IMODE(metadata.mode))


def remove_access_list(path: Path) -> None:
    """Remove the access list that a new file got from its folder, as the file that it stands for may have had none."""
    if IS_LINUX:
        with _where_possible():
            os.removexattr(path, "system.posix_acl_access", follow_symlinks=False)


@contextmanager
def _where_possible() -> Iterator[None]:
    """Ignore a lack of permission or of support, but not other errors, such as a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_POSSIBLE:
            raise
