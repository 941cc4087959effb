"""Copying the user's files one by one, with their permissions and times. A link is copied and never followed.

A file is hashed as it is copied. If it has the content that the user's git has stored for it, its entry for a git index
is made here, so that git need not read the copy again. No file is trusted to be unchanged because of its times.

For a large tree, `file_copy` runs this as a script in several processes. So it imports only the standard library.
"""

import errno
import hashlib
import os
import pickle
import stat
import struct
import sys
from dataclasses import dataclass, field

_CHUNK_BYTES = 2**20
_SHA1_ID_LENGTH = 40
_NS_PER_SECOND = 10**9
# An index entry has ten numbers of 32 bits, the id, the path's length and the path. See `man gitformat-index`.
_ENTRY_NUMBERS = struct.Struct(">10I")
_LOW_32_BITS = 2**32 - 1
_MAX_STORED_PATH_LENGTH = 0xFFF
_ENTRY_ALIGNMENT = 8


@dataclass
class CopiedFiles:
    """What became of the files that were to be copied. One that has gone since it was listed is in no list."""

    paths: list[str] = field(default_factory=list)  # all that were copied
    unreadable: list[str] = field(default_factory=list)
    index_entries: list[bytes] = field(default_factory=list)  # of the copied files whose content git has
    not_indexed: list[str] = field(default_factory=list)  # the other copied files


def copy_batch(repository: str, copy: str, files: list[tuple[str, str]]) -> CopiedFiles:
    """Copy files, and create their folders. Each path comes with its id in the user's index, or with ""."""
    copied = CopiedFiles()
    for folder in dict.fromkeys(path.rpartition("/")[0] for path, _ in files):
        os.makedirs(f"{copy}/{folder}", exist_ok=True)
    for path, stored_id in files:
        source = f"{repository}/{path}"
        target = f"{copy}/{path}"
        try:
            status = _copy_file(source, target, stored_id)
        except PermissionError:
            copied.unreadable.append(path)
            continue
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            continue  # the user has moved or deleted it since it was listed
        except OSError as error:
            is_link = error.errno == errno.ELOOP  # how O_NOFOLLOW refuses one
            if not is_link:
                raise
            os.symlink(os.readlink(source), target)
            status = None
        copied.paths.append(path)
        if status:
            copied.index_entries.append(_index_entry(path, stored_id, status))
        else:
            copied.not_indexed.append(path)
    return copied


def start_hash(content: bytes, like_id: str) -> "hashlib._Hash":
    """Hash `content` with the function that made another of git's ids."""
    if len(like_id) == _SHA1_ID_LENGTH:
        return hashlib.sha1(content, usedforsecurity=False)
    return hashlib.sha256(content)


def _copy_file(source: str, target: str, stored_id: str) -> os.stat_result | None:
    """Copy one regular file. Return the status of the copy if its content has the id `stored_id`.

    `shutil.copy2` makes more system calls, which are most of the cost of a small file.
    """
    reader = os.open(source, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        status = os.fstat(reader)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(source)
        mode = status.st_mode & 0o777
        remaining = status.st_size
        digest = start_hash(b"blob %d\0" % remaining, like_id=stored_id)
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
        try:
            while remaining and (chunk := os.read(reader, min(remaining, _CHUNK_BYTES))):
                remaining -= len(chunk)
                if stored_id:
                    digest.update(chunk)
                while chunk:
                    chunk = chunk[os.write(writer, chunk) :]
            # Times are kept, so that build tools do not take the ignored build products for stale.
            os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
            copy_status = os.fstat(writer)
            if copy_status.st_mode & 0o777 != mode:  # the umask has taken some permissions away
                os.fchmod(writer, mode)
                copy_status = os.fstat(writer)
            return copy_status if digest.hexdigest() == stored_id else None
        finally:
            os.close(writer)
    finally:
        os.close(reader)


def _index_entry(path: str, object_id: str, status: os.stat_result) -> bytes:
    """Encode a regular file's entry for version 2 of git's index."""
    name = os.fsencode(path)
    changed_seconds, changed_ns = divmod(status.st_ctime_ns, _NS_PER_SECOND)
    modified_seconds, modified_ns = divmod(status.st_mtime_ns, _NS_PER_SECOND)
    numbers = _ENTRY_NUMBERS.pack(
        changed_seconds & _LOW_32_BITS,
        changed_ns,
        modified_seconds & _LOW_32_BITS,
        modified_ns,
        status.st_dev & _LOW_32_BITS,
        status.st_ino & _LOW_32_BITS,
        0o100755 if status.st_mode & stat.S_IXUSR else 0o100644,
        status.st_uid,
        status.st_gid,
        status.st_size & _LOW_32_BITS,
    )
    entry = numbers + bytes.fromhex(object_id) + min(len(name), _MAX_STORED_PATH_LENGTH).to_bytes(2) + name
    return entry + bytes(_ENTRY_ALIGNMENT - len(entry) % _ENTRY_ALIGNMENT)


def main() -> None:
    """Read the arguments of `copy_batch`, and print the fields of its result or its error. Both are pickled."""
    try:
        result: object = vars(copy_batch(*pickle.load(sys.stdin.buffer)))
    except OSError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    main()
