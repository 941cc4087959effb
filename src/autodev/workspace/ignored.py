"""Getting ignored files, such as `.venv` and `target`, into a copy without changing the originals."""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from autodev.core.system import IS_LINUX
from autodev.sandbox.protocol import Mount
from autodev.workspace import generated


class _Size(NamedTuple):
    files: int
    bytes: int


_CHEAPER_THAN_A_MOUNT = _Size(100, 2**20)
_DEPENDENCIES_TO_COPY = _Size(5_000, 100 * 2**20)
_MOST_TO_COPY = _Size(100_000, 2 * 2**30)
_MOST_OVERLAYS = 100
_PATHS_PER_COMMAND = 500


@dataclass
class IgnoredFiles:
    repository: Path
    copied: list[str] = field(default_factory=list)
    mounts: list[Mount] = field(default_factory=list)

    @classmethod
    def plan(cls, repository: Path, paths: list[str], overlays: bool, are_caches: bool = False) -> "IgnoredFiles":
        plan = cls(repository)
        for path in paths:
            source = repository / path
            if source.name in generated.CACHES or not os.path.lexists(source):
                continue
            if overlays and len(plan.mounts) < _MOST_OVERLAYS and _is_own_folder(source):
                mount, limit = Mount(source, path, "overlay"), _CHEAPER_THAN_A_MOUNT
            else:
                dependencies = are_caches or generated.holds_dependencies(source)
                mount, limit = Mount(source, path), _DEPENDENCIES_TO_COPY if dependencies else _MOST_TO_COPY
            if _exceeds(source, limit):
                plan.mounts.append(mount)
            else:
                plan.copied.append(path)
        return plan

    @property
    def paths(self) -> list[str]:
        return [*self.copied, *(mount.target for mount in self.mounts)]

    def copy_into(self, copy: Path) -> None:
        """What the user cannot read, or has deleted since, is skipped."""
        for start in range(0, len(self.copied), _PATHS_PER_COMMAND):
            paths = [path for path in self.copied[start : start + _PATHS_PER_COMMAND] if _has_room(copy, path)]
            for command in _copy_commands(paths, copy):
                subprocess.run(command, cwd=self.repository, capture_output=True, start_new_session=True)

    def mounts_in(self, copy: Path) -> list[Mount]:
        return [mount for mount in self.mounts if _has_room(copy, mount.target) and os.path.exists(mount.source)]


def _copy_commands(paths: list[str], copy: Path) -> Iterator[list[str | Path]]:
    if IS_LINUX:
        yield ["cp", "-RP", "--preserve=mode,timestamps", "--reflink=auto", "--parents", "-t", copy, "--", *paths]
        return
    for path in paths:
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        yield ["cp", "-RPp", "--", path, copy / path]


def _has_room(copy: Path, path: str) -> bool:
    """False where a patch has put a file or a link in the way. A link could lead the write anywhere on the host."""
    target = copy / path
    parent = next(folder for folder in target.parents if os.path.lexists(folder))
    return not os.path.lexists(target) and os.path.realpath(parent) == str(parent) and parent.is_dir()


def _is_own_folder(path: Path) -> bool:
    """An overlay cannot write over files of another user or group, as the sandbox has no name for them."""
    found = path.lstat()
    return not path.is_symlink() and path.is_dir() and (found.st_uid, found.st_gid) == (os.getuid(), os.getgid())


def _exceeds(path: Path, limit: _Size) -> bool:
    if path.is_symlink() or not path.is_dir():
        return path.lstat().st_size > limit.bytes
    files = size = 0
    for folder, subfolders, names in os.walk(path):
        files += len(subfolders) + len(names)
        if files > limit.files:
            return True
        size += sum(os.path.getsize(file) for name in names if os.path.isfile(file := f"{folder}/{name}"))
        if size > limit.bytes:
            return True
    return False
