"""Finding what the user has changed in their files since a run copied them. Their repository is only read."""

import hashlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from autodev.workspace.copy_worker import start_hash
from autodev.workspace.git.client import Git
from autodev.workspace.git.objects import Blob, SnapshotStore
from autodev.workspace.git.repository import list_contents, uncommitted_paths
from autodev.workspace.secrets import SecretFilter


def paths_changed_since(repository: Path, trees: SnapshotStore, base: str, hide: Sequence[str]) -> set[str]:
    """Return the paths in which a new copy of the repository would differ from the tree `base`."""
    contents = list_contents(repository)
    SecretFilter(repository, hide).remove_from(contents)
    present = set(contents.files)
    stored = set(trees.files(base))
    # A copy leaves out a file that cannot be read.
    added = {path for path in present - stored if os.access(repository / path, os.R_OK)}
    changed = added | (stored - present)

    head = Git.of_user(repository).optional("rev-parse", "--verify", "--quiet", "HEAD")
    if not head or trees.missing([head]):
        head = trees.git.line("mktree")
    not_as_committed = {change.path: change.new for change in trees.changes(head, base) if change.new}
    # Where `base` has the committed version, `git status` tells whether the file differs from that.
    changed |= (uncommitted_paths(repository) & stored) - not_as_committed.keys()
    for path in present.intersection(not_as_committed):
        if not _holds(repository / path, not_as_committed[path]):
            changed.add(path)
    return changed


def _holds(path: Path, blob: Blob) -> bool:
    """Whether a file or a link is the stored version `blob`. A large file is hashed in pieces."""
    status = path.lstat()
    if stat.S_IFMT(status.st_mode) != stat.S_IFMT(blob.mode):
        return False
    digest = start_hash(b"blob %d\0" % status.st_size, like_id=blob.id)
    if stat.S_ISLNK(status.st_mode):
        digest.update(os.fsencode(os.readlink(path)))
        return digest.hexdigest() == blob.id
    if status.st_mode & stat.S_IXUSR != blob.mode & stat.S_IXUSR:
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest() == blob.id
