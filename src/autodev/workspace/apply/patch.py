"""Merging a patch into the user's files, and taking it out again. Their index is never touched.

A journal file, kept with the run, records what was written and what was there before. It serves `apply --undo`, and
lets a run that has gone on be applied again.
"""

import base64
import json
import os
import signal
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from autodev.core.errors import ConflictError, UsageError
from autodev.core.system import write_atomically
from autodev.core.text import join_limited
from autodev.workspace.apply.files import find_obstacle, read_file, write_all
from autodev.workspace.git.merge import Conflict, Edit, File, merge
from autodev.workspace.git.objects import Blob, Change, SnapshotStore


class Journal(NamedTuple):
    """What has been applied of a run. Both fields are empty if nothing has."""

    tree: str  # the snapshot that was applied last
    edits: dict[str, Edit]  # each of the user's files before and after


def apply_patch(repository: Path, trees: SnapshotStore, old: str, new: str, journal_file: Path) -> dict[str, Edit]:
    """Merge the changes from the tree `old` to the tree `new` into the user's files. Return what was written."""
    journal = read_journal(journal_file)
    wanted = _load_edits(trees, _changes_to_apply(repository, trees, old, new, journal))
    edits = _merge_with_files(repository, wanted, verb="applied")
    if not edits:
        return edits
    all_edits = journal.edits | {path: _combine(journal.edits.get(path), edit) for path, edit in edits.items()}
    with _signals_blocked():
        _write_journal(journal_file, Journal(new, all_edits))
        try:
            write_all(repository, edits)
        except ConflictError:
            _write_journal(journal_file, journal)
            raise
    return edits


def undo_patch(repository: Path, journal_file: Path) -> dict[str, Edit]:
    """Take what was applied out of the user's files, and keep their later edits. Return what was written."""
    applied = read_journal(journal_file).edits
    if not applied:
        raise UsageError("This run's patch is not applied, so there is nothing to undo.")
    reversals = {path: Edit(old=edit.new, new=edit.old) for path, edit in applied.items()}
    edits = _merge_with_files(repository, reversals, verb="undone")
    with _signals_blocked():
        write_all(repository, edits)
        journal_file.unlink()
    return edits


def _changes_to_apply(repository: Path, trees: SnapshotStore, old: str, new: str, journal: Journal) -> list[Change]:
    """Return the changes from `old` to `new`, without what the user's files still have of an earlier application."""
    changes = trees.changes(old, new)
    if not journal.tree:
        return changes
    if journal.tree == new:
        # Merging a second time can repeat a change, where a file repeats its lines.
        done = {path for path, edit in journal.edits.items() if read_file(repository, path) == edit.new}
        return [change for change in changes if change.path not in done]
    # The run went on after it was applied. A file that still has that work needs only what came since.
    still_applied = {path for path, edit in journal.edits.items() if _has_edit(read_file(repository, path), edit)}
    from_start = [change for change in changes if change.path not in still_applied]
    since_applied = [change for change in trees.changes(journal.tree, new) if change.path in still_applied]
    return from_start + since_applied


def _has_edit(current: File | None, edit: Edit) -> bool:
    """Tell whether a file still has an edit that was applied to it."""
    if current in (edit.old, edit.new):
        return current == edit.new
    try:
        return merge(edit.old, edit.new, current) == current
    except Conflict:
        # The user has rewritten those very lines. It may have the edit, and merging what came since will tell.
        return current is not None


def _load_edits(trees: SnapshotStore, changes: list[Change]) -> dict[str, Edit]:
    """Read the old and new version of each changed file, with the permissions that a checkout would give it."""
    contents = trees.read(blob for change in changes for blob in (change.old, change.new) if blob)
    umask = os.umask(0o077)  # the only way to read it is to set it
    os.umask(umask)

    def as_file(blob: Blob | None) -> File | None:
        if blob is None:
            return None
        if stat.S_ISLNK(blob.mode):
            return File(blob.mode, contents[blob])
        permissions = 0o777 if blob.mode & stat.S_IXUSR else 0o666
        return File(stat.S_IFREG | (permissions & ~umask), contents[blob])

    return {change.path: Edit(as_file(change.old), as_file(change.new)) for change in changes}


def _merge_with_files(repository: Path, wanted: Mapping[str, Edit], verb: str) -> dict[str, Edit]:
    """Return the writes that merge `wanted` into the user's files. A ConflictError names each conflict."""
    edits = {}
    conflicts = []
    for path, edit in wanted.items():
        current = read_file(repository, path)
        try:
            merged = merge(edit.old, edit.new, current)
        except Conflict as conflict:
            conflicts.append(f"{path} {conflict}")
            continue
        if merged != current:
            edits[path] = Edit(current, merged)
    deleted = {path for path, edit in edits.items() if not edit.new}
    for path, edit in edits.items():
        if not edit.old and (obstacle := find_obstacle(repository, path, deleted)):
            conflicts.append(f"{obstacle} is in the way of {path}")
    if conflicts:
        raise ConflictError(
            f"The patch cannot be {verb}, and nothing was written: {join_limited(conflicts)}. "
            "Set your own change aside and try again, or merge by hand from `autodev diff`."
        )
    return edits


def _combine(earlier: Edit | None, edit: Edit) -> Edit:
    """Return one edit for both, so that undoing also takes out what was left of an earlier application."""
    if earlier:
        with suppress(Conflict):
            return Edit(merge(earlier.new, earlier.old, edit.old), edit.new)
        # The user has rewritten some of it. Undoing then names the conflict, rather than take out only a part.
        with suppress(Conflict):
            return Edit(earlier.old, merge(edit.old, edit.new, earlier.new))
    return edit


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """Delay Ctrl-C and termination, so that they cannot leave a patch half written."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def read_journal(journal_file: Path) -> Journal:
    """Read a run's journal, which is empty if the file does not exist."""
    if not journal_file.exists():
        return Journal(tree="", edits={})
    stored = json.loads(journal_file.read_bytes())
    edits = {path: Edit(_file_from_json(old), _file_from_json(new)) for path, (old, new) in stored["files"].items()}
    return Journal(stored["tree"], edits)


def _write_journal(journal_file: Path, journal: Journal) -> None:
    if not journal.edits:
        journal_file.unlink(missing_ok=True)
        return
    files = {path: [_file_to_json(edit.old), _file_to_json(edit.new)] for path, edit in journal.edits.items()}
    write_atomically(journal_file, json.dumps({"tree": journal.tree, "files": files}).encode())


def _file_to_json(file: File | None) -> dict[str, Any] | None:
    if file is None:
        return None
    return {"mode": file.mode, "content": base64.b64encode(file.content).decode()}


def _file_from_json(stored: dict[str, Any] | None) -> File | None:
    if stored is None:
        return None
    return File(stored["mode"], base64.b64decode(stored["content"]))
