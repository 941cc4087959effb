"""The team's private copy of the user's repository, before it has a sandbox or any dependencies."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autodev.core.errors import UsageError, is_full_disk
from autodev.core.events import Origin
from autodev.sandbox.protocol import MountLayout
from autodev.workspace.file_copy import copy_files, make_folders
from autodev.workspace.git.client import Git, GitError
from autodev.workspace.git.objects import SnapshotStore, create_git_directory, update_git_directory
from autodev.workspace.git.repository import Contents, History, list_contents, read_history
from autodev.workspace.git.sandbox_git import SandboxGitDir, restore_git_state
from autodev.workspace.sandbox_factory import SandboxFactory
from autodev.workspace.secrets import SecretFilter
from autodev.workspace.snapshots import Snapshots

_ONLY_BRANCH = "refs/heads/main"  # of a copy without history


class RepositoryCopy:
    """A copy of the files that git tracks or would track, without secrets, and with a `.git` of its own.

    Making one blocks. It also stores the first snapshot.
    """

    base: str  # the tree that a patch is compared with
    ignored: list[str]  # the user's ignored files and folders, which each copy gets

    def __init__(
        self,
        repository: Path,
        folder: str,
        trees: SnapshotStore,
        scratch: Path,
        hide: Sequence[str] = (),
        *,
        resumed: tuple[Origin, str] | None = None,
        find_base: Callable[[str], str] | None = None,
        only_base_of: "RepositoryCopy | None" = None,
    ) -> None:
        """Copy the repository into `scratch`.

        With `resumed`, a run's origin and its last snapshot, the files come from that snapshot.
        With `find_base`, the user's files are themselves the patch. It gets their tree, and returns the tree before it.
        No agent will then work, so the files are only stored, and `path` stays empty.
        With `only_base_of`, the files are that copy's base. No other git object is shared, as one could hold the patch.
        """
        self.repository = repository
        self.folder = folder  # where commands start, relative to the repository
        self.trees = trees
        self.scratch = scratch
        self.path = scratch / "agent" / repository.name
        self.snapshots = Snapshots(trees, self.path)

        history = read_history(repository)
        contents = list_contents(repository)
        ignored_with_secrets = list(contents.ignored)
        self.secrets = SecretFilter(repository, hide)
        self.secrets.remove_from(contents)
        parents = {path.rpartition("/")[0] for path in (*contents.folders, *contents.files)}
        # git records no empty folder, and tests may need one.
        self.empty_folders = [path for path in contents.folders if path not in parents]
        self.unreadable = contents.unreadable

        if only_base_of:
            history = self._take_base_of(only_base_of, history)
            resumed = (Origin(only_base_of.base, history.head, history.branch), only_base_of.base)
            contents.ignored = list(only_base_of.ignored)

        not_in_patch = [*ignored_with_secrets, *self.secrets.hidden]
        if resumed:
            self.origin, tree = resumed
            index = self._restore_snapshot(tree)
            history = replace(history, head=self.origin.head, branch=self.origin.branch, head_tree="")
            # Only the ignored files come from the repository as it is now, and the snapshot's files outrank them.
            self.ignored = self._not_in_copy(contents.ignored)
            not_in_patch = self._not_in_copy(not_in_patch)
        else:
            self._refuse_ignored_folder(ignored_with_secrets)
            self.origin = self._snapshot(history, contents, in_place=bool(find_base))
            index = self.snapshots.index
            self.ignored = contents.ignored
        self.snapshots.ignored.update(not_in_patch)
        # A resumed run may already have a file that is now to be hidden.
        self.exposed_secrets = sorted(set(self.secrets.hidden).intersection(self.files))

        self.git_dir = SandboxGitDir(repository, history, trees, self.origin.tree, scratch / "git", index)
        self.git_dir.copy_into(self.path)
        self.lost_git_state = bool(resumed) and not restore_git_state(self.path, trees.git_state)

        self.base = self.origin.tree
        if find_base:
            self.base = find_base(self.origin.tree)
            self.empty_folders.append(folder)  # commands start there, and the base may lack it

    def make_empty_folders(self, copy: Path) -> None:
        make_folders(copy, (".", *self.empty_folders))

    def add_extras(self, copy: Path, factory: SandboxFactory) -> None:
        """Give a further copy its `.git`, the ignored files and what setup made. This blocks."""
        factory.copy_into(copy)
        self.git_dir.copy_into(copy)

    def check_out(self, tree: str, copy: Path, factory: SandboxFactory) -> MountLayout:
        """Make a further copy that holds `tree`, for the setup commands. This blocks."""
        self.make_empty_folders(copy)
        self.trees.check_out(tree, copy, copy.with_name(f"{copy.name}.index"))
        self.add_extras(copy, factory)
        return factory.build_layout(copy, ".", self.git_dir.mounts)

    def _take_base_of(self, other: "RepositoryCopy", history: History) -> History:
        """Make a git directory that holds only another copy's base, and return its history, which is empty."""
        history = replace(history, head="", branch=_ONLY_BRANCH, refs="", shallow=b"", object_folders=())
        create_git_directory(self.trees.path, history, alternates=())
        other.trees.copy_tree_to(other.base, self.trees)
        self.empty_folders.append(self.folder)  # commands start there, and the base may lack it
        return history

    def _refuse_ignored_folder(self, ignored: list[str]) -> None:
        if any(Path(self.folder).is_relative_to(path) for path in ignored):
            raise UsageError(
                f"git ignores {self.repository / self.folder}, so no work there could go in a patch. "
                "Run `git init` in it."
            )

    def _snapshot(self, history: History, contents: Contents, in_place: bool) -> Origin:
        """Store the user's files as the first snapshot. Unless `in_place`, they are copied first."""
        if (self.trees.path / "HEAD").exists():  # the run is being rebased
            update_git_directory(self.trees.path, history)
        else:
            create_git_directory(self.trees.path, history, map(str, history.object_folders))
        if in_place:
            make_folders(self.path, ["."])
            self.files = contents.files
            # git gives up on a file that is unreadable or has just gone, and copying passes over those.
            with suppress(GitError):
                return Origin(self.snapshots.start(self.files, self.repository), history.head, history.branch)
        self.make_empty_folders(self.path)
        copied = copy_files(self.repository, contents.files, self.path, contents.stored_ids)
        self.files = copied.paths
        self.unreadable += copied.unreadable
        tree = self.snapshots.start_from_copied(copied, history.object_format)
        if not copied.not_indexed:
            self.trees.remember_blobs(tree, {path: contents.stored_ids[path] for path in copied.paths})
        return Origin(tree, history.head, history.branch)

    def _restore_snapshot(self, tree: str) -> Path:
        """Fill the copy with a snapshot, and return a git index of the run's base."""
        index = self.scratch / "base-index"
        try:
            self.files = self.trees.files(self.origin.tree)
            self.make_empty_folders(self.path)
            self.snapshots.restore(tree)
            shutil.copy2(self.snapshots.index, index)
            self.trees.git_on(self.path, GIT_INDEX_FILE=str(index))("read-tree", "--reset", self.origin.tree)
            self.trees.git("cat-file", "-e", self.origin.head or self.origin.tree)
        except (GitError, FileNotFoundError) as error:
            if is_full_disk(error):
                raise
            if self._user_has_commit(self.origin.head):
                raise UsageError(
                    f"{self.trees.path} has lost files that the run needs, so it cannot resume. Start a new run."
                ) from None
            raise UsageError(
                f"{self.repository} no longer has the commit that the run started from. "
                "Take the run's patch with `autodev apply`, and start a new run."
            ) from None
        return index

    def _user_has_commit(self, commit: str) -> bool:
        """Whether the user's repository has the commit. A run that began before the first commit needs none."""
        return not commit or Git.of_user(self.repository).run("cat-file", "-e", commit).returncode == 0

    def _not_in_copy(self, paths: Sequence[str]) -> list[str]:
        return [path for path in paths if not os.path.lexists(self.path / path)]
