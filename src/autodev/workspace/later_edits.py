"""Finding what the user has changed in their files since a run copied them. Their repository is only read."""

from collections.abc import Sequence
from pathlib import Path

from autodev.workspace.apply.files import read_file
from autodev.workspace.git.client import Git
from autodev.workspace.git.merge import File
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.git.repository import list_contents, uncommitted_paths
from autodev.workspace.secrets import SecretFilter

_FILES_PER_READ = 2000  # this bounds the memory, as in a folder without git every file is compared


def paths_changed_since(repository: Path, trees: SnapshotStore, base: str, hide: Sequence[str]) -> set[str]:
    """Return the paths in which a new copy of the repository would differ from the tree `base`."""
    contents = list_contents(repository)
    SecretFilter(repository, hide).remove_from(contents)
    present = set(contents.files)
    stored = set(trees.files(base))
    changed = present ^ stored

    head = Git.of_user(repository).optional("rev-parse", "--verify", "--quiet", "HEAD")
    if not head or trees.missing([head]):
        head = trees.git.line("mktree")
    not_as_committed = {change.path: change.new for change in trees.changes(head, base) if change.new}
    # Where `base` has the committed version, `git status` tells whether the file differs from that.
    changed |= (uncommitted_paths(repository) & stored) - not_as_committed.keys()

    to_compare = sorted(present.intersection(not_as_committed))
    for start in range(0, len(to_compare), _FILES_PER_READ):
        blobs = {path: not_as_committed[path] for path in to_compare[start : start + _FILES_PER_READ]}
        old_contents = trees.read(blobs.values())
        for path, blob in blobs.items():
            current = read_file(repository, path)
            if not (current and current.is_same_to_git(File(blob.mode, old_contents[blob]))):
                changed.add(path)
    return changed
