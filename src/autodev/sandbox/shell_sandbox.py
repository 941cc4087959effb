"""The `Sandbox` for any back end that can start a bash inside: every operation is a shell command.

`open_confined` adds what all the confined back ends share, which is the variables, the limits and the network.
"""

import os
import posixpath
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from shlex import quote

from autodev.core.concurrency import run_in_thread
from autodev.core.settings import Settings
from autodev.core.text import join_limited
from autodev.sandbox.environment import OFFLINE, SETUP_PROGRAMS_SCRIPT, UNATTENDED, export_script, holds_proxy_login
from autodev.sandbox.host_binaries import HostBinaries
from autodev.sandbox.network import certificates
from autodev.sandbox.network.proxy import Proxy
from autodev.sandbox.network.tunnel import open_tunnel
from autodev.sandbox.protocol import PathInfo, PathKind, Sandbox, SandboxPolicy
from autodev.sandbox.shell import ExecResult, Shell
from autodev.sandbox.supervisor import LaunchSpec, Supervisor, memory_limit_mb, supervise

PIPES = "/run/autodev"  # where a confined sandbox sees the host's folder of named pipes, read-only
SAVED_VARIABLES = "/dev/shm/.autodev"  # for a shell that the supervisor does not start, and so inherits nothing
_AUTHORITIES = "authorities.pem"  # in the folder of pipes
_FILE_SECONDS = 60
_MAX_REFUSED_HOSTS = 100
# Prints a letter for the kind of $path, its real path, a NUL, and the end of the path that was left unresolved.
# BusyBox's realpath has no -m, so there the longest part that exists is resolved.
_INSPECT_SCRIPT = r"""
if [ -f "$path" ]; then printf f
elif [ -d "$path" ]; then printf d
elif [ -e "$path" ]; then printf e
else printf m
fi
if ${has_m:=$(realpath -m / &>/dev/null && echo true || echo false)}; then
    realpath -m -- "$path"
else
    while ! [ -e "$path/." -o -e "$path" ] && [[ $path = */* ]]; do
        rest=/${path##*/}$rest
        path=${path%/*}
    done
    realpath "${path:-/}"
fi && printf '\0%s' "$rest"
"""
_PATH_KINDS: dict[bytes, PathKind] = {b"f": "file", b"d": "folder", b"e": "other"}


class RefusedHosts:
    """Collects the hosts that the proxy refuses, until the agent is told of them."""

    def __init__(self, on_refusal: Callable[[str], None]) -> None:
        self._on_refusal = on_refusal
        self._hosts: list[str] = []

    def add(self, host: str) -> None:
        if len(self._hosts) >= _MAX_REFUSED_HOSTS:
            return
        if host not in self._hosts:
            self._hosts.append(host)
        self._on_refusal(host)

    def drain(self) -> list[str]:
        """Return the hosts, and forget them."""
        hosts = self._hosts
        self._hosts = []
        return hosts


class ShellSandbox:
    """Implements `Sandbox` with shells that a supervisor starts.

    Files are read and written by a shell inside too, so a link in the copy cannot lead a write out to the host.
    """

    def __init__(
        self,
        supervisor: Supervisor,
        policy: SandboxPolicy,
        *,
        tmp: str,
        confined: bool,
        refused_hosts: RefusedHosts | None = None,
    ) -> None:
        self.root = supervisor.launch.root
        self.folder = supervisor.launch.folder
        self.tmp = tmp
        self.confined = confined
        self._supervisor = supervisor
        self._policy = policy
        self._refused_hosts = refused_hosts
        self._file_shell = self._new_shell(Settings.max_output_mb)

    def shell(self) -> Shell:
        return self._new_shell(self._policy.output_mb, state_file=f"{self.tmp}/.shell-{secrets.token_hex(4)}")

    async def execute(self, command: str, timeout: float) -> ExecResult:
        shell = self._new_shell(self._policy.output_mb)
        try:
            return await shell.run(command, timeout)
        finally:
            shell.close()

    async def inspect(self, path: str) -> PathInfo:
        printed = await self._run_file_script(f"path={quote(path)} rest=; {_INSPECT_SCRIPT}")
        kind = _PATH_KINDS.get(printed[:1], "missing")
        real_path = printed[1:].replace(b"\n\0", b"").decode(errors="surrogateescape")  # as commands are encoded
        return PathInfo(posixpath.normpath(real_path.replace("//", "/")), kind)

    async def read(self, path: str, limit: int) -> bytes:
        return await self._run_file_script(f"head -c {limit} -- {quote(path)}")

    async def write(self, path: str, content: bytes) -> None:
        save = f"mkdir -p -- {quote(os.path.dirname(path))} && cat >{quote(path)}"
        # Content that cannot be saved is still read, or the shell would take it for commands.
        discard = "{ cat >/dev/null; false; }"
        await self._run_file_script(f"head -c {len(content)} | {{ {save} || {discard}; }}", stdin=content)

    async def drain_limit_notices(self, poll_now: bool) -> list[str]:
        if not self.confined:
            return []
        if poll_now:
            await self._supervisor.poll_limits()
        notices = []
        limits_hit = self._supervisor.drain_limits_hit()
        if "memory" in limits_hit:
            notices.append(
                f"The sandbox hit its memory limit of {memory_limit_mb(self._policy):,} MB, and its largest process "
                "was killed. Use less, as with fewer jobs at once."
            )
        if "processes" in limits_hit:
            notices.append(
                f"The sandbox hit its limit of {self._policy.processes:,} processes and threads, so background jobs "
                "may have been killed too. Start fewer at once."
            )
        if self._refused_hosts and (refused := self._refused_hosts.drain()):
            allowed = self._policy.hosts or ["no host"]
            notices.append(f"The network refused {join_limited(refused)}. It allows {join_limited(allowed)}.")
        return notices

    def _new_shell(self, output_mb: int, state_file: str | None = None) -> Shell:
        return Shell(self._supervisor.connect, self._supervisor.launch.tags, state_file, output_mb)

    async def _run_file_script(self, script: str, stdin: bytes = b"") -> bytes:
        """Return what the script prints. If it fails, raise `OSError` with the cause, such as "Permission denied"."""
        result = await self._file_shell.run(script, _FILE_SECONDS, stdin)
        if result.exit_code == 0:
            return bytes(result.output.head)
        # The script may have left some of `stdin` unread, which the shell would take for commands.
        self._file_shell.close()
        cause = result.output.excerpt(1000).rpartition(": ")[2].strip()
        raise OSError(cause or "No answer in time")


