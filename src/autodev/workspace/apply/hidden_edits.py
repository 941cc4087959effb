"""The user's edits that `git status` does not show: those of files marked skip-worktree or assume-unchanged."""

from collections.abc import Collection
from pathlib import Path

from autodev.workspace.git.client import Git


def hidden_edits(repository: Path, paths: Collection[str]) -> set[str]:
    """Return those of `paths` that have such a mark, and differ from the index."""
    git = Git.of_user(repository)
    edited = set()
    for record in git.optional("ls-files", "-z", "-v", "--stage", "--recurse-submodules").split("\0")[:-1]:
        summary, _, path = record.partition("\t")
        tag, _, blob, _ = summary.split()
        is_marked = tag == "S" or tag.islower()
        # A sparse checkout marks the files that it leaves out.
        is_there = is_marked and path in paths and (repository / path).is_file()
        if is_there and git.optional("hash-object", "--", path) != blob:
            edited.add(path)
    return edited
