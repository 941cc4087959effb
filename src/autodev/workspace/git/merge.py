"""Carrying one file's change over to a version that has moved on."""

import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

from autodev.workspace.git.client import Git


class File(NamedTuple):
    mode: int  # as in `st_mode`
    content: bytes  # or a link's target


class Edit(NamedTuple):
    old: File | None
    new: File | None


class Conflict(Exception):
    """Says why, in words that follow the file's name."""


def merge(old: File | None, new: File | None, current: File | None) -> File | None:
    """What the file should become. None stands for no file."""
    if _same(current, new):
        return current
    if not (old and new and current) or not all(stat.S_ISREG(file.mode) for file in (old, new, current)):
        if _same(current, old):
            return new
        raise Conflict("already exists" if not old else "was changed" if current else "was deleted or moved")

    mode = current.mode
    if _executable(old) != _executable(new):
        mode = mode | (mode & 0o444) >> 2 if _executable(new) else mode & ~0o111
    if current.content == old.content:
        return File(mode, new.content)
    if new.content in (old.content, current.content):
        return File(mode, current.content)
    with tempfile.TemporaryDirectory() as scratch:
        versions = {"current": current, "old": old, "new": new}
        for name, file in versions.items():
            Path(scratch, name).write_bytes(file.content)
        merged = Git.isolated(Path(scratch)).run("merge-file", "--stdout", *versions)
    if merged.returncode:
        raise Conflict("was changed in the same place")
    return File(mode, merged.stdout)


def _executable(file: File) -> bool:
    return bool(file.mode & stat.S_IXUSR)


def _same(first: File | None, second: File | None) -> bool:
    """In all that git records."""
    if not (first and second):
        return first is second
    return first.content == second.content and not (first.mode ^ second.mode) & (0o170000 | stat.S_IXUSR)
