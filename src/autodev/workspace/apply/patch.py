"""Merging a patch into the user's files, and taking it out again. Their index is never touched.

This module decides, in memory, what to write. `writer.py` and `transaction.py` write it.
"""

import os
import stat
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from autodev.core.errors import ConflictError, UsageError
from autodev.core.escaping import one_line
from autodev.core.text import join_limited
from autodev.workspace.apply import writer
from autodev.workspace.apply.files import (
    FileChanged,
    find_obstacle,
    is_folder,
    is_reachable,
    is_unchanged,
    parents_of,
    read_file,
)
from autodev.workspace.apply.journal import Journal, read_journal
from autodev.workspace.apply.metadata import Metadata, read_metadata
from autodev.workspace.apply.transaction import Writes
from autodev.workspace.git.merge import Conflict, Edit, File, Versions, merge_all
from autodev.workspace.git.objects import Blob, Change, SnapshotStore


class PatchConflictError(ConflictError):
    """A patch and the user have changed the same lines or files."""

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(f"{problem} {advice}")
        self.problem = problem


def apply_patch(repository: Path, trees: SnapshotStore, old: str, new: str, journal_file: Path) -> dict[str, Edit]:
    """Merge the changes from the tree `old` to the tree `new` into the user's files. Return what was written."""
    with writer.locked(repository):
        writer.settle_interrupted(repository)
        journal = read_journal(journal_file)
        return writer.write(repository, journal_file, partial(_prepare_apply, repository, trees, old, new, journal))


def undo_patch(repository: Path, journal_file: Path) -> dict[str, Edit]:
    """Take what was applied out of the user's files, and keep their later edits. Return what was written."""
    with writer.locked(repository):
        settled = writer.settle_interrupted(repository)
        journal = read_journal(journal_file)
        if journal.edits:
            return writer.write(repository, journal_file, partial(_prepare_undo, repository, journal))
        if settled and settled.plan.journal_file == journal_file:
            return {}
        raise UsageError("This run's patch is not applied, so there is nothing to undo.")


def _prepare_apply(repository: Path, trees: SnapshotStore, old: str, new: str, journal: Journal) -> Writes | None:
    wanted = _load_edits(trees, _changes_to_apply(repository, trees, old, new, journal))
    edits = _merge_with_files(repository, wanted, is_undo=False)
    if not edits:
        return None
    removed = _read_removed(repository, edits)
    edits, metadata = _follow_renames(edits, removed)
    to_create = _missing_folders(
        repository, {parent for path in edits if edits[path].new for parent in parents_of(path)}
    )

    # As in git, a folder goes with its last file. But one that an earlier apply merely added a file to stays.
    to_remove: set[str] = set()
    for path in (path for path, edit in edits.items() if not edit.new):
        was_added = path in journal.edits and not journal.edits[path].old
        to_remove.update(parent for parent in parents_of(path) if not was_added or parent in journal.created_folders)

    removed = {path: removed[path] for path in removed if path not in journal.created_folders} | journal.removed
    created_folders = journal.created_folders | {folder for folder in to_create if not _was_folder(folder, removed)}
    next_journal = Journal(new, _combine(journal.edits, edits), created_folders, removed)
    return Writes(edits, next_journal.encode(), to_create, to_remove, metadata)


def _prepare_undo(repository: Path, journal: Journal) -> Writes:
    reversals = {path: Edit(old=edit.new, new=edit.old) for path, edit in journal.edits.items()}
    edits = _merge_with_files(repository, reversals, is_undo=True)
    folders = {parent for path, edit in edits.items() if edit.new for parent in parents_of(path)}
    deleted = {path for path, edit in edits.items() if not edit.new}
    for path in journal.removed:
        gave_way_to_a_file = deleted.intersection((*parents_of(path), path))
        if gave_way_to_a_file and _was_folder(path, journal.removed):
            folders.add(path)
    return Writes(
        edits,
        journal=None,
        folders_to_create=_missing_folders(repository, folders),
        folders_to_remove=set(journal.created_folders),
        metadata=journal.removed,
    )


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
    still_applied = _still_applied(repository, journal.edits)
    from_start = [change for change in changes if change.path not in still_applied]
    since_applied = [change for change in trees.changes(journal.tree, new) if change.path in still_applied]
    return from_start + since_applied


def _still_applied(repository: Path, edits: Mapping[str, Edit]) -> set[str]:
    """Return the paths of the files that still have the edit that was applied to them."""
    versions = {path: Versions(edit.old, edit.new, read_file(repository, path)) for path, edit in edits.items()}
    paths = set()
    for path, merged in merge_all(versions).items():
        old, new, current = versions[path]
        if current in (old, new):
            has_edit = current == new
        elif isinstance(merged, Conflict):
            # The user has rewritten those very lines. It may have the edit, and merging what came since will tell.
            has_edit = current is not None
        else:
            has_edit = merged == current
        if has_edit:
            paths.add(path)
    return paths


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


