"""The three-way merge of one file: applying a change to a version that has itself changed since."""

import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

from autodev.workspace.git.client import Git


class File(NamedTuple):
    """One version of a file or a link, in memory."""

    mode: int  # as in `st_mode`
    content: bytes  # or a link's target


class Edit(NamedTuple):
    """A file before and after a change. None stands for no file."""

    old: File | None
    new: File | None


class Conflict(Exception):
    """A change cannot be merged. The message says why, in words that follow the file's name."""


def merge(old: File | None, new: File | None, current: File | None) -> File | None:
    """Apply the change from `old` to `new` to `current`, and return the result. None stands for no file."""
    if _is_same(current, new):
        return current
    if old and new and current and all(stat.S_ISREG(file.mode) for file in (old, new, current)):
        return File(_merge_modes(old, new, current), _merge_contents(old.content, new.content, current.content))
    # An addition, a deletion or a link cannot be merged line by line.
    if _is_same(current, old):
        return new
    if not old:
        raise Conflict("already exists")
    raise Conflict("was changed" if current else "was deleted or moved")


def _merge_modes(old: File, new: File, current: File) -> int:
    """Return the current permissions, with any change of the executable bit."""
    if _is_executable(old) == _is_executable(new):
        return current.mode
    if _is_executable(new):
        execute_for_readers = (current.mode & 0o444) >> 2
        return current.mode | execute_for_readers
    return current.mode & ~0o111


def _merge_contents(old: bytes, new: bytes, current: bytes) -> bytes:
    if current == old:
        return new
    if new in (old, current):
        return current
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in {"current": current, "old": old, "new": new}.items():
            Path(scratch, name).write_bytes(content)
        process = Git.isolated(Path(scratch)).run("merge-file", "--stdout", "current", "old", "new")
    if process.returncode != 0:
        raise Conflict("was changed in the same place")
    return process.stdout


def _is_executable(file: File) -> bool:
    return bool(file.mode & stat.S_IXUSR)


def _is_same(first: File | None, second: File | None) -> bool:
    """Compare two files in all that git records: the content, the type and the executable bit."""
    if first is None or second is None:
        return first is second
    return (
        first.content == second.content
        and stat.S_IFMT(first.mode) == stat.S_IFMT(second.mode)
        and _is_executable(first) == _is_executable(second)
    )
