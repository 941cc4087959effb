"""Moving a patch from one tree onto another with git's three-way merge, and finding the conflict markers it leaves."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from autodev.core.errors import UsageError
from autodev.workspace.git.client import GitError, as_lines
from autodev.workspace.git.objects import Blob, SnapshotStore

# git writes these names after the markers.
_USER_SIDE = "autodev/user"
_AGENT_SIDE = "autodev/agent"
_OUTER_MARKER = re.compile(rb"^[ \t]*(?:<{7,}|>{7,}) autodev/(?:user|agent)\b", re.MULTILINE)
# A document may have such a line for its own reasons, as the underline of a heading.
_INNER_MARKER = re.compile(rb"^(?:={7}|\|{7} [0-9a-f]+(?::.*)?)\r?$", re.MULTILINE)
# If one side has a file where the other has a folder or a link, git moves the file to a name with such an ending.
_MOVED_ASIDE = re.compile(r"~autodev_(?:user|agent)(?:_\d+)?$")
_EXIT_CODE_FOR_CONFLICTS = 1
_EXIT_CODE_FOR_USAGE = 129


@dataclass(frozen=True)
class TreeMerge:
    """The files after a merge, with conflict markers where the two sides changed the same lines."""

    tree: str
    conflicts: tuple[str, ...]  # the paths
    messages: tuple[str, ...]  # git's description of each conflict


def merge_trees(trees: SnapshotStore, *, base: str, user: str, agent: str) -> TreeMerge:
    """Merge two trees that both come from `base`. Of a binary file that both changed, the user's version stays."""
    git = trees.git
    base_commit = git.line("commit-tree", "-m", "Base", base)
    updates = []
    for side, tree in ((_USER_SIDE, user), (_AGENT_SIDE, agent)):
        updates.append(f"update refs/{side} {git.line('commit-tree', '-p', base_commit, '-m', side, tree)}")
    git("update-ref", "--stdin", stdin=as_lines(updates))

    options = ("--write-tree", "--name-only", "--messages", "-z")
    process = git.run("-c", "merge.conflictStyle=diff3", "merge-tree", *options, _USER_SIDE, _AGENT_SIDE)
    if process.returncode == _EXIT_CODE_FOR_USAGE:
        raise UsageError("A rebase needs git 2.38 or later. Upgrade git, or start a new run.")
    if process.returncode not in (0, _EXIT_CODE_FOR_CONFLICTS) or not process.stdout:
        raise GitError("merge-tree", process.stderr.decode(errors="replace").strip())

    # The output is the tree, the paths with conflicts, an empty record, and then the messages.
    tree, *records = os.fsdecode(process.stdout).split("\0")
    end_of_paths = records.index("")
    conflicts = records[:end_of_paths]
    messages = []
    remaining = iter(records[end_of_paths + 1 : -1])
    for path_count in remaining:
        paths = [next(remaining) for _ in range(int(path_count))]
        kind = next(remaining)
        message = next(remaining)
        if kind.startswith("CONFLICT"):
            messages.append(message.strip())
            if not set(paths).intersection(conflicts):  # git lists no path for a conflict between whole folders
                conflicts += paths[:1]
    return TreeMerge(tree, tuple(conflicts), tuple(messages))


def files_with_markers(trees: SnapshotStore, base: str, tree: str, before_merge: Mapping[str, str]) -> list[str]:
    """Return the files to which the patch from `base` to `tree` adds a marker of `merge_trees`, in text or name.

    `before_merge` gives, for each path that had a conflict, the tree that holds the agent's version from before it.
    """
    changes = [change for change in trees.changes(base, tree) if change.new]
    contents = trees.read(blob for change in changes for blob in (change.old, change.new) if blob)

    def count(marker: re.Pattern[bytes], blob: Blob | None) -> int:
        return len(marker.findall(contents[blob])) if blob else 0

    marked = []
    for change in changes:
        is_moved_aside = not change.old and _MOVED_ASIDE.search(change.path)
        if is_moved_aside or count(_OUTER_MARKER, change.new) > count(_OUTER_MARKER, change.old):
            marked.append(change.path)
        elif change.path in before_merge and count(_INNER_MARKER, change.new) > count(_INNER_MARKER, change.old):
            agents_version = trees.git.run("cat-file", "blob", f"{before_merge[change.path]}:{change.path}").stdout
            explained = count(_INNER_MARKER, change.old) + len(_INNER_MARKER.findall(agents_version))
            if count(_INNER_MARKER, change.new) > explained:
                marked.append(change.path)
    return marked
