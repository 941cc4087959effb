"""The first process of a sandbox on this machine: a bash that starts the others, and ends them all when it ends."""

import asyncio
import itertools
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from shlex import quote

from autodev.core.errors import SandboxError
from autodev.sandbox import tags
from autodev.sandbox.pipes import PipeConnection

_ANSWER_SECONDS = 30
_EXIT_SECONDS = 5


class Supervisor:
    def __init__(self, process: asyncio.subprocess.Process, pipes: Path, pipes_inside: str, folder: str) -> None:
        self.family = tags.new_family()
        self._process = process
        self._pipes = pipes
        self._pipes_inside = pipes_inside
        self._folder = folder
        self._numbers = itertools.count()
        self._connections: list[PipeConnection] = []

    async def connect(self) -> PipeConnection:
        name = str(next(self._numbers))
        inside = quote(f"{self._pipes_inside}/{name}")
        # A patch may have removed the folder, and commands must not fall back to the root of the file system.
        folder = quote(self._folder)
        enter = f"cd {folder} || {{ mkdir -p {folder} && cd {folder}; }} || cd {quote(self._pipes_inside)}"
        shell = f"{tags.tag_script(self.family)}; {enter}; echo; exec bash --norc"
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                connection = await PipeConnection.open(
                    self._pipes / f"{name}.in",
                    self._pipes / f"{name}.out",
                    lambda: self._send(f"{{ {shell}; }} <{inside}.in >{inside}.out & disown"),
                )
        except TimeoutError:
            raise SandboxError("The sandbox stopped answering. Is the machine out of memory?") from None
        self._connections = [*(other for other in self._connections if not other.finished), connection]
        return connection

    def _send(self, line: str) -> None:
        if self._process.returncode is not None:
            raise SandboxError("The sandbox was ended from outside, perhaps for lack of memory. Start the run again.")
        assert self._process.stdin
        self._process.stdin.write(os.fsencode(line) + b"\n")

    async def _start(self) -> None:
        # Without job control, the shells and every test in them would ignore SIGINT.
        self._send(f"set -m; trap {quote(tags.kill_script(self.family))} EXIT; echo ready; exec &>/dev/null")
        assert self._process.stdout
        said = b""
        while (line := await self._process.stdout.readline()) != b"ready\n":
            if not line:
                raise SandboxError(f"The sandbox did not start: {said.decode(errors='replace').strip()}")
            said += line

    async def _stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        try:
            await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        except TimeoutError:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
        for connection in self._connections:
            await connection.release()


@asynccontextmanager
async def supervise(
    launcher: Sequence[str], environment: Mapping[str, str], pipes: Path, pipes_inside: str, folder: str
) -> AsyncIterator[Supervisor]:
    """The supervisor ends with its input, so it also ends when this process is killed."""
    process = await asyncio.create_subprocess_exec(
        # `&` and nohup make AutoDev ignore signals. Every test inside would inherit that, and bash cannot undo it.
        *("/usr/bin/env", "--default-signal", *launcher),
        "bash",
        "--norc",
        env=environment,
        cwd="/",
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    supervisor = Supervisor(process, pipes, pipes_inside, folder)
    try:
        await supervisor._start()
        yield supervisor
    finally:
        await supervisor._stop()
