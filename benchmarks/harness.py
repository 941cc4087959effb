"""What the benchmarks share."""

import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from autodev.sandbox.backends import choose_backend
from autodev.sandbox.protocol import Sandbox
from autodev.sandbox.shell import Result
from autodev.workspace.removal import remove_folder
from autodev.workspace.trees import Trees
from autodev.workspace.workspace import Workspace


def commit_all(folder: Path) -> None:
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0")
    for arguments in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Start")):
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


@asynccontextmanager
async def sandbox_on(repository: Path) -> AsyncIterator[Sandbox]:
    """bubblewrap around a private copy, as a run makes it."""
    scratch = Path(tempfile.mkdtemp()).resolve()
    try:
        workspace = Workspace(repository, ".", choose_backend("bwrap", scratch), Trees(scratch / "trees"), scratch)
        async with workspace.open() as sandbox:
            yield sandbox
    finally:
        remove_folder(scratch)


async def run_sandboxed(repository: Path, command: str) -> Result:
    async with sandbox_on(repository) as sandbox:
        return await sandbox.execute(command, timeout=600)
