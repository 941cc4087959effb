"""Turning a stored run's work into commits, for a branch of the user's repository or for a push."""

from autodev.core.events import Snapshot
from autodev.store.apply import refuse_if_from_image
from autodev.store.record import RunRecord
from autodev.workspace.git.export import commit_remaining, rewrite_for_export, update_branch


def apply_run_to_branch(record: RunRecord, branch: str) -> int:
    """Put the run's work on a branch of the user's repository. Return how many commits that took."""
    start = record.started.origin.head
    with record.directory.locked():
        head = commit_all(record)
        if head == start:
            return 0
        update_branch(record.repository, record.trees, head, branch)
        return len(record.trees.commits([head], without=[start] if start else []))


def commit_all(record: RunRecord) -> str:
    """Export the agents' commits, and one more of whatever they left uncommitted. The caller holds the run's lock."""
    refuse_if_from_image(record)
    head = record.head or record.started.origin.head
    head = commit_remaining(record.trees, head, record.tree, f"{record.subject}\n", record.last_snapshot.time)
    return export_commits(record, head)


def export_commits(record: RunRecord, head: str) -> str:
    """Rewrite the commits up to `head` without the user's uncommitted work, and return the new head."""
    snapshots = (event.tree for event in record.events if isinstance(event, Snapshot))
    return rewrite_for_export(record.repository, record.trees, record.started.origin, head, snapshots)
