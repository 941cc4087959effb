"""Taking a stored run's work into the user's repository: into their files, or onto a branch."""

from autodev.core.errors import ConflictError
from autodev.core.events import Snapshot
from autodev.store.record import RunRecord
from autodev.workspace.apply.patch import apply_patch, undo_patch
from autodev.workspace.git.export import commit_remaining, rewrite_for_export, update_branch
from autodev.workspace.git.merge import Edit


def apply_run(record: RunRecord) -> dict[str, Edit]:
    """Merge the run's patch into the user's files. Return what was written, by path."""
    _refuse_if_from_image(record)
    with record.directory.locked():
        return apply_patch(record.repository, record.trees, record.base, record.tree, record.directory.journal)


def undo_run(record: RunRecord) -> dict[str, Edit]:
    """Take an applied patch out of the user's files. Return what was written, by path."""
    with record.directory.locked():
        return undo_patch(record.repository, record.directory.journal)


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
    _refuse_if_from_image(record)
    head = record.head or record.started.origin.head
    head = commit_remaining(record.trees, head, record.tree, f"{record.subject}\n", record.last_snapshot.time)
    return export_commits(record, head)


def export_commits(record: RunRecord, head: str) -> str:
    """Rewrite the commits up to `head` without the user's uncommitted work, and return the new head."""
    snapshots = (event.tree for event in record.events if isinstance(event, Snapshot))
    return rewrite_for_export(record.repository, record.trees, record.started.origin, head, snapshots)


def _refuse_if_from_image(record: RunRecord) -> None:
    if record.is_from_image:
        raise ConflictError(
            "The run's repository is inside an image, so nothing was applied. "
            f"In a checkout of your own, run: autodev diff {record.id} | git apply"
        )