@asynccontextmanager
async def open_confined(
    launch: LaunchSpec, policy: SandboxPolicy, on_start: Callable[[Supervisor], Awaitable[None]] | None = None
) -> AsyncIterator[Sandbox]:
    """Start a confined sandbox. `on_start` runs once the supervisor is ready, before any shell is started."""
    refused_hosts = RefusedHosts(policy.on_refusal)
    proxy = None
    if policy.hosts is not None:
        proxy = Proxy(policy, refused_hosts.add)
        file = launch.pipes / _AUTHORITIES
        problems: list[str] = []
        if await run_in_thread(certificates.write_authorities, file, not launch.has_host_system, problems.append):
            trust = certificates.trust_script(f"{launch.pipes_inside}/{_AUTHORITIES}")
            launch = replace(launch, script=f"{launch.script}\n{trust}")
        for problem in problems:
            policy.on_network_problem(problem)
    launch = replace(launch, script=_startup_script(launch, policy, proxy))

    async with AsyncExitStack() as stack:
        supervisor = await stack.enter_async_context(supervise(launch, policy, confined=True))
        if on_start:
            await on_start(supervisor)
        if proxy:
            pythons = await _python_commands(supervisor)
            await stack.enter_async_context(open_tunnel(supervisor, pythons, proxy.ports, proxy.serve))
        yield ShellSandbox(supervisor, policy, tmp="/tmp", confined=True, refused_hosts=refused_hosts)


def _startup_script(launch: LaunchSpec, policy: SandboxPolicy, proxy: Proxy | None) -> str:
    """Extend the back end's script to set the variables that every shell inherits."""
    network_variables = proxy.variables if proxy else OFFLINE
    steps = [
        launch.script,
        "export SHELL=$BASH",
        export_script({**UNATTENDED, **network_variables, **_variables_to_pass(policy)}),
        SETUP_PROGRAMS_SCRIPT,
        launch.activation,
        f"export -p >{SAVED_VARIABLES}",
    ]
    return "\n".join(steps)


def _variables_to_pass(policy: SandboxPolicy) -> dict[str, str]:
    """Return the user's variables, except a proxy with a login, and the host's paths of certificates."""
    variables = {}
    for name, value in policy.variables.items():
        if holds_proxy_login(name, value):
            continue
        names_certificates_on_host = name in certificates.FILE_VARIABLES and value == os.environ.get(name)
        if names_certificates_on_host and policy.hosts is not None:
            continue  # a sandbox with a network gets those certificates at a path inside
        variables[name] = value
    return variables


async def _python_commands(supervisor: Supervisor) -> list[str]:
    """Return the commands to try for running the network relay: the host's Python, and then the image's."""
    image_python = "python3 -IS"
    if supervisor.start_from_outside:
        return [image_python]  # the host's programs do not run in a virtual machine
    binaries = HostBinaries(supervisor.launch.pipes, PIPES)
    return [await run_in_thread(binaries.copy_python, "relay"), image_python]
