"""A sandbox's first process: a bash that starts the others, watches their limits, and ends them all when it ends."""

import asyncio
import itertools
import os
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from shlex import quote
from typing import TypeVar

from autodev.core.concurrency import shielded
from autodev.core.errors import SandboxError
from autodev.sandbox.pipes import PipeConnection
from autodev.sandbox.protocol import SandboxPolicy
from autodev.sandbox.shell import kill_script, new_family, tag_script

T = TypeVar("T")
_ANSWER_SECONDS = 60
_EXIT_SECONDS = 10
_WATCH_SECONDS = 0.1
_HOST_MEMORY_SHARE = 0.8
# When memory runs out, the kernel should take a command before the supervisor, or any program of the user's.
_KILLED_FIRST = "echo 1000 2>/dev/null >/proc/self/oom_score_adj"


@dataclass(frozen=True)
class LaunchSpec:
    command: Sequence[str]  # starts a bash that reads its commands from standard input
    environment: Mapping[str, str]  # of that command
    script: str  # the first that the bash runs
    pipes: Path  # a folder of the host's
    pipes_inside: str  # where the sandbox can read it
    root: str
    folder: str  # where commands start


class Supervisor:
    def __init__(self, process: asyncio.subprocess.Process, launch: LaunchSpec) -> None:
        self.launch = launch
        self.family = new_family()
        self.limits_hit: set[bytes] = set()  # by the names in guard.bash
        self.greeting = ""  # what the launch's script printed
        # For a sandbox in a virtual machine, which no named pipe reaches: starts a script on the two given ones.
        self.start_from_outside: Callable[[str, Path, Path], Awaitable[None]] | None = None
        self._process = process
        self._numbers = itertools.count()
        self._connections: list[PipeConnection] = []
        self._looks: deque[asyncio.Event] = deque()
        self._tasks: list[asyncio.Task[None]] = []
        self._last_words = b""

    async def connect(self) -> PipeConnection:
        launch, name = self.launch, str(next(self._numbers))
        stdin, stdout = launch.pipes / f"{name}.in", launch.pipes / f"{name}.out"
        # A patch may have removed the folder, and commands must not fall back to the root of the file system.
        folder, inside = quote(launch.folder), quote(f"{launch.pipes_inside}/{name}")
        enter = f"cd {folder} || {{ mkdir -p {folder} && cd {folder}; }} || cd {quote(launch.pipes_inside)}"
        shell = f"{tag_script(self.family)}; {_KILLED_FIRST}; {enter}; echo; exec bash --norc"

        async def start() -> None:
            if self.start_from_outside:
                await self.start_from_outside(shell, stdin, stdout)
            else:
                self._send(f"{{ {shell}; }} <{inside}.in >{inside}.out 3>&- & disown")

        connection = await self._answered(PipeConnection.open(stdin, stdout, start))
        self._connections = [*(other for other in self._connections if not other.is_closed), connection]
        return connection

    async def look(self) -> None:
        """Bring `limits_hit` up to date. Raises `SandboxError` if the sandbox has gone."""
        await self._answered(self._look())

    async def _look(self) -> None:
        self._looks.append(done := asyncio.Event())
        self._send("{ guard; echo looked; } >&3")
        await done.wait()

    async def _answered(self, request: Awaitable[T]) -> T:
        answer, listener = asyncio.ensure_future(request), self._tasks[0]
        try:
            await asyncio.wait([answer, listener], timeout=_ANSWER_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
        finally:
            if answer.cancel():
                await asyncio.gather(answer, return_exceptions=True)
        if not listener.done():
            raise SandboxError("The sandbox stopped answering. Is the machine out of memory?")
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        said = self._last_words.decode(errors="replace").strip()[-500:] or f"exit code {self._process.returncode}"
        raise SandboxError(f"The sandbox was ended from outside ({said}). Did its engine stop, or memory run out?")

    def _send(self, line: str) -> None:
        assert self._process.stdin
        if not self._process.stdin.is_closing():
            self._process.stdin.write(os.fsencode(line) + b"\n")

    async def _start(self, policy: SandboxPolicy, confined: bool) -> None:
        page_kb = os.sysconf("SC_PAGE_SIZE") // 1024
        guard = files("autodev.sandbox.inside").joinpath("guard.bash").read_text("utf-8")
        self._send(f"page_kb={page_kb} most_kb={memory_mb(policy) * 1024} most_processes={policy.processes}")
        self._send(f"eval {quote(guard if confined else 'guard() { :; }')}; eval {quote(self.launch.script)}")
        # Without job control, the shells and every test in them would ignore SIGINT.
        clean_up = ":" if confined else kill_script(self.family)
        self._send(f"set -m; trap {quote(clean_up)} EXIT; exec 3>&1 &>/dev/null; guard; echo ready >&3")
        assert self._process.stdout
        while (line := await self._process.stdout.readline()) != b"ready\n":
            if not line:
                raise SandboxError(f"The sandbox did not start: {self.greeting.strip()[-1000:]}")
            self.greeting += line.decode(errors="replace")
        self._tasks = [asyncio.create_task(job()) for job in (self._listen, self._watch)[: 1 + confined]]

    async def _listen(self) -> None:
        assert self._process.stdout
        with suppress(ValueError):  # an endless line
            async for line in self._process.stdout:
                if line == b"looked\n" and self._looks:
                    self._looks.popleft().set()
                elif line in (b"memory\n", b"processes\n"):
                    self.limits_hit.add(line.strip())
                else:
                    self._last_words = line

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            await self._look()

    async def _stop(self) -> None:
        assert self._process.stdin
        for task in self._tasks:
            task.cancel()
        self._process.stdin.close()
        try:
            await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        except TimeoutError:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
        for connection in self._connections:
            connection.close()


def memory_mb(policy: SandboxPolicy) -> int:
    """A limit above what the machine has would protect nothing."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 20
    return min(policy.memory_mb, int(installed * _HOST_MEMORY_SHARE))


@asynccontextmanager
async def supervise(launch: LaunchSpec, policy: SandboxPolicy, confined: bool) -> AsyncIterator[Supervisor]:
    """The supervisor ends with its input, so it also ends when this process is killed."""
    process = await asyncio.create_subprocess_exec(
        *launch.command,
        env=launch.environment,
        cwd="/",
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    supervisor = Supervisor(process, launch)
    try:
        await supervisor._start(policy, confined)
        yield supervisor
    finally:
        await shielded(supervisor._stop())
