"""A run's copies of the repository: the team's, one for each agent with restrictions, and clean ones for checks."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from autodev.core.errors import UsageError, is_full_disk
from autodev.core.events import Origin
from autodev.core.text import listed
from autodev.core.threads import in_thread
from autodev.sandbox.protocol import Backend, Layout, Sandbox
from autodev.sandbox.toolchains import find_toolchains
from autodev.workspace.clean_copy import CleanCopy
from autodev.workspace.copying import copy_contents
from autodev.workspace.git import GitError
from autodev.workspace.ignored import IgnoredFiles
from autodev.workspace.inner_git import InnerGit, restore_git_state
from autodev.workspace.permissions import Permissions
from autodev.workspace.refs import read_refs
from autodev.workspace.removal import remove_folder
from autodev.workspace.repository import Contents, History, list_contents, read_history
from autodev.workspace.salvage import mark_saved, mark_unsaved
from autodev.workspace.side_copy import OpenCopy, SideCopy
from autodev.workspace.snapshots import Snapshots
from autodev.workspace.staging import NEW_FILE_BYTES
from autodev.workspace.trees import Trees, create_git_directory


class Workspace:
    def __init__(
        self,
        repository: Path,
        folder: str,
        backend: Backend,
        trees: Trees,
        scratch: Path,
        resumed: tuple[Origin, str] | None = None,
    ) -> None:
        """Makes the team's copy under `scratch`: of the repository, or of a resumed run's snapshot. This blocks."""
        self.repository = repository
        self.folder = folder
        self.trees = trees
        self._backend = backend
        self._scratch = scratch
        self._copy = scratch / "agent" / repository.name
        self._snapshots = Snapshots(trees, self._copy)
        self._idle_copies: list[CleanCopy] = []

        history = read_history(repository)
        contents = list_contents(repository)
        parents = {path.rpartition("/")[0] for path in (*contents.folders, *contents.files)}
        self._empty_folders = [path for path in contents.folders if path not in parents]
        self._unreadable = contents.unreadable
        index = self._restore(*resumed, contents) if resumed else self._start(history, contents)
        self.base = self.origin.tree

        self._snapshots.ignored.update(contents.ignored)
        self._ignored = IgnoredFiles.plan(repository, contents.ignored, backend.overlays)
        history = replace(history, head=self.origin.head, branch=self.origin.branch)
        self._inner_git = InnerGit(repository, history, trees, self.base, scratch / "git", index)
        self._furnish(self._copy)
        if resumed:
            restore_git_state(self._copy, trees.git_state)

    def _start(self, history: History, contents: Contents) -> Path:
        """Returns an index of the base."""
        if any(Path(self.folder).is_relative_to(path) for path in contents.ignored):
            raise UsageError(
                f"git ignores {self.repository / self.folder}, so no work there could go in a patch. "
                "Run `git init` in it."
            )
        self.files = copy_contents(self.repository, contents, self._copy)
        create_git_directory(self.trees.path, history, map(str, history.object_folders))
        self.origin = Origin(self._snapshots.start(self.files), history.head, history.branch)
        return self._snapshots.index

    def _restore(self, origin: Origin, tree: str, contents: Contents) -> Path:
        """Returns an index of the base. Only the ignored files come from the repository as it is now."""
        self.origin, index = origin, self._scratch / "base-index"
        try:
            self.files = self.trees.files(origin.tree)
            self._make_folders(self._copy)
            self._snapshots.restore(tree)
            shutil.copy2(self._snapshots.index, index)
            self.trees.git_on(self._copy, GIT_INDEX_FILE=str(index))("read-tree", "--reset", origin.tree)
            self.trees.git("cat-file", "-e", origin.head or origin.tree)
        except GitError as error:
            if is_full_disk(error):
                raise
            raise UsageError(
                f"{self.repository} no longer has the commit that the run started from. "
                "Take the run's patch with `autodev apply`, and start a new run."
            ) from None
        contents.ignored = [path for path in contents.ignored if not os.path.lexists(self._copy / path)]
        return index

    def open(self) -> AbstractAsyncContextManager[Sandbox]:
        """From here until `save`, the copy outlives a crash, as it may hold work that no snapshot has."""
        mark_unsaved(self._scratch, self._copy, self._snapshots.ignored)
        return self._open(self._copy)

    def as_open(self, sandbox: Sandbox, snapshot: Callable[[], Awaitable[str]]) -> OpenCopy:
        return OpenCopy(sandbox, snapshot, self.trees, self._inner_git.start)

    @asynccontextmanager
    async def open_side(self, team: OpenCopy, permissions: Permissions) -> AsyncIterator[SideCopy]:
        copy = Path(tempfile.mkdtemp(prefix="side-", dir=self._scratch), self.repository.name)
        snapshots, tree = Snapshots(self.trees, copy), await team.snapshot()
        snapshots.ignored.update(self._snapshots.ignored)
        self._make_folders(copy)
        await in_thread(snapshots.restore, tree)
        await in_thread(self._furnish, copy)
        async with self._open(copy) as sandbox:
            own = self.as_open(sandbox, partial(in_thread, snapshots.take))
            yield SideCopy(own, team, permissions, tree, await read_refs(sandbox))

    async def save(self, tree: str) -> None:
        """Once the sandbox is gone, and `tree` is in the log."""
        await in_thread(mark_saved, self._scratch, self._copy, self.trees, self.base, tree)

    @asynccontextmanager
    async def open_clean(self, tree: str) -> AsyncIterator[Sandbox]:
        """A sandbox that holds `tree` and the user's ignored files, and nothing else that the agent left."""
        copy = self._idle_copies.pop() if self._idle_copies else self._new_clean_copy()
        await in_thread(copy.hold, tree)
        await in_thread(self._furnish, copy.path)
        try:
            async with self._open(copy.path) as sandbox:
                yield sandbox
        finally:
            for leftovers in set(copy.path.parent.glob("sandbox-*")) - {copy.path}:
                await in_thread(remove_folder, leftovers)
        self._idle_copies.append(copy)

    async def prepare_clean(self) -> None:
        """So that the next check need not wait for a whole checkout."""
        if not self._idle_copies:
            await in_thread((copy := self._new_clean_copy()).hold, self.base)
            self._idle_copies.append(copy)

    def drop_clean(self) -> None:
        """Free their room. No check may be running."""
        self._idle_copies.clear()
        for folder in self._scratch.glob("check-*"):
            remove_folder(folder)

    def surroundings(self) -> list[object]:
        """What a check depends on beside the tree, as far as that can be told quickly."""
        toolchains = find_toolchains(self.repository, self.folder)
        places = [*toolchains.search_path, *toolchains.lent, *(self.repository / path for path in self._ignored.paths)]
        places += [found for path in toolchains.search_path for found in path.parent.glob("lib/python*/*-packages")]
        times = {str(path): path.stat().st_mtime_ns for path in places if os.path.exists(path)}
        return [self._backend.name, str(self.repository), self.folder, self.origin.head, toolchains.variables, times]

    async def snapshot(self) -> str:
        return await in_thread(self._snapshots.take)

    def patch_to_read(self, tree: str) -> bytes:
        """Without the content of binary files."""
        return self.trees.git("diff-tree", "-r", "--patch", "--find-renames", self.base, tree)

    async def ignored_work(self) -> list[str]:
        return await in_thread(self._snapshots.ignored_work, self.repository)

    def shortcomings(self) -> list[str]:
        """Where the copy is not quite the repository, or the patch not quite the copy."""
        found = {
            "Not copied, as you cannot read them": self._unreadable,
            "Too large to copy, so lent read-only": [m.target for m in self._ignored.mounts if not m.overlay],
            f"Left out of the patch, as compiled, unreadable or over {NEW_FILE_BYTES >> 20} MB": sorted(
                self._snapshots.left_out
            ),
        }
        return [f"{what}: {listed(paths)}." for what, paths in found.items() if paths]

    def _new_clean_copy(self) -> CleanCopy:
        folder = Path(tempfile.mkdtemp(prefix="check-", dir=self._scratch))
        return CleanCopy(folder / self.repository.name, self.trees, self.base, self._empty_folders)

    def _make_folders(self, copy: Path) -> None:
        """git records no empty folder, and tests may need one."""
        for folder in (".", *self._empty_folders):
            (copy / folder).mkdir(parents=True, exist_ok=True)

    def _furnish(self, copy: Path) -> None:
        self._ignored.copy_into(copy)
        self._inner_git.copy_into(copy)

    def _open(self, copy: Path) -> AbstractAsyncContextManager[Sandbox]:
        scratch = Path(tempfile.mkdtemp(prefix="sandbox-", dir=copy.parent))
        mounts = (*self._inner_git.mounts, *self._ignored.mounts_in(copy))
        return self._backend.open(Layout(copy, self.repository, self.folder, scratch, mounts))
