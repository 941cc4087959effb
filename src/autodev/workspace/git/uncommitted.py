"""Keeping the work that the user had not committed when a run began out of the run's commits."""

import stat
from collections.abc import Mapping
from pathlib import Path

from autodev.core.errors import ConflictError
from autodev.core.events import Origin
from autodev.workspace.git.client import Git
from autodev.workspace.git.conversion import Converter
from autodev.workspace.git.filter_guard import renames
from autodev.workspace.git.merge import Conflict, File, merge
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

_SUBMODULE = 0o160000


class UncommittedWork:
    """The differences between the user's commit and the run's first snapshot.

    Not every difference is work. A file on disk also differs from its stored form if git converts it, a submodule's
    files are in the snapshot alone, and those outside a sparse checkout are in the commit alone.
    """

    def __init__(self, repository: Path, trees: SnapshotStore, origin: Origin, converter: Converter) -> None:
        changes = trees.changes(origin.head or trees.git.line("mktree"), origin.tree)
        self.differences = {change.path: change for change in changes}
        self._submodules = {
            change.path: change.old.id for change in changes if change.old and change.old.mode == _SUBMODULE
        }
        self._repository = repository
        self._trees = trees
        self._start = origin.tree
        self._converter = converter

    def is_whole_commit(self) -> bool:
        """Whether the first snapshot is the user's commit as git checks it out, with no file more or less."""
        committed = {path: change.old for path, change in self.differences.items() if change.old}
        at_start = {path: change.new for path, change in self.differences.items() if change.new}
        return at_start.keys() == committed.keys() and self._converter.to_stored(at_start, committed) == committed

    def refuse_if_moved(self, commit: str) -> None:
        """Refuse a commit that copies or renames uncommitted work, which would then pass for the agent's."""
        if not self.differences:
            return
        changes = self._trees.changes(self._start, commit)
        new_ids = {change.new.id for change in changes if change.new}
        new_ids.discard(self._trees.git.line("hash-object", "--stdin"))  # any two empty files look like a copy
        renamed = {old_path for old_path, _ in renames(self._trees, changes)}
        for path, difference in self.differences.items():
            is_moved = difference.new and (difference.new.id in new_ids or path in renamed)
            if is_moved and not self._content_is_committed(difference):
                raise _needs_uncommitted_work(path)

    def refuse_changes_in_submodules(self, commit: str) -> None:
        """Refuse a commit that changes a submodule's files. It can hold only the id of the submodule's commit."""
        if not self._submodules:
            return
        changes = self._trees.changes(self._start, commit)
        # A commit on another of the user's branches has the submodule as git stores it, without its files.
        stored = {change.path for change in changes if change.new and change.new.mode == _SUBMODULE}
        for change in changes:
            submodule = self._submodule_of(change.path)
            if submodule and submodule not in stored:
                raise ConflictError(
                    f"{change.path} is in the submodule {submodule}, and a commit of this repository cannot hold its "
                    "files. Take the patch with plain `autodev apply`, and commit it in the submodule."
                )

    def to_stored(self, files: Mapping[str, Blob | None], previous: Mapping[str, Blob]) -> dict[str, Blob | None]:
        """Return what `git add` would store for the agent's files, without the user's work. None is a deletion.

        `previous` has the stored versions that the files replace.
        """
        stored: dict[str, Blob | None] = {}
        to_convert = {}
        overlapping = []
        for path, blob in files.items():
            difference = self.differences.get(path)
            if difference and blob in (difference.old, difference.new):
                stored[path] = difference.old
                continue
            if difference:
                overlapping.append(difference)
            if blob:
                to_convert[path] = blob
            else:
                stored[path] = None
        stored.update(self._converter.to_stored(to_convert, previous))

        committed = {change.path: change.old for change in overlapping if change.old}
        at_start = {change.path: change.new for change in overlapping if change.new}
        stored_at_start = self._converter.to_stored(at_start, committed)
        with_work = [change for change in overlapping if stored_at_start.get(change.path) != change.old]
        filtered = self._converter.filter_names([change.path for change in with_work], {})
        for change in with_work:
            path = change.path
            if path in filtered and change.old and change.new:
                # What a filter stores may be a cipher or a pointer, so the files are merged as they are on disk.
                checked_out = self._converter.to_checked_out(path, change.old)
                merged = self._merge(path, at_start=change.new, after_agent=files[path], committed=checked_out)
                stored[path] = self._converter.to_stored({path: merged}, previous)[path] if merged else None
            else:
                stored[path] = self._merge(path, stored_at_start.get(path), stored[path], committed=change.old)
        return stored

    def _submodule_of(self, path: str) -> str | None:
        return next((folder for folder in self._submodules if path.startswith(f"{folder}/")), None)

    def _content_is_committed(self, difference: Change) -> bool:
        """Whether a file of the first snapshot differs from the committed one only in its form."""
        path = difference.path
        if difference.new and (submodule := self._submodule_of(path)):
            revision = f"{self._submodules[submodule]}:{path.removeprefix(f'{submodule}/')}"
            folder = self._repository / submodule
            return folder.is_dir() and Git.of_user(folder).optional("rev-parse", revision) == difference.new.id
        if not (difference.old and difference.new and difference.old.mode != _SUBMODULE):
            return False
        if self._converter.to_stored({path: difference.new}, {path: difference.old})[path].id == difference.old.id:
            return True
        # A filter may store something different each time, as one does that encrypts with a random salt.
        return self._converter.to_checked_out(path, difference.old).id == difference.new.id

    def _merge(self, path: str, at_start: Blob | None, after_agent: Blob | None, committed: Blob | None) -> Blob | None:
        """Apply the agent's change of a file to its committed version."""
        if at_start is None:
            self._refuse_if_not_checked_out(path)
        versions = [version for version in (at_start, after_agent, committed) if version]
        if not all(stat.S_ISREG(version.mode) or stat.S_ISLNK(version.mode) for version in versions):
            raise _needs_uncommitted_work(path)  # a submodule cannot be merged
        contents = self._trees.read(versions)

        def as_file(version: Blob | None) -> File | None:
            return File(version.mode, contents[version]) if version else None

        old = as_file(at_start)
        new = as_file(after_agent)
        current = as_file(committed)
        if old and new and current and b"\r\n" in old.content and b"\r\n" not in current.content:
            # The user's change of every line end would otherwise conflict with any edit.
            old = _with_lf(old)
            new = _with_lf(new)
        try:
            merged = merge(old=old, new=new, current=current)
        except Conflict:
            raise _needs_uncommitted_work(path) from None
        return self._trees.store(merged.content, merged.mode) if merged else None

    def _refuse_if_not_checked_out(self, path: str) -> None:
        status = Git.of_user(self._repository).optional("ls-files", "-t", "--", f":(literal){path}")
        if status.startswith("S"):
            raise ConflictError(
                f"The run writes {path} without having seen the committed file, which is outside your sparse "
                "checkout. Add its folder with `git sparse-checkout add`, and start a new run."
            )


def _needs_uncommitted_work(path: str) -> ConflictError:
    return ConflictError(
        f"The changes to {path} build on work that was not committed when the run began or was last rebased, "
        "and AutoDev never commits that. Take them with plain `autodev apply`."
    )


def _with_lf(file: File) -> File:
    return File(file.mode, file.content.replace(b"\r\n", b"\n"))
