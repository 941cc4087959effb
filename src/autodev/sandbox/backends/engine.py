"""Runs the `docker` or `podman` command."""

import os
import shutil
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autodev.core.concurrency import start_process
from autodev.core.errors import SandboxError

_ANSWER_SECONDS = 60
_LINES_KEPT = 15
_MAX_LINE_LENGTH = 300
_REMEDIES = {
    "docker": "Start it (`sudo systemctl start docker`, or open Docker Desktop), and check that `docker ps` works.",
    "podman": "Check that `podman ps` works. On macOS, run `podman machine start`.",
}


@dataclass(frozen=True)
class Engine:
    """A container engine's command-line client."""

    name: str  # "docker" or "podman"
    program: str  # the client's path
    is_rootless: bool = False

    @classmethod
    def find(cls, name: str) -> "Engine":
        """Return the engine if it is installed and answers, or raise `SandboxError`. This blocks."""
        program = shutil.which(name)
        if not program:
            raise SandboxError(f"{name.title()} is not installed. Install it with your system's package manager.")
        client = cls(name, program)
        if name == "docker":
            result = client.run("info", "--format", "{{.SecurityOptions}}")
            is_rootless = "rootless" in result.stdout
        else:
            result = client.run("ps", "-q", "--last", "1")  # `podman info` takes as long as starting a container
            is_rootless = os.getuid() != 0
        if result.returncode != 0 or "connect" in result.stderr.lower():
            last_line = result.stderr.strip().rpartition("\n")[2][:_MAX_LINE_LENGTH].rstrip(".")
            raise SandboxError(f"{name.title()} does not answer. It says: {last_line}. {_REMEDIES[name]}")
        return cls(name, program, is_rootless)

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """Run a quick command of the engine. This blocks, and the caller checks the exit code."""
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

    async def run_with_progress(
        self, *arguments: str | Path, failure: str, progress: Callable[[str], None] | None = None
    ) -> None:
        """Run a slow command of the engine, and pass each line that it prints to `progress`.

        If it fails, raise a `SandboxError` that starts with `failure` and ends with the engine's last lines.
        """
        process = await start_process(
            self.program,
            *arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert process.stdout
        lines = deque[str](maxlen=_LINES_KEPT)
        try:
            while chunk := await process.stdout.read(2**16):
                for line in chunk.decode(errors="replace").splitlines():
                    if not line.strip():
                        continue
                    lines.append(line[:_MAX_LINE_LENGTH])
                    if progress:
                        progress(f"  {lines[-1]}")
            if await process.wait() != 0:
                raise SandboxError("\n  ".join([f"{failure} {self.name.title()} says:", *lines]))
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
