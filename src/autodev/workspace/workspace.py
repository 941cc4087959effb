"""Opening sandboxes on a run's copies: the team's, one for each agent with restrictions, and clean ones for checks."""

import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from autodev.core.concurrency import run_in_thread
from autodev.core.system import remove_folder
from autodev.core.text import join_limited
from autodev.sandbox.protocol import Mount, Sandbox
from autodev.sandbox.toolchains import Toolchains, find_toolchains
from autodev.workspace import generated
from autodev.workspace.build_caches import BuildCaches, CachePaths
from autodev.workspace.clean_copy import CleanCopy
from autodev.workspace.git.refs import read_refs
from autodev.workspace.permissions import Permissions
from autodev.workspace.recovery import mark_saved, mark_unsaved
from autodev.workspace.repository_copy import RepositoryCopy
from autodev.workspace.restricted import MountedCopy, RestrictedCopy
from autodev.workspace.sandbox_factory import SandboxFactory, SandboxSpec, SetupResult
from autodev.workspace.skills import Skills, find_skills
from autodev.workspace.snapshots import Snapshots
from autodev.workspace.staging import MAX_NEW_FILE_BYTES


class Workspace:
    """The team's copy with its ignored files and dependencies, ready for commands. Making one blocks."""

    def __init__(self, copy: RepositoryCopy, spec: SandboxSpec, installed: SetupResult | None = None) -> None:
        self.copy = copy
        self.repository = copy.repository
        self.folder = copy.folder
        self.trees = copy.trees
        self.base = copy.base
        self._idle_copies: list[CleanCopy] = []
        self._skill_mounts: list[Mount] = []
        self._factory = SandboxFactory(spec, copy.repository, copy.ignored, installed)
        if installed:
            copy.snapshots.ignored.update(path for path in installed.paths if not os.path.lexists(copy.path / path))
        self._factory.copy_into(copy.path)

    def add_skills(self, with_users: bool) -> Skills:
        """Find the skills, and mount the user's in each agent's sandbox that is opened afterwards. This blocks."""
        skills = find_skills(self.copy, with_users=with_users, can_mount=self._factory.spec.backend.name != "none")
        self._skill_mounts = skills.mounts
        return skills

    def open(self) -> AbstractAsyncContextManager[Sandbox]:
        """Open the team's sandbox. Until `save`, the copy is kept after a crash, as it may hold unsaved work."""
        mark_unsaved(self.copy.scratch, self.copy.path, self.copy.snapshots.ignored)
        return self._open(self.copy.path, self._factory)

    def as_mounted(self, sandbox: Sandbox, snapshot: Callable[[], Awaitable[str]]) -> MountedCopy:
        """Pair an open sandbox with the function that takes snapshots of its copy."""
        return MountedCopy(sandbox, snapshot, self.trees, self.copy.git_dir.start, self.copy.git_dir.tips)

    @asynccontextmanager
    async def open_restricted(self, team: MountedCopy, permissions: Permissions) -> AsyncIterator[RestrictedCopy]:
        """Open a sandbox on a further copy, from which only what `permissions` allow reaches the team's."""
        path = Path(tempfile.mkdtemp(prefix="side-", dir=self.copy.scratch), self.repository.name)
        snapshots = Snapshots(self.trees, path)
        tree = await team.snapshot()
        snapshots.ignored.update(self.copy.snapshots.ignored)
        self.copy.make_empty_folders(path)
        await run_in_thread(snapshots.restore, tree)
        await run_in_thread(self.copy.add_extras, path, self._factory)
        async with self._open(path, self._factory) as sandbox:
            mounted = self.as_mounted(sandbox, partial(run_in_thread, snapshots.take))
            yield RestrictedCopy(mounted, path, team, permissions, tree, await read_refs(sandbox))

    @asynccontextmanager
    async def open_clean(
        self, tree: str, installed: SetupResult | None = None, package: str | None = None
    ) -> AsyncIterator[Sandbox]:
        """Open a sandbox that holds `tree`, the ignored files and what setup made, and nothing that the agent left.

        The environment of the folder `package`, which is relative to the root, is mounted and activated. By default
        that is the run's folder. Commands start in the run's folder either way.
        """
        factory = self._factory
        if installed:
            factory = await run_in_thread(SandboxFactory, factory.spec, self.repository, self.copy.ignored, installed)
        clean = self._idle_copies.pop() if self._idle_copies else self._new_clean_copy()
        await run_in_thread(clean.reset_to, tree, self._outputs, self.repository)
        await run_in_thread(self.copy.add_extras, clean.path, factory)
        try:
            async with self._open(clean.path, factory, package, clean.caches) as sandbox:
                yield sandbox
        finally:
            for sandbox_scratch in set(clean.path.parent.glob("sandbox-*")) - {clean.path}:
                await run_in_thread(remove_folder, sandbox_scratch)
        self._idle_copies.append(clean)

    async def prepare_clean_copy(self) -> None:
        """Check out a clean copy ahead of time, so that the next check need not wait for that."""
        if not self._idle_copies:
            clean = self._new_clean_copy()
            await run_in_thread(clean.reset_to, self.base)
            self._idle_copies.append(clean)

    def drop_clean_copies(self) -> None:
        """Free the disk space of the clean copies. No check may be running."""
        self._idle_copies.clear()
        for folder in self.copy.scratch.glob("check-*"):
            remove_folder(folder)

    async def snapshot(self, *, quick: bool = False) -> str:
        """Store the team's files as a git tree, and return its id. `Snapshots.take` explains `quick`."""
        return await run_in_thread(self.copy.snapshots.take, quick=quick)

    async def save(self, tree: str) -> None:
        """Record that the copy holds nothing unsaved. The sandbox must be closed, and `tree` must be in the log."""
        await run_in_thread(mark_saved, self.copy.scratch, self.copy.path, self.trees, self.base, tree)

    def readable_patch(self, tree: str) -> bytes:
        """Return the diff from the base to `tree`, without the content of binary files."""
        return self.trees.git("diff-tree", "-r", "--patch", "--find-renames", self.base, tree)

    async def ignored_work(self) -> list[str]:
        """Return the ignored or generated paths that the agents made or changed, which no patch holds."""
        made_by_setup = self._factory.installed.paths if self._factory.installed else ()
        paths = await run_in_thread(self.copy.snapshots.ignored_work, self.repository)
        return [path for path in paths if path not in made_by_setup]

    def warnings(self) -> list[str]:
        """Say where the copy differs from the repository, and where the patch differs from the copy."""
        copy = self.copy
        mounts = [mount for plan in self._factory.plans for mount in plan.mounts]
        left_out = f"Left out of the patch, as compiled, unreadable or over {MAX_NEW_FILE_BYTES >> 20} MB"
        paths_by_warning = {
            "Not copied, as you cannot read them": copy.unreadable,
            "Hidden from the agent": [path for path in copy.secrets.hidden if path not in copy.exposed_secrets],
            "Not hidden, as the run already has them": copy.exposed_secrets,
            "Not hidden, as git tracks them": copy.secrets.tracked,
            "Too large to copy, so mounted read-only": [mount.target for mount in mounts if mount.access == "read"],
            "Too large to copy, so built afresh": [path for plan in self._factory.plans for path in plan.left_out],
            left_out: sorted(copy.snapshots.left_out),
            "Left out of the patch, as git does not allow their names": sorted(copy.snapshots.refused),
        }
        warnings = [f"{warning}: {join_limited(paths)}." for warning, paths in paths_by_warning.items() if paths]
        if copy.lost_git_state:
            warnings.append(f"The agent's commits and stashes are lost, as {self.trees.git_state} is damaged.")
        return warnings

    def toolchains(self, package: str | None = None) -> Toolchains:
        """Return what bubblewrap mounts of the host for a package, by default the run's folder. This blocks."""
        folder = self.folder if package is None else package
        return find_toolchains(self.repository, folder, self._factory.spec.policy.mounts_caches, self._factory.ignored)

    def environment_key(self, package: str | None = None) -> list[object]:
        """Return what a check's result depends on beside the tree, as far as that can be told quickly."""
        spec = self._factory.spec
        toolchains = self.toolchains(package)
        ignored = (plan.repository / path for plan in self._factory.plans for path in plan.paths)
        paths = [*toolchains.search_path, *toolchains.mounted, *ignored]
        prefixes = [path.parent for path in toolchains.search_path]
        if toolchains.environment:
            prefixes.append(toolchains.environment.path)
        paths += [found for prefix in prefixes for found in prefix.glob("lib/python*/*-packages")]
        projects = [self.repository / folder for folder in (package or self.folder, ".")]
        paths += [folder / "node_modules/.bin" for folder in projects]
        times = {str(path): path.stat().st_mtime_ns for path in paths if os.path.exists(path)}
        # A callback's repr holds its address, which differs in every run, so a fixed one stands in for it.
        policy = repr(replace(spec.policy, on_refusal=print))
        sandbox = [spec.backend.name, spec.image, str(spec.mount_path), policy, sorted(toolchains.files.values())]
        return [sandbox, str(self.repository), self.folder, self.copy.origin.head, toolchains.variables, times]

    @cached_property
    def _outputs(self) -> list[Path]:
        """The user's ignored build products."""
        paths = (self.repository / path for path in self.copy.ignored)
        return [
            path for path in paths if generated.is_build_output(path) or path.suffix in (".o", ".a", ".so", ".class")
        ]

    @cached_property
    def _cache_paths(self) -> CachePaths:
        return CachePaths.of(self.copy.files)

    def _new_clean_copy(self) -> CleanCopy:
        folder = Path(tempfile.mkdtemp(prefix="check-", dir=self.copy.scratch))
        path = folder / self.repository.name
        caches = BuildCaches(folder / f".{path.name}.caches", self._cache_paths, self._factory.spec.backend.overlays)
        return CleanCopy(path, self.trees, self.base, self.copy.empty_folders, caches)

    @asynccontextmanager
    async def _open(
        self, path: Path, factory: SandboxFactory, package: str | None = None, caches: BuildCaches | None = None
    ) -> AsyncIterator[Sandbox]:
        layout = await run_in_thread(factory.build_layout, path, self.folder, self.copy.git_dir.mounts)
        if caches:
            layout = caches.add_to(layout)
        else:  # the sandbox is an agent's, and no check's
            layout = replace(layout, home_mounts=(*layout.home_mounts, *self._skill_mounts))
        async with factory.open(replace(layout, package=package)) as sandbox:
            yield sandbox
