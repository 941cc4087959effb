"""What a sandbox offers, and what a back end needs to make one."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from autodev.sandbox.shell import Result, Shell


@dataclass(frozen=True, slots=True)
class Mount:
    """A file or folder of the host, lent to a place in the copy. The original never changes."""

    source: Path
    target: str  # relative to the copy; or absolute, and then the same as `source`
    overlay: bool = False  # writable, through a private layer


@dataclass(frozen=True, slots=True)
class Layout:
    copy: Path  # on the host
    repository: Path  # where the copy should appear
    folder: str  # where commands start, relative to the copy
    scratch: Path  # an empty folder of the host for the sandbox's own use
    mounts: tuple[Mount, ...] = ()


@dataclass(frozen=True, slots=True)
class PathInfo:
    real_path: str
    kind: Literal["file", "folder", "other", "missing"]


class Sandbox(Protocol):
    """All paths are as a command inside sees them. The file verbs raise `OSError`."""

    root: str  # the copy
    folder: str  # where commands start
    tmp: str
    confined: bool  # False when paths outside `root` and `tmp` are the user's own

    def shell(self) -> Shell:
        """A new long-lived shell, which ends with the sandbox."""

    async def execute(self, command: str, timeout: float) -> Result:
        """Run `command` in a shell of its own."""

    async def inspect(self, path: str) -> PathInfo: ...

    async def read(self, path: str, most: int) -> bytes: ...

    async def write(self, path: str, content: bytes) -> None:
        """Write in place, so that links and modes stay, and make any missing folders."""


class Backend(Protocol):
    name: str
    overlays: bool

    def open(self, layout: Layout) -> AbstractAsyncContextManager[Sandbox]:
        """No process of the sandbox outlives the context, or this process."""
