"""The sandbox's verbs, for any back end that can start a bash inside."""

import os
import posixpath
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from shlex import quote
from typing import Literal

from autodev.core.settings import Settings
from autodev.sandbox.protocol import PathInfo
from autodev.sandbox.shell import Result, Shell
from autodev.sandbox.supervisor import Supervisor

_FILE_SECONDS = 60
# BusyBox's realpath has no -m, and so needs a path that exists.
_INSPECT = r"""
for kind in f d e -; do [ $kind = - ] || [ -$kind "$path" ] && break; done; printf %s $kind
if ${has_m:=$(realpath -m / &>/dev/null && echo true || echo false)}; then realpath -m -- "$path"; else
    while ! [ -e "$path/." -o -e "$path" ] && [[ $path = */* ]]; do rest=/${path##*/}$rest path=${path%/*}; done
    realpath "${path:-/}"
fi && printf '\0%s' "$rest"
"""
_KINDS: dict[bytes, Literal["file", "folder", "other"]] = {b"f": "file", b"d": "folder", b"e": "other"}


@dataclass
class ShellSandbox:
    supervisor: Supervisor
    find_incidents: Callable[[bool], Awaitable[list[str]]]
    output_mb: int
    root: str
    folder: str
    tmp: str
    confined: bool
    _files: Shell = field(init=False)

    def __post_init__(self) -> None:
        self._files = self._new_shell(None, Settings.max_output_mb)

    def shell(self) -> Shell:
        return self._new_shell(f"{self.tmp}/.shell-{secrets.token_hex(4)}", self.output_mb)

    async def execute(self, command: str, timeout: float) -> Result:
        shell = self._new_shell(None, self.output_mb)
        try:
            return await shell.run(command, timeout)
        finally:
            shell.close()

    async def inspect(self, path: str) -> PathInfo:
        answer = await self._ask(f"path={quote(path)} rest=; {_INSPECT}")
        real = posixpath.normpath(os.fsdecode(answer[1:].replace(b"\n\0", b"")).replace("//", "/"))
        return PathInfo(real, _KINDS.get(answer[:1], "missing"))

    async def read(self, path: str, most: int) -> bytes:
        return await self._ask(f"head -c {most} -- {quote(path)}")

    async def write(self, path: str, content: bytes) -> None:
        save = f"mkdir -p -- {quote(os.path.dirname(path))} && cat >{quote(path)}"
        # Content that cannot be saved is still read, or the shell would take it for commands.
        await self._ask(f"head -c {len(content)} | {{ {save} || {{ cat >/dev/null; false; }}; }}", content)

    async def incidents(self, look_now: bool) -> list[str]:
        return await self.find_incidents(look_now)

    def _new_shell(self, state_file: str | None, output_mb: int) -> Shell:
        return Shell(self.supervisor.connect, self.supervisor.family, state_file, output_mb)

    async def _ask(self, script: str, stdin: bytes = b"") -> bytes:
        result = await self._files.run(script, _FILE_SECONDS, stdin)
        if result.exit_code == 0:
            return bytes(result.output.head)
        self._files.close()
        raise OSError(result.output.excerpt(1000).rpartition(": ")[2].strip() or "No answer in time")
