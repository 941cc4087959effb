"""A run's copies of the repository: the team's, one for each agent with restrictions, and clean ones for checks."""

import os
import shutil
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import UsageError, is_full_disk
from autodev.core.events import Origin
from autodev.core.system import remove_folder
from autodev.core.text import join_limited
from autodev.sandbox.protocol import MountLayout, Sandbox
from autodev.sandbox.toolchains import find_toolchains
from autodev.workspace.copies import CleanCopy, Rest, copy_for_a_start, make_folders
from autodev.workspace.git.client import GitError
from autodev.workspace.git.objects import SnapshotStore, create_git_directory
from autodev.workspace.git.repository import Contents, History, list_contents, read_history
from autodev.workspace.git.sandbox_git import SandboxGitDir, read_refs, restore_git_state
from autodev.workspace.known_files import known_files
from autodev.workspace.permissions import Permissions
from autodev.workspace.recovery import mark_saved, mark_unsaved
from autodev.workspace.restricted import MountedCopy, RestrictedCopy
from autodev.workspace.sandbox_factory import SandboxFactory, SandboxSpec, SetupResult
from autodev.workspace.secrets import SecretFilter
from autodev.workspace.snapshots import NEW_FILE_BYTES, Snapshots


class Workspace:
    def __init__(
        self,
        repository: Path,
        folder: str,
        trees: SnapshotStore,
        scratch: Path,
        hide: Sequence[str] = (),
        resumed: tuple[Origin, str] | None = None,
    ) -> None:
        """Makes the team's copy under `scratch`: of the repository, or of a resumed run's snapshot. This blocks."""
        self.repository = repository
        self.folder = folder
        self.trees = trees
        self.scratch = scratch
        self._copy = scratch / "agent" / repository.name
        self._snapshots = Snapshots(trees, self._copy)
        self._idle_copies: list[CleanCopy] = []
        self._rest = Rest()
        self._filling = threading.Lock()

        history = read_history(repository)
        if not resumed:
            create_git_directory(trees.path, history, map(str, history.object_folders))
        with ThreadPoolExecutor(1) as alongside:
            asking_git = alongside.submit(lambda: {} if resumed else known_files(repository, trees))
            contents = list_contents(repository)
            ignored = list(contents.ignored)
            self._secrets = SecretFilter(repository, hide)
            self._secrets.remove_from(contents)
        known = asking_git.result()
        parents = {path.rpartition("/")[0] for path in (*contents.folders, *contents.files)}
        self._empty_folders = [path for path in contents.folders if path not in parents]
        self._unreadable = contents.unreadable
        index = self._restore(*resumed, contents) if resumed else self._start(history, contents, ignored, known)
        self.base = self.origin.tree

        self._snapshots.ignored.update(
            path for path in (*ignored, *self._secrets.hidden) if not (resumed and os.path.lexists(self._copy / path))
        )
        self._exposed = sorted(set(self._secrets.hidden).intersection(self.files))
        self._ignored = contents.ignored
        history = replace(history, head=self.origin.head, branch=self.origin.branch)
        self._inner_git = SandboxGitDir(repository, history, trees, self.base, scratch / "git", index)
        self._inner_git.copy_into(self._copy)
        if resumed:
            restore_git_state(self._copy, trees.git_state)

    def judge_against(self, tree: str) -> None:
        """Before `equip`. The checks then take the user's files for a patch to `tree`."""
        self.base = tree
        self._empty_folders.append(self.folder)  # commands start there, and it may be new
        self._rest = Rest()  # no agent will work in the team's copy

    def equip(self, site: SandboxSpec, installed: SetupResult | None = None) -> None:
        """Before any sandbox is opened. This blocks."""
        self._outfit = SandboxFactory(site, self.repository, self._ignored, installed)
        made = installed.paths if installed else ()
        self._snapshots.ignored.update(path for path in made if not os.path.lexists(self._copy / path))
        self._outfit.copy_into(self._copy)

    def _start(self, history: History, contents: Contents, ignored: list[str], known: dict[str, str]) -> Path:
        """Returns an index of the base. The bulk of a large tree is copied later, while the model thinks."""
        if any(Path(self.folder).is_relative_to(path) for path in ignored):
            raise UsageError(
                f"git ignores {self.repository / self.folder}, so no work there could go in a patch. "
                "Run `git init` in it."
            )
        copied, self._rest = copy_for_a_start(self.repository, self.folder, contents, known, self._copy)
        self.files = [*copied, *self._rest.files]
        self.origin = Origin(self._snapshots.start(copied, self._rest.files), history.head, history.branch)
        return self._snapshots.index

    async def fill(self) -> None:
        """Complete the team's copy. Each snapshot does so, and one is taken before any command of an agent's."""

        def fill() -> None:
            with self._filling:
                if self._rest.files:
                    self._rest.copy(self.repository, self._copy)
                    self._snapshots.match_base()
                    self._inner_git.use_index(self._snapshots.index, self._copy)
                    mark_unsaved(self.scratch, self._copy, self._snapshots.ignored)
                    self._rest = Rest()

        if self._rest.files:
            await run_in_thread(fill)

    def _restore(self, origin: Origin, tree: str, contents: Contents) -> Path:
        """Returns an index of the base. Only the ignored files come from the repository as it is now."""
        self.origin, index = origin, self.scratch / "base-index"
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
        if not self._rest.files:  # or what is still to come would be saved as deleted
            mark_unsaved(self.scratch, self._copy, self._snapshots.ignored)
        return self._open(self._copy, self._outfit)

    def as_mounted(self, sandbox: Sandbox, snapshot: Callable[[], Awaitable[str]]) -> MountedCopy:
        return MountedCopy(sandbox, snapshot, self.trees, self._inner_git.start)

    @asynccontextmanager
    async def open_restricted(self, team: MountedCopy, permissions: Permissions) -> AsyncIterator[RestrictedCopy]:
        copy = Path(tempfile.mkdtemp(prefix="side-", dir=self.scratch), self.repository.name)
        snapshots, tree = Snapshots(self.trees, copy), await team.snapshot()
        snapshots.ignored.update(self._snapshots.ignored)
        self._make_folders(copy)
        await run_in_thread(snapshots.restore, tree)
        await run_in_thread(self._furnish, copy, self._outfit)
        async with self._open(copy, self._outfit) as sandbox:
            own = self.as_mounted(sandbox, partial(run_in_thread, snapshots.take))
            yield RestrictedCopy(own, team, permissions, tree, await read_refs(sandbox))

    async def save(self, tree: str) -> None:
        """Once the sandbox is gone, and `tree` is in the log."""
        await run_in_thread(mark_saved, self.scratch, self._copy, self.trees, self.base, tree)

    @asynccontextmanager
    async def open_clean(self, tree: str, installed: SetupResult | None = None) -> AsyncIterator[Sandbox]:
        """A sandbox that holds `tree`, the ignored files and what setup made, and nothing else that the agent left."""
        await self.fill()  # first, as an agent waits for that
        outfit = self._outfit
        if installed:
            outfit = await run_in_thread(SandboxFactory, outfit.site, self.repository, self._ignored, installed)
        copy = self._idle_copies.pop() if self._idle_copies else self._new_clean_copy()
        await run_in_thread(copy.hold, tree)
        await run_in_thread(self._furnish, copy.path, outfit)
        try:
            async with self._open(copy.path, outfit) as sandbox:
                yield sandbox
        finally:
            for leftovers in set(copy.path.parent.glob("sandbox-*")) - {copy.path}:
                await run_in_thread(remove_folder, leftovers)
        self._idle_copies.append(copy)

    def check_out(self, tree: str, copy: Path, outfit: SandboxFactory) -> MountLayout:
        """A further copy, for setup. This blocks."""
        self._make_folders(copy)
        self.trees.check_out(tree, copy, copy.with_name(f"{copy.name}.index"))
        self._furnish(copy, outfit)
        return outfit.build_layout(copy, ".", self._inner_git.mounts)

    async def prepare_clean_copy(self) -> None:
        """So that the next check need not wait for a whole checkout."""
        await self.fill()
        if not self._idle_copies:
            await run_in_thread((copy := self._new_clean_copy()).hold, self.base)
            self._idle_copies.append(copy)

    def drop_clean_copies(self) -> None:
        """Free their room. No check may be running."""
        self._idle_copies.clear()
        for folder in self.scratch.glob("check-*"):
            remove_folder(folder)

    def environment_key(self) -> list[object]:
        """What a check depends on beside the tree, as far as that can be told quickly."""
        site, toolchains = self._outfit.site, find_toolchains(self.repository, self.folder)
        ignored = (plan.repository / path for plan in self._outfit.plans for path in plan.paths)
        places = [*toolchains.search_path, *toolchains.lent, *ignored]
        places += [found for path in toolchains.search_path for found in path.parent.glob("lib/python*/*-packages")]
        times = {str(path): path.stat().st_mtime_ns for path in places if os.path.exists(path)}
        sandbox = [site.backend.name, site.image, str(site.place), repr(replace(site.policy, on_refusal=print))]
        return [sandbox, str(self.repository), self.folder, self.origin.head, toolchains.variables, times]

    async def snapshot(self) -> str:
        await self.fill()
        return await run_in_thread(self._snapshots.take)

    def readable_patch(self, tree: str) -> bytes:
        """Without the content of binary files."""
        return self.trees.git("diff-tree", "-r", "--patch", "--find-renames", self.base, tree)

    async def ignored_work(self) -> list[str]:
        made = self._outfit.installed.paths if self._outfit.installed else ()
        return [path for path in await run_in_thread(self._snapshots.ignored_work, self.repository) if path not in made]

    def shortcomings(self) -> list[str]:
        """Where the copy is not quite the repository, or the patch not quite the copy."""
        found = {
            "Not copied, as you cannot read them": self._unreadable,
            "Hidden from the agent": [path for path in self._secrets.hidden if path not in self._exposed],
            "Not hidden, as the run already has them": self._exposed,
            "Not hidden, as git tracks them": self._secrets.tracked,
            "Too large to copy, so lent read-only": [
                mount.target for plan in self._outfit.plans for mount in plan.mounts if mount.access == "read"
            ],
            f"Left out of the patch, as compiled, unreadable or over {NEW_FILE_BYTES >> 20} MB": sorted(
                self._snapshots.left_out
            ),
        }
        return [f"{what}: {join_limited(paths)}." for what, paths in found.items() if paths]

    def _new_clean_copy(self) -> CleanCopy:
        folder = Path(tempfile.mkdtemp(prefix="check-", dir=self.scratch))
        return CleanCopy(folder / self.repository.name, self.trees, self.base, self._empty_folders)

    def _make_folders(self, copy: Path) -> None:
        """git records no empty folder, and tests may need one."""
        make_folders(copy, (".", *self._empty_folders))

    def _furnish(self, copy: Path, outfit: SandboxFactory) -> None:
        outfit.copy_into(copy)
        self._inner_git.copy_into(copy)

    @asynccontextmanager
    async def _open(self, copy: Path, outfit: SandboxFactory) -> AsyncIterator[Sandbox]:
        async with outfit.open(
            await run_in_thread(outfit.build_layout, copy, self.folder, self._inner_git.mounts)
        ) as sandbox:
            yield sandbox
