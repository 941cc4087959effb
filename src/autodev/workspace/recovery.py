"""Saving the work in a copy that a crash left behind.

A step's snapshot is taken while the model thinks, so the last step before a crash has none. Its files are still in
the copy, which a mark protects until they are in the log.
"""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

from autodev.core.system import boot_id
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.git.sandbox_git import keep_git_state
from autodev.workspace.snapshots import Snapshots

_MARK = "unsaved.json"


def mark_unsaved(scratch: Path, copy: Path, ignored: Iterable[str]) -> None:
    mark = {"copy": str(copy.relative_to(scratch)), "ignored": list(ignored), "boot": boot_id()}
    (staged := scratch / "mark").write_text(json.dumps(mark))
    staged.replace(scratch / _MARK)


def mark_saved(scratch: Path, copy: Path, trees: SnapshotStore, base: str, tree: str) -> None:
    trees.keep_patch(base, tree)
    keep_git_state(copy, trees.git_state)
    (scratch / _MARK).unlink(missing_ok=True)


def is_unsaved(scratch: Path) -> bool:
    # After a power cut the copy's files may be empty, and the patch would empty the user's.
    return (scratch / _MARK).exists() and boot_id() in (scratch / _MARK).read_text()


def recover_snapshot(scratch: Path, trees: SnapshotStore, base: str, last: str, record: Callable[[str], None]) -> None:
    """Takes one more snapshot after `last`, and gives it to `record`."""
    mark = json.loads((scratch / _MARK).read_text())
    snapshots = Snapshots(trees, copy := scratch / mark["copy"])
    snapshots.ignored.update(mark["ignored"])
    snapshots.adopt(last)
    record(tree := snapshots.take())
    mark_saved(scratch, copy, trees, base, tree)
