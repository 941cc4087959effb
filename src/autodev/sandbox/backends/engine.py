"""The `docker` or `podman` command."""

import asyncio
import os
import shutil
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autodev.core.errors import SandboxError

_ANSWER_SECONDS = 60
_LINES_KEPT = 15
_REMEDIES = {
    "docker": "Start it (`sudo systemctl start docker`, or open Docker Desktop), and check that `docker ps` works.",
    "podman": "Check that `podman ps` works. On macOS, run `podman machine start`.",
}


@dataclass(frozen=True)
class Engine:
    name: str
    program: str
    is_rootless: bool = False

    @classmethod
    def find(cls, name: str) -> "Engine":
        """One that answers. This blocks."""
        if not (program := shutil.which(name)):
            raise SandboxError(f"{name.title()} is not installed. Install it with your system's package manager.")
        # `podman info` takes as long as starting a container.
        question = ("info", "--format", "{{.SecurityOptions}}") if name == "docker" else ("ps", "-q", "--last", "1")
        done = cls(name, program).ask(*question)
        if done.returncode or "connect" in done.stderr.lower():
            said = done.stderr.strip().rpartition("\n")[2][:300].rstrip(".")
            raise SandboxError(f"{name.title()} does not answer. It says: {said}. {_REMEDIES[name]}")
        return cls(name, program, "rootless" in done.stdout if name == "docker" else os.getuid() != 0)

    def ask(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """For what takes a moment. This blocks."""
        try:
            return subprocess.run(
                [self.program, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_ANSWER_SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise SandboxError(f"{self.name.title()} does not answer. {_REMEDIES[self.name]}") from None

    async def work(self, *arguments: str | Path, failure: str, progress: Callable[[str], None] | None = None) -> None:
        """For what may take long. `failure` starts the error, which ends with the engine's last lines."""
        process = await asyncio.create_subprocess_exec(
            *(self.program, *arguments),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert process.stdout
        lines = deque[str](maxlen=_LINES_KEPT)
        try:
            while chunk := await process.stdout.read(2**16):
                for line in filter(str.strip, chunk.decode(errors="replace").splitlines()):
                    lines.append(line[:300])
                    if progress:
                        progress(f"  {lines[-1]}")
            if await process.wait():
                raise SandboxError("\n  ".join([f"{failure} {self.name.title()} says:", *lines]))
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
