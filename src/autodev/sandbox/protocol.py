"""What a sandbox offers, and what a back end needs to make one."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from autodev.core.settings import Settings
from autodev.sandbox.shell import ExecResult, Shell


@dataclass(frozen=True, slots=True)
class Mount:
    """A file or folder of the host, lent to a place inside."""

    source: Path
    target: str  # relative to the copy or to the home folder; or absolute, and then the same as `source`
    access: Literal["read", "overlay", "write"] = "read"  # through an overlay, the original never changes


@dataclass(frozen=True, slots=True)
class SandboxPolicy:
    """What commands may reach and use."""

    hosts: tuple[str, ...] | None = None  # through the proxy; None is no proxy at all
    variables: Mapping[str, str] = field(default_factory=dict)
    memory_mb: int = Settings.max_memory_mb
    processes: int = Settings.max_processes
    output_mb: int = Settings.max_output_mb
    lends_caches: bool = True  # the user's package caches are read-only, and so in the way of a setup that downloads
    on_refusal: Callable[[str], None] = lambda host: None


@dataclass(frozen=True, slots=True)
class MountLayout:
    copy: Path  # on the host
    repository: Path  # the user's
    place: Path  # where the copy should appear
    folder: str  # where commands start, relative to the copy
    scratch: Path  # a folder of the host for the sandbox's own use
    mounts: tuple[Mount, ...] = ()
    home_mounts: tuple[Mount, ...] = ()
    image: str = ""

    @property
    def home(self) -> Path:
        """On the host. It exists, and may hold what setup made."""
        return self.scratch / "home"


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

    async def execute(self, command: str, timeout: float) -> ExecResult:
        """Run `command` in a shell of its own."""

    async def inspect(self, path: str) -> PathInfo: ...

    async def read(self, path: str, most: int) -> bytes: ...

    async def write(self, path: str, content: bytes) -> None:
        """Write in place, so that links and modes stay, and make any missing folders."""

    async def drain_limit_notices(self, look_now: bool) -> list[str]:
        """The limits that were hit and the hosts that were refused since the last call, in words for the agent."""


class Backend(Protocol):
    name: str
    overlays: bool

    def open(self, layout: MountLayout, policy: SandboxPolicy) -> AbstractAsyncContextManager[Sandbox]:
        """No process of the sandbox outlives the context, or this process."""
