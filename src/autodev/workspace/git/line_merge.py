"""The three-way merge of file contents, line by line, with the results of `git merge-file`.

Starting git once for each of thousands of files is slow. So for many files, git compares them all in one call, with the
algorithm that `merge-file` uses, and the hunks are put together here. A file in which the two sides' hunks touch or
overlap still goes to `merge-file`.
"""

import errno
import os
import re
import tempfile
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from autodev.core.errors import is_full_disk
from autodev.workspace.git.client import Git, GitError

_MIN_BATCH = 5  # a batch starts git four times
_MAX_BATCH = 500  # `git fast-import` takes quadratic time in the size of a folder
_BINARY_CHECK_BYTES = 8000  # as in git
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


class MergeInput(NamedTuple):
    """The contents of one file: before a change, after it, and in the version that is to get the change."""

    old: bytes
    new: bytes
    current: bytes


class _LineChange(NamedTuple):
    """The old lines from `start` up to `end`, counted from 0, and the text that replaces them."""

    start: int
    end: int
    text: bytes


def merge_lines(files: Iterable[MergeInput]) -> dict[MergeInput, bytes | None]:
    """Return the merged content of each file, or None where there is a conflict."""
    results: dict[MergeInput, bytes | None] = dict.fromkeys(files)
    texts = [file for file in results if not any(b"\0" in content[:_BINARY_CHECK_BYTES] for content in file)]
    for start in range(0, len(texts), _MAX_BATCH):
        batch = texts[start : start + _MAX_BATCH]
        with tempfile.TemporaryDirectory() as scratch:
            if len(batch) >= _MIN_BATCH:
                results.update(_merge_batch(Path(scratch), batch))
            for file in batch:
                if results[file] is None:
                    results[file] = _merge_file(Path(scratch), file)
    return results


def _merge_file(scratch: Path, file: MergeInput) -> bytes | None:
    for name, content in file._asdict().items():
        (scratch / name).write_bytes(content)
    process = Git.isolated(scratch).run("merge-file", "--stdout", "current", "old", "new")
    return process.stdout if process.returncode == 0 else None


def _merge_batch(scratch: Path, files: list[MergeInput]) -> dict[MergeInput, bytes | None]:
    """Merge the files whose hunks are apart from each other. The others get None."""
    # Otherwise glibc hands zlib's buffers back to the kernel after each file, which slows git down.
    git = Git.isolated(scratch, MALLOC_TOP_PAD_=str(2**22))
    stream = []
    for side, contents in zip(MergeInput._fields, zip(*files, strict=True), strict=True):
        stream.append(b"commit refs/heads/%b\ncommitter a <a> 0 +0000\ndata 0\n" % side.encode())
        for number, content in enumerate(contents):
            stream.append(b"M 100644 inline %d\ndata %d\n%b\n" % (number, len(content), content))
    try:
        git("init", "--quiet", "--bare", "--template=")
        options = ("-c", "core.compression=0", "-c", "fastimport.unpackLimit=0")
        git(*options, "fast-import", "--quiet", "--depth=0", stdin=b"".join(stream))
    except GitError as error:
        if is_full_disk(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch.parent)) from None
        raise
    in_new = _changes(git, "new")
    in_current = _changes(git, "current")
    return {file: _join(file.old, {*in_new[number], *in_current[number]}) for number, file in enumerate(files)}


def _changes(git: Git, side: str) -> dict[int, list[_LineChange]]:
    """Compare the branch `side` with the branch "old". Return each file's changes, by the file's number."""
    # With no line of context, git would first cut off the files' common end, which can move a hunk.
    diff = git("diff-tree", "-U1", "--text", "--diff-algorithm=myers", "--no-indent-heuristic", "old", side, "--")
    changes = {}
    for file_diff in (b"\n" + diff).split(b"\ndiff --git a/")[1:]:
        header, *hunks = file_diff.split(b"\n@@ -")
        changes[int(header.partition(b" ")[0])] = [change for hunk in hunks for change in _parse_hunk(hunk)]
    return changes


def _parse_hunk(hunk: bytes) -> list[_LineChange]:
    """Return the runs of changed lines in a hunk, which is given from after its "@@ -"."""
    header, *lines = hunk.removesuffix(b"\n").split(b"\n")
    first_line = int(header.partition(b" ")[0].partition(b",")[0])
    position = max(first_line - 1, 0)  # an empty file's first line is 0
    start = position
    added: list[bytes] = []
    changes = []
    for line, following in pairwise([*lines, b" ", b""]):
        if line.startswith(b"+"):
            has_no_newline = following.startswith(b"\\")
            added.append(line[1:] if has_no_newline else line[1:] + b"\n")
        elif line.startswith(b"-"):
            position += 1
        elif line.startswith(b" "):
            if added or position > start:
                changes.append(_LineChange(start, position, b"".join(added)))
            position += 1
            start = position
            added = []
    return changes


def _join(old: bytes, changes: set[_LineChange]) -> bytes | None:
    """Make all of the changes, or return None if two of them touch."""
    ordered = sorted(changes)
    if any(first.end >= second.start for first, second in pairwise(ordered)):
        return None
    lines = _LINE.findall(old)
    parts = []
    position = 0
    for change in ordered:
        parts += [*lines[position : change.start], change.text]
        position = change.end
    return b"".join(parts + lines[position:])
