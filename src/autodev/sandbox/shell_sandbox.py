"""The sandbox's verbs, for any back end that can start a bash inside.

From a back end's way of starting a bash to a whole sandbox, with its variables, its limits and its network.
"""

import os
import posixpath
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from shlex import quote
from typing import Literal

from autodev.core.concurrency import run_in_thread
from autodev.core.settings import Settings
from autodev.core.text import join_limited
from autodev.sandbox.environment import OFFLINE, UNATTENDED, activation, exporting
from autodev.sandbox.host_binaries import HostBinaries
from autodev.sandbox.network.allowlist import Allowlist
from autodev.sandbox.network.gateway import open_gateway
from autodev.sandbox.network.proxy import Proxy
from autodev.sandbox.protocol import PathInfo, Sandbox, SandboxPolicy
from autodev.sandbox.shell import ExecResult, Shell
from autodev.sandbox.supervisor import LaunchSpec, Supervisor, memory_mb, supervise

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
PIPES = "/run/autodev"
SAVED_VARIABLES = "/dev/shm/.autodev"  # for a shell that the supervisor does not start
_MOST_REFUSALS = 100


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

    async def execute(self, command: str, timeout: float) -> ExecResult:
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

    async def drain_limit_notices(self, look_now: bool) -> list[str]:
        return await self.find_incidents(look_now)

    def _new_shell(self, state_file: str | None, output_mb: int) -> Shell:
        return Shell(self.supervisor.connect, self.supervisor.family, state_file, output_mb)

    async def _ask(self, script: str, stdin: bytes = b"") -> bytes:
        result = await self._files.run(script, _FILE_SECONDS, stdin)
        if result.exit_code == 0:
            return bytes(result.output.head)
        self._files.close()
        raise OSError(result.output.excerpt(1000).rpartition(": ")[2].strip() or "No answer in time")


@asynccontextmanager
async def open_confined(
    launch: LaunchSpec, policy: SandboxPolicy, on_start: Callable[[Supervisor], Awaitable[None]] | None = None
) -> AsyncIterator[Sandbox]:
    refused: dict[str, None] = {}

    def refuse(host: str) -> None:
        if len(refused) < _MOST_REFUSALS:
            refused[host] = None
            policy.on_refusal(host)

    proxy = None if policy.hosts is None else Proxy(Allowlist(policy.hosts), refuse)
    variables = {**UNATTENDED, **(proxy.variables if proxy else OFFLINE), **policy.variables}
    script = f"{launch.script}\nexport SHELL=$BASH\n{exporting(variables)}{activation(launch.root, launch.folder)}"
    script += f"export -p >{SAVED_VARIABLES}\n"
    async with AsyncExitStack() as stack:
        supervisor = await stack.enter_async_context(supervise(replace(launch, script=script), policy, True))
        if on_start:
            await on_start(supervisor)
        if proxy:
            pythons = ["python3 -IS"]
            if not supervisor.start_from_outside:
                pythons.insert(0, await run_in_thread(HostBinaries(launch.pipes, PIPES).python, "relay"))
            await stack.enter_async_context(open_gateway(supervisor.connect, pythons, proxy, launch.pipes, PIPES))
        incidents = partial(_incidents, supervisor, policy, refused)
        yield ShellSandbox(supervisor, incidents, policy.output_mb, launch.root, launch.folder, "/tmp", True)


async def _incidents(
    supervisor: Supervisor, policy: SandboxPolicy, refused: dict[str, None], look_now: bool
) -> list[str]:
    if look_now:
        await supervisor.look()
    found = []
    if b"memory" in supervisor.limits_hit:
        found.append(
            f"The sandbox hit its memory limit of {memory_mb(policy):,} MB, and its largest process was killed. "
            "Use less, as with fewer jobs at once."
        )
    if b"processes" in supervisor.limits_hit:
        found.append(
            f"The sandbox hit its limit of {policy.processes:,} processes and threads, so background jobs may have "
            "been killed too. Start fewer at once."
        )
    if refused:
        found.append(
            f"The network refused {join_limited(refused)}. It allows {join_limited(policy.hosts or ['no host'])}."
        )
    supervisor.limits_hit.clear()
    refused.clear()
    return found
