"""What every sandbox of a run is opened with, and what a copy gets beside the repository's files."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.sandbox.protocol import Backend, Mount, MountLayout, Sandbox, SandboxPolicy
from autodev.workspace.ignored import IgnoredFiles

# Test runners and bundlers write to these folders of node_modules, also where the rest of it is read-only.
TOOL_CACHES = (".cache", ".vite", ".vite-temp")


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


class SandboxFactory:
    """Gives a copy the ignored files and what setup made, and opens sandboxes on it. Making one blocks."""

    def __init__(self, spec: SandboxSpec, repository: Path, ignored: list[str], installed: SetupResult | None) -> None:
        self.spec = spec
        self.installed = installed
        self._repository = repository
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

    def build_layout(self, copy: Path, folder: str, git_mounts: list[Mount]) -> MountLayout:
        """Make the scratch and home folders for one sandbox on `copy`, and list its mounts. This blocks."""
        scratch = Path(tempfile.mkdtemp(prefix="sandbox-", dir=copy.parent))
        file_mounts = [mount for plan in self.plans for mount in plan.mounts_in(copy)]
        mounts = (*git_mounts, *file_mounts, *_writable_tool_caches(file_mounts, scratch))
        image = self.installed.image if self.installed else self.spec.image
        layout = MountLayout(copy, self._repository, self.spec.mount_path, folder, scratch, mounts, image=image)
        layout.home.mkdir()
        self._home_plan.copy_into(layout.home)
        return replace(layout, home_mounts=tuple(self._home_plan.mounts_in(layout.home)))

    def open(self, layout: MountLayout) -> AbstractAsyncContextManager[Sandbox]:
        return self.spec.backend.open(layout, self.spec.policy)


def _not_replaced(ignored: list[str], installed: SetupResult) -> list[str]:
    """Return the user's ignored paths that do not overlap with what setup made, which takes precedence."""
    made = set(installed.paths)
    folders_above_made = {str(parent) for path in made for parent in Path(path).parents}
    return [
        path
        for path in ignored
        if path not in made and path not in folders_above_made and made.isdisjoint(map(str, Path(path).parents))
    ]


def _writable_tool_caches(mounts: list[Mount], scratch: Path) -> Iterator[Mount]:
    """Yield an empty, writable folder for each tool cache in a read-only node_modules."""
    for mount in mounts:
        if mount.access != "read" or mount.source.name != "node_modules":
            continue
        for name in TOOL_CACHES:
            cache = mount.source / name
            if cache.is_dir() and not cache.is_symlink():
                yield Mount(Path(tempfile.mkdtemp(dir=scratch)), f"{mount.target}/{name}", "write")
