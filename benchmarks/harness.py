"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from typing import Any

from autodev.core.settings import Settings
from autodev.runs.environment import sandbox_on_copy
from autodev.sandbox.protocol import Sandbox
from autodev.sandbox.shell import ExecResult


def commit_all(folder: Path) -> None:
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0")
    for arguments in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Start")):
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def start_autodev(store: str, *arguments: object, **options: Any) -> subprocess.Popen[str]:
    """With dummy keys, for a mock."""
    keys = dict.fromkeys(("AUTODEV_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"), "dummy")
    environment = {"PATH": os.environ["PATH"], "HOME": str(Path.home()), "AUTODEV_HOME": store, **keys}
    environment |= {name: value for name, value in os.environ.items() if name.startswith(("DOCKER_", "CONTAINERS_"))}
    command = [sys.executable, "-m", "autodev", *map(str, arguments)]
    return subprocess.Popen(command, env=environment, text=True, **options)


@asynccontextmanager
async def sandbox_on(repository: Path, kind: str = "bwrap", image: str = "") -> AsyncIterator[Sandbox]:
    with tempfile.TemporaryDirectory() as scratch:
        async with sandbox_on_copy(repository, Settings(sandbox=kind, image=image), Path(scratch).resolve()) as sandbox:
            yield sandbox


async def echo_ms(repository: Path, *where: str) -> float:
    async with sandbox_on(repository, *where) as sandbox:
        shell = sandbox.shell()
        times = []
        for _ in range(1000):
            started = time.perf_counter()
            result = await shell.run("echo hi", timeout=10)
            times.append(time.perf_counter() - started)
            assert result.output.head == b"hi\n"
    return median(times) * 1000


async def run_sandboxed(repository: Path, command: str) -> ExecResult:
    async with sandbox_on(repository) as sandbox:
        return await sandbox.execute(command, timeout=600)
