"""A run's copies of the repository: the agent's own, and clean ones for the checks."""

import os
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.core.text import listed
from autodev.core.threads import in_thread
from autodev.sandbox.protocol import Backend, Layout, Sandbox
from autodev.workspace.copying import copy_contents
from autodev.workspace.ignored import IgnoredFiles
from autodev.workspace.inner_git import InnerGit
from autodev.workspace.removal import remove_folder
from autodev.workspace.repository import list_contents, read_history
from autodev.workspace.snapshots import Snapshots
from autodev.workspace.staging import NEW_FILE_BYTES
from autodev.workspace.trees import Trees, create_git_directory


class Workspace:
    def __init__(self, repository: Path, folder: str, backend: Backend, trees: Trees, scratch: Path) -> None:
        """Makes the agent's copy under `scratch`, and records it as the base. This blocks."""
        self.repository = repository
        self.folder = folder
        self.trees = trees
        self._backend = backend
        self._scratch = scratch
        self._copy = scratch / "agent" / repository.name

        history = read_history(repository)
        contents = list_contents(repository)
        if any(Path(folder).is_relative_to(path) for path in contents.ignored):
            raise UsageError(
                f"git ignores {repository / folder}, so no work there could go in a patch. Run `git init` in it."
            )
        self.files = copy_contents(repository, contents, self._copy)
        self._unreadable = contents.unreadable
        parents = {path.rpartition("/")[0] for path in (*contents.folders, *contents.files)}
        self._empty_folders = [path for path in contents.folders if path not in parents]
        self._ignored = IgnoredFiles.plan(repository, contents.ignored, backend.overlays)

        create_git_directory(trees.path, history, map(str, history.object_folders))
        self._snapshots = Snapshots(trees, self._copy, self.files, contents.ignored)
        self.base = self._snapshots.base
        self._inner_git = InnerGit(repository, history, trees, self.base, scratch / "git")
        self._furnish(self._copy)

    def open(self) -> AbstractAsyncContextManager[Sandbox]:
        return self._open(self._copy)

    @asynccontextmanager
    async def open_clean(self, tree: str) -> AsyncIterator[Sandbox]:
        """A sandbox that holds `tree` and the user's ignored files, and nothing else that the agent left."""
        copy = Path(tempfile.mkdtemp(prefix="check-", dir=self._scratch), self.repository.name)
        try:
            await in_thread(self._check_out, tree, copy)
            async with self._open(copy) as sandbox:
                yield sandbox
        finally:
            await in_thread(remove_folder, copy.parent)

    async def snapshot(self) -> str:
        return await in_thread(self._snapshots.take)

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

    def _check_out(self, tree: str, copy: Path) -> None:
        started = time.time()
        for folder in (".", *self._empty_folders):
            (copy / folder).mkdir(parents=True, exist_ok=True)
        self.trees.check_out(tree, copy, copy.with_name(f"{copy.name}.index"))
        # A new file may be generated and out of date. Dated before the rest, it gets built again.
        earlier = started - 1
        for change in self.trees.changes(self.base, tree):
            if not change.old:
                os.utime(copy / change.path, (earlier, earlier), follow_symlinks=False)
        self._furnish(copy)

    def _furnish(self, copy: Path) -> None:
        self._ignored.copy_into(copy)
        self._inner_git.copy_into(copy)

    def _open(self, copy: Path) -> AbstractAsyncContextManager[Sandbox]:
        scratch = Path(tempfile.mkdtemp(prefix="sandbox-", dir=copy.parent))
        mounts = (*self._inner_git.mounts, *self._ignored.mounts_in(copy))
        return self._backend.open(Layout(copy, self.repository, self.folder, scratch, mounts))
