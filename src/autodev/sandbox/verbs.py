"""The sandbox's verbs, for any back end that can start a bash inside."""

import os
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from shlex import quote
from typing import Literal

from autodev.sandbox.protocol import PathInfo
from autodev.sandbox.shell import Connection, Result, Shell

_FILE_SECONDS = 60
_KINDS: dict[bytes, Literal["file", "folder", "other"]] = {b"f": "file", b"d": "folder", b"e": "other"}


@dataclass
class ShellSandbox:
    connect: Callable[[], Awaitable[Connection]]
    family: str
    root: str
    folder: str
    tmp: str
    confined: bool
    _files: Shell = field(init=False)

    def __post_init__(self) -> None:
        self._files = Shell(self.connect, self.family, state_file=None)

    def shell(self) -> Shell:
        return Shell(self.connect, self.family, f"{self.tmp}/.shell-{secrets.token_hex(4)}")

    async def execute(self, command: str, timeout: float) -> Result:
        shell = Shell(self.connect, self.family, state_file=None)
        try:
            return await shell.run(command, timeout)
        finally:
            shell.close()

    async def inspect(self, path: str) -> PathInfo:
        answer = await self._ask(
            f'for k in f d e -; do [ $k = - ] || [ -$k {quote(path)} ] && break; done; printf "$k"; '
            f"realpath -m -- {quote(path)}"
        )
        return PathInfo(os.fsdecode(answer[1:-1]), _KINDS.get(answer[:1], "missing"))

    async def read(self, path: str, most: int) -> bytes:
        return await self._ask(f"head -c {most} -- {quote(path)}")

    async def write(self, path: str, content: bytes) -> None:
        save = f"mkdir -p -- {quote(os.path.dirname(path))} && cat >{quote(path)}"
        # Content that cannot be saved is still read, or the shell would take it for commands.
        await self._ask(f"head -c {len(content)} | {{ {save} || {{ cat >/dev/null; false; }}; }}", content)

    async def _ask(self, script: str, stdin: bytes = b"") -> bytes:
        result = await self._files.run(script, _FILE_SECONDS, stdin)
        if result.exit_code == 0:
            return bytes(result.output.head)
        self._files.close()
        raise OSError(result.output.excerpt(1000).rpartition(": ")[2].strip() or "No answer in time")
