"""Merging a patch into the user's files, and taking it out again. Their index is never touched.

What `apply` wrote and what was there before, kept with the run for `--undo`.
"""

import base64
import json
import os
import signal
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from autodev.core.errors import ConflictError, UsageError
from autodev.core.text import join_limited
from autodev.workspace.apply.files import find_obstacle, read_file, write_all
from autodev.workspace.git.merge import Conflict, Edit, File, merge
from autodev.workspace.git.objects import Blob, SnapshotStore


def apply_patch(repository: Path, trees: SnapshotStore, old: str, new: str, journal: Path) -> dict[str, Edit]:
    """Returns what it wrote, which `journal` keeps for `undo_patch`."""
    applied, earlier = read_journal(journal)
    changes = {change.path: change for change in trees.changes(old, new)}
    if applied not in ("", new):
        # The run went on after it was applied. A file that still holds that work needs only what came since.
        holding = {path for path, edit in earlier.items() if _holds(read_file(repository, path), edit)}
        changes = {path: change for path, change in changes.items() if path not in holding}
        changes |= {change.path: change for change in trees.changes(applied, new) if change.path in holding}
    contents = trees.read(blob for change in changes.values() for blob in (change.old, change.new) if blob)
    os.umask(umask := os.umask(0o077))

    def file(blob: Blob | None) -> File | None:
        if blob is None:
            return None
        permissions = (0o777 if blob.mode & stat.S_IXUSR else 0o666) & ~umask
        return File(blob.mode if stat.S_ISLNK(blob.mode) else stat.S_IFREG | permissions, contents[blob])

    wanted = {change.path: Edit(file(change.old), file(change.new)) for change in changes.values()}
    # Merging a second time can repeat a change, where a file repeats its lines.
    done = {path: edit for path, edit in earlier.items() if applied == new and read_file(repository, path) == edit.new}
    edits = _plan(repository, {path: edit for path, edit in wanted.items() if path not in done}, "applied")
    if edits:
        with _signals_held():
            write_journal(
                journal, new, earlier | {path: _chain(earlier.get(path), edit) for path, edit in edits.items()}
            )
            try:
                write_all(repository, edits)
            except ConflictError:
                write_journal(journal, applied, earlier)
                raise
    return edits


def undo_patch(repository: Path, journal: Path) -> dict[str, Edit]:
    if not (applied := read_journal(journal)[1]):
        raise UsageError("This run's patch is not applied, so there is nothing to undo.")
    edits = _plan(repository, {path: Edit(edit.new, edit.old) for path, edit in applied.items()}, "undone")
    with _signals_held():
        write_all(repository, edits)
        journal.unlink()
    return edits


def _holds(current: File | None, edit: Edit) -> bool:
    """Where the user has rewritten the very lines, it may, and merging what came since will tell."""
    if current in (edit.old, edit.new):
        return current == edit.new
    try:
        return merge(edit.old, edit.new, current) == current
    except Conflict:
        return current is not None


def _chain(earlier: Edit | None, edit: Edit) -> Edit:
    """One edit for both, so that undoing also takes out what was left of an earlier application."""
    if earlier:
        with suppress(Conflict):
            return Edit(merge(earlier.new, earlier.old, edit.old), edit.new)
        # The user has rewritten some of it. Undoing then names the conflict, rather than take out only a part.
        with suppress(Conflict):
            return Edit(earlier.old, merge(edit.old, edit.new, earlier.new))
    return edit


def _plan(repository: Path, wanted: Mapping[str, Edit], verb: str) -> dict[str, Edit]:
    edits, conflicts = {}, []
    for path, (old, new) in wanted.items():
        current = read_file(repository, path)
        try:
            if (merged := merge(old, new, current)) != current:
                edits[path] = Edit(current, merged)
        except Conflict as conflict:
            conflicts.append(f"{path} {conflict}")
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


@contextmanager
def _signals_held() -> Iterator[None]:
    held = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, held)


def read_journal(journal: Path) -> tuple[str, dict[str, Edit]]:
    """The snapshot that was applied, and the edits that it took."""
    if not journal.exists():
        return "", {}
    stored = json.loads(journal.read_bytes())
    return stored["tree"], {
        path: Edit(*(file and File(file["mode"], base64.b64decode(file["content"])) for file in files))
        for path, files in stored["files"].items()
    }


def write_journal(journal: Path, tree: str, edits: Mapping[str, Edit]) -> None:
    if not edits:
        journal.unlink(missing_ok=True)
        return
    stored = {
        path: [file and {"mode": file.mode, "content": base64.b64encode(file.content).decode()} for file in edit]
        for path, edit in edits.items()
    }
    staged = journal.with_suffix(".part")
    staged.write_text(json.dumps({"tree": tree, "files": stored}))
    staged.replace(journal)
