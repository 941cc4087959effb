"""The kinds of change that can be verified: a branch, a patch file, and the patch of a stored run."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol

from autodev.core.errors import UsageError
from autodev.core.settings import ModelChoice, Settings
from autodev.core.text import join_limited
from autodev.runs.base_rules import settings_from_base
from autodev.runs.request import RunRequest
from autodev.runs.settings import RULES_FILES, layered_settings, rejudged_settings
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory
from autodev.workspace.git.client import Git
from autodev.workspace.git.merge_base import BranchDiff
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.git.patch_file import apply_patch_file
from autodev.workspace.git.repository import read_excludes
from autodev.workspace.newly_ignored import IGNORE_FILE, find_newly_ignored, ignored_by
from autodev.workspace.repository_copy import RepositoryCopy

Note = Callable[[str], None]
SUBMODULES_NOTE = "Changes to submodules are not checked"
NEWLY_IGNORED_NOTE = "The change makes git ignore"
_MODEL_SETTINGS = [field.name for field in fields(ModelChoice)]  # for an examiner


class CopiedChange(NamedTuple):
    """A change that is ready for its checks. The copy's base holds the files without it."""

    copy: RepositoryCopy
    tree: str  # the files with it


class ChangeSource(Protocol):
    """Where a change comes from. `note` takes a sentence for the evidence."""

    @property
    def description(self) -> str:
        """What is compared with what, as in "feature against main"."""

    @property
    def summary_if_empty(self) -> str:
        """The verdict's sentence if no file differs."""

    def settings(self, request: RunRequest, scratch: Path, note: Note) -> Settings:
        """Return the settings that judge the change, which it cannot choose for itself."""

    def copy(self, directory: RunDirectory, settings: Settings, note: Note) -> CopiedChange:
        """Store the files, without and with the change, in the run's snapshots. This blocks."""


@dataclass(frozen=True)
class BranchChange:
    """The working tree, against the merge base of its branch."""

    branch: BranchDiff
    folder: str  # where commands start, relative to the repository

    @property
    def description(self) -> str:
        branch = self.branch
        name = "uncommitted work" if branch.branch == branch.base or branch.base == "HEAD" else branch.branch
        return f"{name} against {branch.base} ({branch.commit[:12]})"

    @property
    def summary_if_empty(self) -> str:
        advice = "To verify the last commit, name its parent: autodev verify HEAD~"
        return f"Nothing to verify: no file differs from {self.branch.base}. {advice}"

    def settings(self, request: RunRequest, scratch: Path, note: Note) -> Settings:
        branch = self.branch
        old_rules = next((content for name in RULES_FILES if (content := branch.read(name))), b"")
        return settings_from_base(
            branch.repository, old_rules, branch.base, request, scratch, note, is_users_file=self._is_users_file
        )

    def _is_users_file(self, name: str) -> bool:
        """Whether git ignores a file at the root, both with and without the change."""
        repository = self.branch.repository
        if not Git.of_user(repository).optional("check-ignore", name) or self.branch.read(name) is not None:
            return False
        old_rules = {IGNORE_FILE: self.branch.read(IGNORE_FILE) or b""}
        return bool(ignored_by(old_rules, read_excludes(repository), repository, [name]))

    def copy(self, directory: RunDirectory, settings: Settings, note: Note) -> CopiedChange:
        change = self.copy_with_all_ignored(directory, settings, note)
        set_aside_newly_ignored(change, note)
        return change

    def copy_with_all_ignored(self, directory: RunDirectory, settings: Settings, note: Note) -> CopiedChange:
        """Store the files as `copy` does, but leave every ignored file to the checks."""
        trees = SnapshotStore(directory.trees)

        def find_base(tree: str) -> str:
            base, submodules = self.branch.undo(trees, tree)
            if submodules:
                note(f"{SUBMODULES_NOTE}: {join_limited(submodules)}.")
            return base

        copy = RepositoryCopy(
            self.branch.repository, self.folder, trees, directory.scratch, settings.hide, find_base=find_base
        )
        return CopiedChange(copy, copy.origin.tree)


@dataclass(frozen=True)
class PatchChange:
    """A patch file, against the working tree as it is."""

    repository: Path
    folder: str
    name: str
    patch: bytes
    summary_if_empty = "The patch is empty."

    @property
    def description(self) -> str:
        return f"{self.name} against the working tree"

    def settings(self, request: RunRequest, scratch: Path, note: Note) -> Settings:
        return layered_settings(self.repository, request, note)

    def copy(self, directory: RunDirectory, settings: Settings, note: Note) -> CopiedChange:
        trees = SnapshotStore(directory.trees)
        copy = RepositoryCopy(
            self.repository, self.folder, trees, directory.scratch, settings.hide, find_base=lambda tree: tree
        )
        tree = apply_patch_file(trees, copy.base, self.patch, self.folder)
        paths = [change.path for change in trees.changes(copy.base, tree)]
        # The user's ignored files are put into each clean copy, and a link in their place could lead that astray.
        if ignored := [path for path in paths if is_at_or_under(path, copy.snapshots.ignored)]:
            raise UsageError(
                f"The patch writes where you have ignored or hidden files: {join_limited(ignored)}. "
                "Take those paths out of the patch, or move your files away."
            )
        if changed_rules := [name for name in RULES_FILES if name in paths]:
            note(f"The patch changes {changed_rules[0]}, and its version of the rules was not followed.")
        return CopiedChange(copy, tree)


@dataclass(frozen=True)
class StoredChange:
    """The patch of a stored run, against the run's base."""

    record: RunRecord
    summary_if_empty = "The patch is empty."

    @property
    def description(self) -> str:
        return f"the patch of run {self.record.id}"

    def settings(self, request: RunRequest, scratch: Path, note: Note) -> Settings:
        of_model = {name: value for name, value in request.overrides.items() if name in _MODEL_SETTINGS}
        return rejudged_settings(self.record.settings, request).with_overrides(of_model)

    def copy(self, directory: RunDirectory, settings: Settings, note: Note) -> CopiedChange:
        record = self.record
        record.refuse_if_markers_remain()
        with record.directory.locked():
            shutil.copytree(record.directory.trees, directory.trees)
        copy = RepositoryCopy(
            record.repository,
            record.started.folder,
            SnapshotStore(directory.trees),
            directory.scratch,
            settings.hide,
            resumed=(record.origin, record.tree),
        )
        change = CopiedChange(copy, record.tree)
        set_aside_newly_ignored(change, note)
        return change


def set_aside_newly_ignored(change: CopiedChange, note: Note, began_at: int | None = None) -> None:
    """Keep from the checks what only the change makes git ignore, apart from installed packages and build output."""
    found = find_newly_ignored(change.copy, change.tree, began_at)
    if set_aside := set(found.set_aside):
        change.copy.ignored = [path for path in change.copy.ignored if path not in set_aside]
        note(f"{NEWLY_IGNORED_NOTE} files that were set aside, as no clone has them: {join_limited(found.set_aside)}.")
    if found.kept:
        note(f"{NEWLY_IGNORED_NOTE} packages or build output, which the checks still used: {join_limited(found.kept)}.")


def is_at_or_under(path: str, paths: set[str]) -> bool:
    """Whether `path`, or a folder that holds it, is one of `paths`."""
    return path in paths or any(str(folder) in paths for folder in PurePosixPath(path).parents)
