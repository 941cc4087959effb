"""What differs between two snapshots, file by file, cut to a size that a page can show.

Git's output is only split at each file and counted. Parsing each line would be slow for a large patch, most of which
is cut off anyway.
"""

import re
from collections.abc import Sequence
from typing import Any

from autodev.store.store import RunDirectory
from autodev.workspace.git.client import GitError
from autodev.workspace.git.objects import SnapshotStore

Json = dict[str, Any]
MAX_DIFF_LENGTH = 1_000_000
_MAX_FILE_LENGTH = 200_000
_MAX_FILES = 1000
# Git takes a file above the threshold for binary, and so does not read it.
_COMMAND = ("-c", "core.bigFileThreshold=8m", "diff-tree", "--stdin", "-r")
_TREE_PAIR_LINE = re.compile(r"^[0-9a-f]{40,64} [0-9a-f]{40,64}\n", re.MULTILINE)
_FILE_START = re.compile(r"^diff --git ", re.MULTILINE)
_HEADER_FIELD = re.compile(r"^((?:new|old|new file|deleted file) mode|rename from|rename to) (.*)", re.MULTILINE)
# A line of a file that ends in a bare LF. One that is followed by "\ No newline at end of file" has no end.
_UNIX_LINE = re.compile(r"^[-+ ].*(?<!\r)\n(?!\\)", re.MULTILINE)
_KINDS = {"new file mode": "added", "deleted file mode": "deleted", "rename from": "renamed"}


def diff(run: RunDirectory, old_tree: str, new_tree: str, max_length: int = MAX_DIFF_LENGTH) -> Json:
    """Return the diff between two trees, with at most `max_length` characters of its lines."""
    return diffs(run, [(old_tree, new_tree)], max_length)[0]


def diffs(run: RunDirectory, tree_ranges: Sequence[tuple[str, str]], max_length: int = MAX_DIFF_LENGTH) -> list[Json]:
    """Return a diff for each pair of trees, from a single call of git. A pair that git has lost gets an `error`."""
    patches = _compare_pairs(run, tree_ranges, "--patch", "--find-renames", "--no-prefix")
    if len(patches) == len(tree_ranges):
        return [_describe_patch(patch, max_length) for patch in patches]
    if len(tree_ranges) > 1:
        # Git does not say which pair it has lost, so each is asked for by itself.
        return [diff(run, old, new, max_length) for old, new in tree_ranges]
    return [{"error": "Git no longer has these files. The repository may have been moved or cleaned since the run."}]


def changed_paths(run: RunDirectory, tree_ranges: Sequence[tuple[str, str]]) -> list[set[str]]:
    """Return the paths that differ in each pair of trees, from a single call of git. All are empty if it lost any."""
    listings = _compare_pairs(run, tree_ranges, "--name-only")
    if len(listings) != len(tree_ranges):
        return [set() for _ in tree_ranges]
    return [set(listing.splitlines()) for listing in listings]


def _compare_pairs(run: RunDirectory, tree_ranges: Sequence[tuple[str, str]], *options: str) -> list[str]:
    """Return git's output for each pair of trees. The list is too short if git has lost one of them."""
    pairs = "".join(f"{old} {new}\n" for old, new in tree_ranges)
    try:
        output = SnapshotStore(run.trees).git(*_COMMAND, *options, stdin=pairs.encode())
    except (GitError, FileNotFoundError):
        return []
    return _TREE_PAIR_LINE.split(output.decode(errors="backslashreplace"))[1:]


def _describe_patch(patch: str, max_length: int) -> Json:
    sections = _FILE_START.split(patch)[1:]
    files = []
    budget = max_length
    for section in sections[:_MAX_FILES]:
        file = _describe_file(section, min(budget, _MAX_FILE_LENGTH))
        files.append(file)
        budget -= len(file["text"])
    return {"files": files, "more": len(sections) - len(files)}


def _describe_file(section: str, max_length: int) -> Json:
    """Describe one file's part of a patch, which starts after "diff --git "."""
    header, marker, rest = section.partition("\n@@")
    hunks = marker + rest
    fields = dict(_HEADER_FIELD.findall(header))
    notes = []
    if "rename from" in fields:
        notes.append(f"Was {fields['rename from']}.")
    if "old mode" in fields:
        notes.append(f"Mode {fields['old mode']} became {fields['new mode']}.")
    if "\nBinary files " in header:
        notes.append("Binary, or too large to compare.")
    # Where line ends are mixed, they may be the very change, so they stay and are spelt out.
    if not _UNIX_LINE.search(hunks):
        hunks = hunks.replace("\r\n", "\n")
    text = hunks[: hunks.rfind("\n", 0, max_length) + 1]
    # Unless the file was renamed, the first line is its path twice. The path itself may hold spaces.
    path_twice = header.partition("\n")[0]
    return {
        "path": fields.get("rename to", path_twice[: len(path_twice) // 2]),
        "kind": next((kind for field, kind in _KINDS.items() if field in fields), "modified"),
        "added": hunks.count("\n+"),
        "removed": hunks.count("\n-"),
        "text": text.strip("\n"),
        "lines_left_out": hunks.count("\n", max(len(text), 1)),
        "note": " ".join(notes),
    }
