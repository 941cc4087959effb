"""What every sandbox of a run is opened with, and what a copy gets beside the repository's files."""

import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.core.system import remove_folder
from autodev.sandbox.protocol import Backend, Mount, MountLayout, Sandbox, SandboxPolicy
from autodev.workspace.ignored import IgnoredFiles

# Test runners and bundlers write to these folders of node_modules, also where the rest of it is read-only.
TOOL_CACHES = (".cache", ".vite", ".vite-temp")
# These fail if they cannot create their folder.
_TOOLS_THAT_NEED_CACHES = ("vite", "vitest", "nyc", "ava", "webpack", "next", "react-scripts")


@dataclass(frozen=True)
class SandboxSpec:
    """The kind of sandbox that a run uses, and its limits."""

    backend: Backend
    policy: SandboxPolicy
    mount_path: Path  # the path at which a copy appears inside the sandbox
    image: str = ""


@dataclass(frozen=True)
class SetupResult:
    """What the setup commands made. The setup cache stores these fields by their names."""

    copy: Path  # the checkout in which the commands ran
    paths: list[str]  # what is new in `copy`
    home: Path  # the commands' home folder
    home_paths: list[str]  # what is new in `home`
    image: str  # the container after the commands, or "" without a container
    lock_files: Sequence[str] = ()  # those that the commands updated in `copy` for a patch's new dependencies


class SandboxFactory:
    """Gives a copy the ignored files and what setup made, and opens sandboxes on it. Making one blocks."""

    def __init__(self, spec: SandboxSpec, repository: Path, ignored: list[str], installed: SetupResult | None) -> None:
        self.spec = spec
        self.installed = installed
        self._repository = repository
        self.ignored = frozenset(ignored)
        self._with_tool_caches: dict[Path, Path] = {}  # for a read-only node_modules, the folder to mount in its place
        self._lock = threading.Lock()
        overlays = spec.backend.overlays
        if installed:
            self.plans = [
                IgnoredFiles.plan(repository, _not_replaced(ignored, installed), overlays),
                IgnoredFiles.plan(installed.copy, installed.paths, overlays),
            ]
            self._home_plan = IgnoredFiles.plan(installed.home, installed.home_paths, overlays, are_caches=True)
        else:
            self.plans = [IgnoredFiles.plan(repository, ignored, overlays)]
            self._home_plan = IgnoredFiles(repository)

    def copy_into(self, copy: Path) -> None:
        """Copy in those of the ignored and installed files that are not mounted. This blocks."""
        for plan in self.plans:
            plan.copy_into(copy)
        if self.installed:
            for path in self.installed.lock_files:
                if is_plain_file(self.installed.copy / path) and is_plain_file(copy / path):
                    shutil.copyfile(self.installed.copy / path, copy / path)

    def build_layout(self, copy: Path, folder: str, git_mounts: list[Mount]) -> MountLayout:
        """Make the scratch and home folders for one sandbox on `copy`, and list its mounts. This blocks."""
        scratch = Path(tempfile.mkdtemp(prefix="sandbox-", dir=copy.parent))
        file_mounts = [mount for plan in self.plans for mount in plan.mounts_in(copy)]
        file_mounts = [self._with_cache_folders(mount, copy) for mount in file_mounts]
        mounts = (*git_mounts, *file_mounts, *_writable_tool_caches(file_mounts, scratch))
        image = self.installed.image if self.installed else self.spec.image
        layout = MountLayout(copy, self._repository, self.spec.mount_path, folder, scratch, mounts, image=image)
        layout.home.mkdir()
        self._home_plan.copy_into(layout.home)
        return replace(layout, home_mounts=tuple(self._home_plan.mounts_in(layout.home)), ignored=self.ignored)

    def _with_cache_folders(self, mount: Mount, copy: Path) -> Mount:
        """Give a read-only node_modules the folders on which tool caches are mounted, without changing the user's."""
        source = mount.source
        if mount.access != "read" or source.name != "node_modules" or self.spec.backend.name == "none":
            return mount
        has_folders = all(os.path.lexists(source / name) for name in TOOL_CACHES)
        if has_folders or not any(os.path.lexists(source / ".bin" / tool) for tool in _TOOLS_THAT_NEED_CACHES):
            return mount
        with self._lock:
            linked = self._with_tool_caches.get(source)
            if not linked:
                run_scratch = copy.parent.parent  # this outlasts the copy, whose successors use the links too
                linked = _link_with_cache_folders(source, Path(tempfile.mkdtemp(prefix="links-", dir=run_scratch)))
                self._with_tool_caches[source] = linked
        return replace(mount, source=linked)

    def open(self, layout: MountLayout) -> AbstractAsyncContextManager[Sandbox]:
        return self.spec.backend.open(layout, self.spec.policy)


def is_plain_file(path: Path) -> bool:
    """Tell whether a path is a file and passes through no link, which could lead anywhere on the host."""
    return os.path.realpath(path) == str(path) and os.path.isfile(path)


def _not_replaced(ignored: list[str], installed: SetupResult) -> list[str]:
    """Return the user's ignored paths that do not overlap with what setup made, which takes precedence."""
    made = set(installed.paths)
    folders_above_made = {str(parent) for path in made for parent in Path(path).parents}
    return [
        path
        for path in ignored
        if path not in made and path not in folders_above_made and made.isdisjoint(map(str, Path(path).parents))
    ]


def _link_with_cache_folders(source: Path, parent: Path) -> Path:
    """Rebuild a folder in `parent`, of hard links if it can be, and add the tool caches. Mount it only read-only."""
    linked = parent / source.name
    for options in ("-RPpl", "-RPp"):
        remove_folder(linked)
        if subprocess.run(["cp", options, source, linked], capture_output=True, start_new_session=True).returncode == 0:
            break
    for name in TOOL_CACHES:
        if not os.path.lexists(linked / name):
            (linked / name).mkdir(parents=True)
    return linked


def _writable_tool_caches(mounts: list[Mount], scratch: Path) -> Iterator[Mount]:
    """Yield an empty, writable folder for each tool cache in a read-only node_modules."""
    for mount in mounts:
        if mount.access != "read" or mount.source.name != "node_modules":
            continue
        for name in TOOL_CACHES:
            cache = mount.source / name
            if cache.is_dir() and not cache.is_symlink():
                yield Mount(Path(tempfile.mkdtemp(dir=scratch)), f"{mount.target}/{name}", "write")
