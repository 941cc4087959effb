"""The three-way merge of files: applying a change to a version that has itself changed since."""

import stat
from collections.abc import Mapping
from typing import NamedTuple

from autodev.workspace.git.line_merge import MergeInput, merge_lines


class File(NamedTuple):
    """One version of a file or a link, in memory."""

    mode: int  # as in `st_mode`
    content: bytes  # or a link's target

    def is_same_to_git(self, other: "File") -> bool:
        """Compare two files in all that git records: the content, the type and the executable bit."""
        return (
            self.content == other.content
            and stat.S_IFMT(self.mode) == stat.S_IFMT(other.mode)
            and _is_executable(self) == _is_executable(other)
        )


class Edit(NamedTuple):
    """A file before and after a change. None stands for no file."""

    old: File | None
    new: File | None


class Versions(NamedTuple):
    """A file before and after a change, and the version that is to get that change. None stands for no file."""

    old: File | None
    new: File | None
    current: File | None


class Conflict(Exception):
    """A change cannot be merged. The message says why, in words that follow the file's name."""


def merge(old: File | None, new: File | None, current: File | None) -> File | None:
    """Apply the change from `old` to `new` to `current`, and return the result. None stands for no file."""
    result = merge_all({"": Versions(old, new, current)})[""]
    if isinstance(result, Conflict):
        raise result
    return result


def merge_all(files: Mapping[str, Versions]) -> dict[str, File | Conflict | None]:
    """Merge many files, far more quickly than one by one. A conflict is returned, not raised."""
    inputs = (_input_for_line_merge(versions) for versions in files.values())
    merged_lines = merge_lines(contents for contents in inputs if contents)
    return {path: _merge_one(versions, merged_lines) for path, versions in files.items()}


def _input_for_line_merge(versions: Versions) -> MergeInput | None:
    """Return the contents of three regular files that all differ, and None for anything else."""
    contents = [file.content for file in versions if file and stat.S_ISREG(file.mode)]
    return MergeInput(*contents) if len(set(contents)) == 3 else None


def _merge_one(versions: Versions, merged_lines: Mapping[MergeInput, bytes | None]) -> File | Conflict | None:
    old, new, current = versions
    if _is_same(current, new):
        return current
    if old and new and current and all(stat.S_ISREG(file.mode) for file in (old, new, current)):
        content = _merge_contents(MergeInput(old.content, new.content, current.content), merged_lines)
        if content is None:
            return Conflict("was changed in the same place")
        return File(_merge_modes(old, new, current), content)
    # An addition, a deletion or a link cannot be merged line by line.
    if _is_same(current, old):
        return new
    if not old:
        return Conflict("already exists")
    return Conflict("was changed" if current else "was deleted or moved")


def _merge_modes(old: File, new: File, current: File) -> int:
    """Return the current permissions, with any change of the executable bit."""
    if _is_executable(old) == _is_executable(new):
        return current.mode
    if _is_executable(new):
        execute_for_readers = (current.mode & 0o444) >> 2
        return current.mode | execute_for_readers
    return current.mode & ~0o111


def _merge_contents(contents: MergeInput, merged_lines: Mapping[MergeInput, bytes | None]) -> bytes | None:
    if contents.current == contents.old:
        return contents.new
    if contents.new in (contents.old, contents.current):
        return contents.current
    return merged_lines[contents]


def _is_executable(file: File) -> bool:
    return bool(file.mode & stat.S_IXUSR)


def _is_same(first: File | None, second: File | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.is_same_to_git(second)
