"""Merging a stored run's patch into the user's files, and undoing that."""

from autodev.core.errors import ConflictError
from autodev.store.record import RunRecord
from autodev.workspace.apply.patch import apply_patch, undo_patch
from autodev.workspace.git.merge import Edit


def apply_run(record: RunRecord) -> dict[str, Edit]:
    """Merge the run's patch into the user's files. Return what was written, by path."""
    refuse_if_from_image(record)
    with record.directory.locked():
        return apply_patch(record.repository, record.trees, record.base, record.tree, record.directory.journal)


def undo_run(record: RunRecord) -> dict[str, Edit]:
    """Take an applied patch out of the user's files. Return what was written, by path."""
    with record.directory.locked():
        return undo_patch(record.repository, record.directory.journal)


def refuse_if_from_image(record: RunRecord) -> None:
    """Refuse a run whose repository was copied out of an image, as it has no files of the user's to change."""
    if record.is_from_image:
        raise ConflictError(
            "The run's repository is inside an image, so nothing was applied. "
            f"In a checkout of your own, run: autodev diff {record.id} | git apply"
        )
