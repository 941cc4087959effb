"""Turning a stored run's work into commits, for a branch of the user's repository or for a push."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager

from autodev.core.errors import AutoDevError, ConflictError, is_full_disk
from autodev.core.events import Snapshot
from autodev.store.apply import refuse_if_from_image
from autodev.store.record import RunRecord
from autodev.workspace.apply.journal import read_journal
from autodev.workspace.git.branches import update_branch
from autodev.workspace.git.client import GitError
from autodev.workspace.git.conversion import Converter
from autodev.workspace.git.export import CommitRewriter, Export, commit_remaining
from autodev.workspace.git.filters import read_filters
from autodev.workspace.git.uncommitted import UncommittedWork


def apply_run_to_branch(record: RunRecord, branch: str) -> int:
    """Put the run's work on a branch of the user's repository. Return how many commits that took."""
    start = record.started.origin.head
    with record.directory.locked():
        head = commit_all(record).head
        if head == start:
            return 0
        update_branch(record.repository, record.trees, head, branch)
        return len(record.trees.commits([head], without=[start] if start else []))


def commit_all(record: RunRecord) -> Export:
    """Export the agents' commits, and one more of whatever they left uncommitted. The caller holds the run's lock."""
    refuse_if_from_image(record)
    head = record.head or record.started.origin.head
    with _explaining_git_errors(record):
        head = commit_remaining(record.trees, head, record.tree, f"{record.subject}\n", record.last_snapshot.time)
    return export_commits(record, head)


def export_commits(record: RunRecord, head: str) -> Export:
    """Rewrite the commits up to `head` as `git add` would store them, without the user's uncommitted work."""
    snapshots = (event.tree for event in record.events if isinstance(event, Snapshot))
    with _explaining_git_errors(record):
        origin = record.started.origin
        return CommitRewriter(record.repository, record.trees, origin, snapshots, _applied_files(record)).rewrite(head)


def started_from_commit(record: RunRecord) -> bool:
    """Whether the run's first files were exactly those of the user's commit. If git cannot tell, they were not."""
    try:
        converter = Converter(record.repository, record.trees, _applied_files(record))
        return UncommittedWork(record.repository, record.trees, record.started.origin, converter).is_whole_commit()
    except (ConflictError, GitError):
        return False


def _applied_files(record: RunRecord) -> list[str]:
    """Return the user's files that hold the run's changes, however they got there. Only a filter could run them."""
    if not read_filters(record.repository):
        return []
    applied = set(read_journal(record.directory.journal).edits)
    new_versions = {change.path: change.new for change in record.changes() if change.new}
    on_disk = {
        path: blob
        for path, blob in new_versions.items()
        if stat.S_ISREG(blob.mode) and (record.repository / path).is_file()
    }
    contents = record.trees.read(on_disk.values())
    applied.update(path for path, blob in on_disk.items() if (record.repository / path).read_bytes() == contents[blob])
    return sorted(applied)


@contextmanager
def _explaining_git_errors(record: RunRecord) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        if is_full_disk(error):
            raise
        start = record.started.origin.head
        if start and record.trees.missing([start]):
            cause = f"{record.repository} no longer has the commit that the run started from"
        else:
            cause = f"git cannot make the run's commits ({error.stderr})"
        raise AutoDevError(f"{cause}. Take the patch with plain `autodev apply`.") from None
