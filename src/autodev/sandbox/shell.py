"""Finding every process that one command started.

A process can leave its group, its session, its parent and its environment, but it keeps its resource limits.
So the tag is a value of the limit on file locks, which Linux inherits and shows in /proc but does not enforce.
A tag starts with its sandbox's family, so that one pattern finds a whole sandbox.

Telling the shell's reports apart from the output around them, on one pipe.

One long-lived bash over pipes, which recovers from whatever a command does to it.
"""

import asyncio
import re
import secrets
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from autodev.core.errors import SandboxError
from autodev.sandbox.output import TAIL_BYTES, Output

_LONGEST_FRAME = 64
# The shell's own copy of the output pipe. Commands run with it closed, so they cannot redirect it.
_OUT = 87


def new_family() -> str:
    return str(10**8 + secrets.randbelow(9 * 10**8))


def new_tag(family: str) -> str:
    return family + new_family()


def tag_script(tag: str) -> str:
    return rf"\builtin ulimit -S -x {tag}"


def kill_script(tag_or_family: str) -> str:
    # Several rounds, because a process may fork between the search and the signal.
    return (
        "for _ in {1..20}; do "
        f"found=$(grep -ls '^Max file locks  *{tag_or_family}' /proc/[0-9]*/limits); "
        '[ -n "$found" ] || break; found=${found//\\/proc\\//}; kill -9 ${found//\\/limits/}; '
        "done 2>/dev/null"
    )


class Frame(NamedTuple):
    kind: str  # begin or end of a command, or exit of the shell
    status: int


class Framing:
    def __init__(self) -> None:
        self._token = secrets.token_hex(12)
        self._pattern = re.compile(rb"\x1e%s (begin|end|exit) (\d{1,3})\n" % self._token.encode())
        self._pending = b""

    def script(self, kind: str) -> str:
        """Prints a frame with the last status. A trace of this text is no frame, as the first byte is escaped."""
        return rf"\builtin printf '\036{self._token} {kind} %d\n' $?"

    def feed(self, chunk: bytes) -> None:
        self._pending += chunk

    def take(self) -> tuple[bytes, Frame | None]:
        """The output up to the next frame, and that frame if it has arrived."""
        pending = self._pending
        if match := self._pattern.search(pending):
            self._pending = pending[match.end() :]
            return pending[: match.start()], Frame(match[1].decode(), int(match[2]))
        partial = pending.rfind(b"\x1e", -_LONGEST_FRAME)
        settled = len(pending) if partial < 0 else partial
        self._pending = pending[settled:]
        return pending[:settled], None


_KILLED = Frame("exit", 137)
_FLOOD = Frame("exit", 153)  # as for a file that grew too large
_START_SECONDS = 90


class Connection(Protocol):
    """The standard streams of a fresh bash inside a sandbox."""

    def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Some output, or nothing once that bash is gone."""

    def close(self) -> None:
        """End its input. Background jobs may go on writing."""


@dataclass(frozen=True, slots=True)
class ExecResult:
    output: Output
    exit_code: int | None  # None after a timeout
    background: Output  # what jobs printed since the command before
    restarted: bool  # only the directory and the exported variables carry over


class Shell:
    def __init__(
        self, connect: Callable[[], Awaitable[Connection]], family: str, state_file: str | None, output_mb: int
    ) -> None:
        self._connect = connect
        self._family = family
        self._output_mb = output_mb
        self._state_file = state_file and shlex.quote(state_file)
        self._connection: Connection | None = None
        self._framing = Framing()
        self._turn = asyncio.Lock()
        self.cut_off = Output()  # what the last command that was cancelled had printed

    async def run(self, command: str, timeout: float, stdin: bytes = b"") -> ExecResult:
        """A command that is given `stdin` must read all of it and no more, as it shares the shell's own input."""
        async with self._turn:
            background, output = Output(TAIL_BYTES), Output()
            tag = new_tag(self._family)
            restarted = False
            try:
                async with asyncio.timeout(_START_SECONDS):
                    while not (connection := await self._begin(command, tag, bool(stdin), background)):
                        restarted = True
            except TimeoutError:
                self.close()
                raise SandboxError("The sandbox's shell does not answer. Is the machine out of memory?") from None
            connection.send(stdin)
            try:
                async with asyncio.timeout(timeout):
                    frame = await self._read_frame(connection, output, is_limited=True)
            except TimeoutError:
                await self._kill(tag)
                return ExecResult(output, None, background, restarted=True)
            except asyncio.CancelledError:
                self.cut_off = output
                await self._kill(tag)
                raise
            if frame is _FLOOD:
                await self._kill(tag)
                output.add(f"\n[Killed at the limit of {self._output_mb:,} MB of output. Print less.]\n".encode())
            elif frame.kind == "exit":
                self.close()
            return ExecResult(output, frame.status, background, restarted or frame.kind == "exit")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    async def _begin(self, command: str, tag: str, has_stdin: bool, background: Output) -> Connection | None:
        """Start the command. None means that the shell had died beforehand, and nothing ran."""
        connection = self._connection or await self._start()
        # `eval` contains syntax errors, and its redirections undo those of any `exec` within.
        # It is all one line, so that bash has read the whole of it before `stdin` follows.
        script = [
            tag_script(tag),
            f"{self._framing.script('begin')} >&{_OUT}",
            rf"\builtin eval {shlex.quote(command)} {'' if has_stdin else '</dev/null'} >&{_OUT} 2>&1 {_OUT}>&-",
            f"{self._framing.script('end')} >&{_OUT}",
            r"\builtin set +e",
        ]
        if self._state_file:
            # Written over and ended with `return`, because truncating a file makes ext4 flush it.
            state = r"""\builtin export -p; \builtin printf 'cd %q\nreturn\n' "$PWD";"""
            script.append(f"{{ {state} }} 1<>{self._state_file}")
        connection.send(("\n" + "; ".join(script) + "\n").encode(errors="surrogateescape"))
        if (await self._read_frame(connection, background)).kind == "begin":
            return connection
        self.close()
        return None

    async def _start(self) -> Connection:
        self._connection = connection = await self._connect()
        self._framing = Framing()
        # The outer bash only reports the inner one's exit, which the pipe cannot show while a job holds it open.
        script = f"bash --norc 2>/dev/null; {self._framing.script('exit')}; exit\nexec {_OUT}>&1 >/dev/null\n"
        if self._state_file:
            script += f"source {self._state_file}\n"
        connection.send(script.encode(errors="surrogateescape"))
        return connection

    async def _read_frame(self, connection: Connection, output: Output, is_limited: bool = False) -> Frame:
        while True:
            chunk, frame = self._framing.take()
            output.add(chunk)
            if frame:
                return frame
            if is_limited and output.size > self._output_mb << 20:
                return _FLOOD
            if not (chunk := await connection.receive()):
                return _KILLED
            self._framing.feed(chunk)

    async def _kill(self, tag: str) -> None:
        """End the shell and what its last command started. Earlier background jobs have other tags, and live on."""
        self.close()
        killer = await self._connect()
        killer.send(f"{kill_script(tag)}; exit\n".encode())
        await killer.receive()
        killer.close()
