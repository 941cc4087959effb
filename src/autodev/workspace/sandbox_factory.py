"""What every sandbox of a run is opened with, and what a copy gets beside the repository's own files."""

import tempfile
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.sandbox.protocol import Backend, Mount, MountLayout, Sandbox, SandboxPolicy
from autodev.workspace.ignored import IgnoredFiles

# Test runners and bundlers write here, also where the rest of node_modules is read-only.
TOOL_CACHES = (".cache", ".vite", ".vite-temp")


@dataclass(frozen=True)
class SandboxSpec:
    backend: Backend
    policy: SandboxPolicy
    place: Path  # where a copy appears
    image: str = ""


@dataclass(frozen=True)
class SetupResult:
    """What the setup commands made."""

    copy: Path
    paths: list[str]
    home: Path
    home_paths: list[str]
    image: str


class SandboxFactory:
    def __init__(self, site: SandboxSpec, repository: Path, ignored: list[str], installed: SetupResult | None) -> None:
        """What setup made takes the place of the user's own. This blocks."""
        self.site = site
        self.installed = installed
        self._repository = repository
        made, overlays = set(installed.paths if installed else ()), site.backend.overlays
        above_made = {str(parent) for path in made for parent in Path(path).parents}
        own = [
            path for path in ignored if path not in above_made and made.isdisjoint(map(str, Path(path, "_").parents))
        ]
        self.plans = [IgnoredFiles.plan(repository, own, overlays)]
        self._home = IgnoredFiles(repository)
        if installed:
            self.plans.append(IgnoredFiles.plan(installed.copy, installed.paths, overlays))
            self._home = IgnoredFiles.plan(installed.home, installed.home_paths, overlays, are_caches=True)

    def copy_into(self, copy: Path) -> None:
        for plan in self.plans:
            plan.copy_into(copy)

    def build_layout(self, copy: Path, folder: str, git: list[Mount]) -> MountLayout:
        """This blocks."""
        scratch = Path(tempfile.mkdtemp(prefix="sandbox-", dir=copy.parent))
        mounts = [mount for plan in self.plans for mount in plan.mounts_in(copy)]
        for mount in [mount for mount in mounts if mount.access == "read" and mount.source.name == "node_modules"]:
            for name in TOOL_CACHES:
                if (mount.source / name).is_dir() and not (mount.source / name).is_symlink():
                    mounts.append(Mount(Path(tempfile.mkdtemp(dir=scratch)), f"{mount.target}/{name}", "write"))
        image = self.installed.image if self.installed else self.site.image
        layout = MountLayout(copy, self._repository, self.site.place, folder, scratch, (*git, *mounts), image=image)
        layout.home.mkdir()
        self._home.copy_into(layout.home)
        return replace(layout, home_mounts=tuple(self._home.mounts_in(layout.home)))

    def open(self, layout: MountLayout) -> AbstractAsyncContextManager[Sandbox]:
        return self.site.backend.open(layout, self.site.policy)
