"""Keeps build caches from one check to the next in the same clean copy, so that a check builds only what has changed.

The caches last for one run, and no agent's sandbox sees them. Go's and Gradle's go by content, and their tests are made
to run again. Cargo and mypy go by modification times, which `CleanCopy` keeps truthful.
"""

import os
import posixpath
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.core.system import remove_folder
from autodev.sandbox.host_paths import user_path
from autodev.sandbox.protocol import Mount, MountLayout
from autodev.sandbox.tool_settings import GRADLE_HOME
from autodev.workspace.ignored import can_create, can_overlay

_GO_CACHE = ".cache/go-build"
_MYPY_CACHE = ".mypy_cache"
_GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")


@dataclass(frozen=True)
class CachePaths:
    """The build caches that a repository's checks may use."""

    cargo: tuple[str, ...]  # relative to the repository
    mypy: tuple[str, ...]  # the same
    in_home: tuple[str, ...]

    @classmethod
    def of(cls, files: Collection[str]) -> "CachePaths":
        """Tell from the repository's manifests."""
        folders: dict[str, list[str]] = {
            name: [] for name in ("Cargo.toml", "pyproject.toml", "go.mod", *_GRADLE_FILES)
        }
        for path in files:
            folder, _, name = path.rpartition("/")
            if name in folders:
                folders[name].append(folder)
        in_home = [_GO_CACHE] if folders["go.mod"] else []
        if any(folders[name] for name in _GRADLE_FILES):
            in_home.append(GRADLE_HOME)
        return cls(
            cargo=tuple(posixpath.join(folder, "target") for folder in folders["Cargo.toml"]),
            mypy=tuple(posixpath.join(folder, _MYPY_CACHE) for folder in {"", *folders["pyproject.toml"]}),
            in_home=tuple(in_home),
        )


class BuildCaches:
    """The caches of one clean copy. They are stored in `folder`, which no sandbox can write to as a whole."""

    def __init__(self, folder: Path, paths: CachePaths, overlays: bool) -> None:
        self._folder = folder
        self._paths = paths
        self._overlays = overlays

    @property
    def has_cargo_builds(self) -> bool:
        """Whether an earlier check has left a folder of Cargo's."""
        return self._is_any_stored(self._paths.cargo)

    @property
    def has_mypy_caches(self) -> bool:
        """Whether an earlier check may have left a cache of mypy's."""
        return self._is_any_stored(self._paths.mypy)

    def move_out_of(self, copy: Path) -> None:
        """Take the caches out of a copy, before it is reset. None of its sandboxes may be open."""
        for path in (*self._paths.cargo, *self._paths.mypy):
            cache = copy / path
            # A check may have left a link, which could lead anywhere on the host.
            if os.path.realpath(cache) == str(cache) and os.path.isfile(cache / "CACHEDIR.TAG"):
                stored = self._stored("moved", path)
                stored.parent.mkdir(parents=True, exist_ok=True)
                remove_folder(stored)
                cache.rename(stored)

    def move_into(self, copy: Path) -> None:
        """Put the caches back, after a reset."""
        for path in (*self._paths.cargo, *self._paths.mypy):
            stored = self._stored("moved", path)
            if stored.exists() and can_create(copy, path) and (copy / path).parent.is_dir():
                stored.rename(copy / path)

    def drop_mypy_caches(self) -> None:
        """Delete what mypy has cached. The caches must be out of the copy."""
        for path in self._paths.mypy:
            remove_folder(self._stored("moved", path))
            remove_folder(self._stored("layer", path))

    def add_to(self, layout: MountLayout) -> MountLayout:
        """Return the layout with the caches mounted. With overlays, they start from the user's, which never change."""
        mounts = list(layout.mounts)
        for path in self._paths.mypy:
            source = layout.repository / path
            if path in layout.ignored and self._can_start_from(source) and can_create(layout.copy, path):
                mounts.append(Mount(source, path, "overlay"))
        for index, mount in enumerate(mounts):
            if mount.access == "overlay" and mount.target in (*self._paths.cargo, *self._paths.mypy):
                mounts[index] = replace(mount, layer=self._stored("layer", mount.target))

        home_mounts = [self._home_mount(path) for path in self._paths.in_home if can_create(layout.home, path)]
        return replace(layout, mounts=tuple(mounts), home_mounts=(*layout.home_mounts, *home_mounts))

    def _is_any_stored(self, paths: tuple[str, ...]) -> bool:
        return any(self._stored(kind, path).exists() for path in paths for kind in ("moved", "layer"))

    def _home_mount(self, path: str) -> Mount:
        stored = self._stored("home", path)
        if path == _GO_CACHE and self._can_start_from(source := user_path(_GO_CACHE, "GOCACHE")):
            return Mount(source, path, "overlay", layer=stored)
        stored.mkdir(parents=True, exist_ok=True)
        return Mount(stored, path, "write")

    def _can_start_from(self, source: Path) -> bool:
        return self._overlays and source.is_absolute() and os.path.isdir(source) and can_overlay(source)

    def _stored(self, kind: str, path: str) -> Path:
        return self._folder / kind / path.replace("%", "%25").replace("/", "%2F")[-200:]