def _merge_with_files(repository: Path, wanted: Mapping[str, Edit], is_undo: bool) -> dict[str, Edit]:
    """Return the writes that merge `wanted` into the user's files. A ConflictError names each conflict."""
    versions = {path: Versions(edit.old, edit.new, read_file(repository, path)) for path, edit in wanted.items()}
    edits = {}
    conflicts = []
    for path, merged in merge_all(versions).items():
        current = versions[path].current
        if isinstance(merged, Conflict):
            if not is_unchanged(repository, path, current):  # it was read in the middle of a save
                raise FileChanged(path)
            conflicts.append(f"{path} {merged}")
        elif merged != current:
            edits[path] = Edit(current, merged)
    deleted = {path for path, edit in edits.items() if not edit.new}
    for path, edit in edits.items():
        if not edit.old and (obstacle := find_obstacle(repository, path, deleted)):
            conflicts.append(f"{path} already exists" if obstacle == path else f"{obstacle} is in the way of {path}")
    # Where the file system ignores case, the new name seems to be there already, and deleting the old would lose it.
    folded = {path.casefold(): path for path in deleted}
    for path, (old, _, current) in versions.items():
        other = folded.get(path.casefold(), path)
        if current and not old and other != path and _is_same_entry(repository / path, repository / other):
            conflicts.append(f"{other} and {path} are one file here")
    if conflicts:
        verb = "undone" if is_undo else "applied"
        by_hand = "take out by hand what `autodev diff` shows" if is_undo else "merge by hand from `autodev diff`"
        raise PatchConflictError(
            problem=f"The patch cannot be {verb}, and nothing was written: {one_line(join_limited(conflicts))}.",
            advice=f"Set your own change aside and try again, or {by_hand}.",
        )
    return edits


def _combine(earlier: Mapping[str, Edit], later: Mapping[str, Edit]) -> dict[str, Edit]:
    """Return one edit for each file, so that undoing also takes out what was left of an earlier application."""
    both = [path for path in later if path in earlier]
    olds = merge_all({path: Versions(earlier[path].new, earlier[path].old, later[path].old) for path in both})
    # Where the user has rewritten some of it, undoing names the conflict, rather than take out only a part.
    rewritten = [path for path in both if isinstance(olds[path], Conflict)]
    news = merge_all({path: Versions(later[path].old, later[path].new, earlier[path].new) for path in rewritten})
    combined = {**earlier, **later}
    for path, old in olds.items():
        if not isinstance(old, Conflict):
            combined[path] = Edit(old, later[path].new)
    for path, new in news.items():
        if not isinstance(new, Conflict):
            combined[path] = Edit(earlier[path].old, new)
    return combined


def _read_removed(repository: Path, edits: Mapping[str, Edit]) -> dict[str, Metadata]:
    """Read the metadata of each file and folder that `edits` may remove, so that undoing can bring it back."""
    paths: set[str] = set()
    for path, edit in edits.items():
        if not edit.new:
            paths.update(parents_of(path), [path])
        elif not edit.old and is_reachable(repository, path) and is_folder(repository / path):
            paths.update(os.path.relpath(folder, repository) for folder, _, _ in os.walk(repository / path))
    try:
        return {path: read_metadata(repository / path) for path in sorted(paths)}
    except FileNotFoundError as error:
        raise FileChanged(os.path.relpath(error.filename, repository)) from None


def _follow_renames(
    edits: Mapping[str, Edit], removed: Mapping[str, Metadata]
) -> tuple[dict[str, Edit], dict[str, Metadata]]:
    """Give a file that is only renamed the mode that it had. Return the edits, and the metadata of those files."""
    deleted = {edit.old.content: (path, edit.old) for path, edit in edits.items() if edit.old and not edit.new}
    deleted.pop(b"", None)  # one empty file says nothing about another
    result = dict(edits)
    metadata = {}
    for path, edit in edits.items():
        if edit.new and not edit.old and edit.new.content in deleted:
            source, file = deleted[edit.new.content]
            if file.is_same_to_git(edit.new):
                result[path] = Edit(None, file)
                metadata[path] = removed[source]
    return result, metadata


def _missing_folders(repository: Path, folders: set[str]) -> set[str]:
    return {folder for folder in folders if not (is_reachable(repository, folder) and is_folder(repository / folder))}


def _is_same_entry(first: Path, second: Path) -> bool:
    return os.path.samestat(first.lstat(), second.lstat())


def _was_folder(path: str, removed: Mapping[str, Metadata]) -> bool:
    return path in removed and stat.S_ISDIR(removed[path].mode)
