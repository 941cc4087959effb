"""Saving the work in a copy that a crash left behind.

A step's snapshot is taken while the model thinks, so the last step before a crash has none. Its files are still in
the copy. A marker file in the scratch folder keeps that copy from being deleted until they are in the log.
"""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

from autodev.core.system import boot_id, write_atomically
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.git.sandbox_git import save_git_state
from autodev.workspace.snapshots import Snapshots

_MARKER_FILE = "unsaved.json"


def mark_unsaved(scratch: Path, copy: Path, ignored: Iterable[str]) -> None:
    """Write the marker file, with all that is needed to take a snapshot of `copy` after a crash."""
    marker = {"copy": str(copy.relative_to(scratch)), "ignored": list(ignored), "boot": boot_id()}
    write_atomically(scratch / _MARKER_FILE, json.dumps(marker).encode())


def mark_saved(scratch: Path, copy: Path, trees: SnapshotStore, base: str, tree: str) -> None:
    """Store the patch's objects and the agent's git state with the run, and then remove the marker file."""
    trees.keep_patch(base, tree)
    save_git_state(copy, trees.git_state)
    (scratch / _MARKER_FILE).unlink(missing_ok=True)


def is_unsaved(scratch: Path) -> bool:
    """Tell whether the scratch folder has a copy whose work can be recovered and may be in no snapshot."""
    marker_file = scratch / _MARKER_FILE
    # After a power cut the copy's files may be empty, and the patch would empty the user's.
    return marker_file.exists() and boot_id() in marker_file.read_text()


def recover_snapshot(
    scratch: Path, trees: SnapshotStore, base: str, last: str, record: Callable[[str, list[str]], None]
) -> None:
    """Take one more snapshot after `last`, give `record` its tree and what it leaves out, and mark the copy saved."""
    marker = json.loads((scratch / _MARKER_FILE).read_text())
    copy = scratch / marker["copy"]
    snapshots = Snapshots(trees, copy)
    snapshots.ignored.update(marker["ignored"])
    snapshots.continue_from(last)
    tree = snapshots.take()
    record(tree, sorted(snapshots.left_out | snapshots.refused))
    mark_saved(scratch, copy, trees, base, tree)
