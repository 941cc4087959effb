"""Applying a patch file to a stored tree. No file is written, so a stranger's patch cannot reach the user's disk."""

import codecs
import os
import posixpath
import re
from collections.abc import Collection
from tempfile import TemporaryDirectory

from autodev.core.errors import DiskFullError, UsageError
from autodev.core.text import truncate_middle
from autodev.workspace.git.client import GitError
from autodev.workspace.git.objects import SnapshotStore

MAX_PATCH_BYTES = 16 * 2**20
_MAX_ERROR_LENGTH = 600
_NO_FILE = "/dev/null"
_GIT_HEADER = re.compile(rb"^diff --git (.*)", re.MULTILINE)
_HEADER_WITH_CRLF = re.compile(rb"^(diff --git |@@ -\d[\d,]* \+\d[\d,]* @@).*\r$", re.MULTILINE)
_PLAIN_HEADER = re.compile(rb"^--- ([^\t\n]++)(.*)\n\+\+\+ ([^\t\n]++)(.*)\n(?=@@ )", re.MULTILINE)
_HUNK_LINES = re.compile(rb"^@@ .*\n((?:(?!--- .*\n\+\+\+ )[-+ \\].*\n)++)", re.MULTILINE)
_LINE_END_IN_HUNK = re.compile(rb"^([-+ ].*)(?<!\r)\n(?!\\)", re.MULTILINE)


def apply_patch_file(trees: SnapshotStore, tree: str, patch: bytes, folder: str) -> str:
    """Return `tree` with a patch applied. The paths of a plain diff may start from `folder`, where the user is."""
    if len(patch) > MAX_PATCH_BYTES:
        raise UsageError(f"The patch is over {MAX_PATCH_BYTES >> 20} MB. Apply it on a branch, and verify the branch.")
    patch = _as_git_patch(patch, trees.files(tree), folder)
    if not patch.strip():
        return tree
    try:
        return _apply(trees, tree, patch)
    except DiskFullError:
        raise
    except GitError as error:
        stderr = error.stderr
    if new_tree := _try_to_apply(trees, tree, _with_crlf_in_hunks(patch)):
        return new_tree

    if re.search(rb"^\x1b\[[\d;]*m", patch, re.MULTILINE):
        raise UsageError("The patch holds a terminal's colour codes. Make it again with `git diff --no-color`.")
    if "No valid patches" in stderr or "unrecognized input" in stderr:
        raise UsageError("The patch holds no diff. Make one with `git diff`, `git format-patch` or `diff -u`.")
    if _try_to_apply(trees, tree, patch, "--reverse"):
        raise UsageError("Your files already hold this patch. Drop --patch to verify them, or take it out first.")
    cause = truncate_middle("; ".join(line.removeprefix("error: ") for line in stderr.split("\n")), _MAX_ERROR_LENGTH)
    raise UsageError(
        f"The patch does not apply ({cause}). Check out the commit that it was made for, or make it again."
    )


def _apply(trees: SnapshotStore, tree: str, patch: bytes, *options: str) -> str:
    with TemporaryDirectory(dir=trees.path) as scratch:
        git = trees.git_on(trees.path, GIT_INDEX_FILE=f"{scratch}/index")
        git("read-tree", tree)
        git("apply", "--cached", "--whitespace=nowarn", f"-p{_prefix_length(patch)}", *options, stdin=patch)
        return git.line("write-tree", "--missing-ok")


def _try_to_apply(trees: SnapshotStore, tree: str, patch: bytes, *options: str) -> str | None:
    try:
        return _apply(trees, tree, patch, *options)
    except DiskFullError:
        raise
    except GitError:
        return None


def _as_git_patch(patch: bytes, files: Collection[str], folder: str) -> bytes:
    """Undo what saving a patch may have done to it, and give the paths of a plain diff the form that git expects."""
    if patch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        patch = patch.decode("utf-16", errors="replace").encode()  # as PowerShell's `>` saves it
    patch = patch.removeprefix(codecs.BOM_UTF8)
    # A patch to a file with CRLF has that in its hunks alone. In a header, it shows that all lines were converted.
    if _HEADER_WITH_CRLF.search(patch):
        patch = patch.replace(b"\r\n", b"\n")
    if not patch.endswith(b"\n"):
        patch += b"\n"
    if _GIT_HEADER.search(patch):
        return patch
    existing = set(files)

    def with_git_paths(header: re.Match[bytes]) -> bytes:
        old = os.fsdecode(header[1]).strip('"')
        new = os.fsdecode(header[3]).strip('"')
        path = _patched_path(old, new, existing, folder)
        old_name = os.fsencode(old if old == _NO_FILE else f"a/{path}")
        new_name = os.fsencode(new if new == _NO_FILE else f"b/{path}")
        # The dates stay, as `diff -N` marks a missing file by its date.
        return b"--- %s%s\n+++ %s%s\n" % (old_name, header[2], new_name, header[4])

    return _PLAIN_HEADER.sub(with_git_paths, patch)


def _patched_path(old: str, new: str, files: Collection[str], folder: str) -> str:
    """Return the file that a plain diff changes. Its header may name a backup, or two copies of the whole tree."""
    names = [name for name in (new, old) if name != _NO_FILE] or [new]
    old_top, _, old_rest = old.partition("/")
    new_top, _, new_rest = new.partition("/")
    compares_two_trees = old_top == "a" or new_top == "b" or (old_rest and old_rest == new_rest and old_top != new_top)
    without_top = [name.partition("/")[2] or name for name in names]
    ordered = without_top + names if compares_two_trees else names + without_top
    candidates = [posixpath.normpath(posixpath.join(start, name)) for name in ordered for start in (".", folder)]
    if old == _NO_FILE:
        return candidates[0]
    return next((path for path in candidates if path in files), candidates[0])


def _prefix_length(patch: bytes) -> int:
    """Return how many folders come before each path. There is none in the output of `git diff --no-prefix`."""
    for header in _GIT_HEADER.finditer(patch):
        half = len(header[1]) // 2
        if header[1][:half] == header[1][half + 1 :]:
            return 0
    return 1


def _with_crlf_in_hunks(patch: bytes) -> bytes:
    """Return the patch for files that have CRLF on disk. git writes it with LF where it converts line ends."""

    def convert(hunk: re.Match[bytes]) -> bytes:
        return hunk[0].removesuffix(hunk[1]) + _LINE_END_IN_HUNK.sub(rb"\1\r\n", hunk[1])

    return _HUNK_LINES.sub(convert, patch)
