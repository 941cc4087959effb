"""The Docker and Podman back end: one container for each sandbox, whose first process is the supervisor."""

import asyncio
import csv
import io
import os
import re
import secrets
import shutil
import subprocess
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.errors import SandboxError
from autodev.core.system import boot_id
from autodev.core.text import join_limited
from autodev.sandbox.backends.engine import Engine
from autodev.sandbox.host_binaries import HostBinaries
from autodev.sandbox.protocol import Mount, MountLayout, Sandbox, SandboxPolicy
from autodev.sandbox.shell_sandbox import PIPES, SAVED_VARIABLES, open_confined
from autodev.sandbox.supervisor import LaunchSpec, Supervisor, memory_mb

LABEL = "autodev.run"
_MARK = "engine"
_HOME = "/home/sandbox"
# The client would pass on the user's own, with any password in them.
_PROXY_VARIABLES = [
    case(f"{name}_proxy") for name in ("http", "https", "ftp", "all", "no") for case in (str, str.upper)
]
_ISOLATION = (
    *("--rm", "--interactive", "--pull=never", "--network=none", "--ipc=private", "--init=false", "--no-healthcheck"),
    *("--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none", "--workdir=/", "--entrypoint=bash"),
    *("--hostname=sandbox", "--add-host=sandbox:127.0.0.1", "--shm-size=1g"),
    "--security-opt=label=disable",  # SELinux would otherwise have the user's files relabelled
    *(f"--env={name}=" for name in _PROXY_VARIABLES),
)
_TOOLS = "cat chmod find grep gzip head mkdir mkfifo realpath rm rmdir sleep sort tar tr xargs"  # AutoDev's own needs
_SURVEY = f"""
for name in {" ".join(_PROXY_VARIABLES)}; do [ -n "${{!name}}" ] || unset "$name"; done
# SWE-bench's images activate their environment there.
[ ! -r ~/.bashrc ] || eval "$(PS1=x; source ~/.bashrc </dev/null &>/dev/null; export -p)"
export PATH=$PATH:{PIPES}/bin USER=${{USER:-sandbox}}
[ -w "$HOME" ] && [ "$HOME" != / ] || export HOME={_HOME}
for name in {_TOOLS}; do type -P $name >/dev/null || echo "lacks $name"; done
read -r name </proc/sys/kernel/random/boot_id; echo "boot $name"
"""


class Containers:
    overlays = False  # Docker's leave files of root's behind

    def __init__(self, engine: Engine, scratch: Path) -> None:
        self.engine = engine
        self.name = engine.name
        self._scratch = scratch
        self._running: dict[Path, str] = {}

    @asynccontextmanager
    async def open(self, layout: MountLayout, policy: SandboxPolicy) -> AsyncIterator[Sandbox]:
        name, pipes, memory = f"autodev-{secrets.token_hex(6)}", layout.scratch / "pipes", f"{memory_mb(policy)}m"
        # Above the supervisor's own limit, which leaves it room to start a shell.
        limits = (f"--memory={memory}", f"--memory-swap={memory}", f"--pids-limit={2 * policy.processes}")
        command = self.command(name, layout.image, *limits, *self._identity(), *self._mounts(layout))
        launch = LaunchSpec(
            command, os.environ, _SURVEY, pipes, PIPES, str(layout.place), str(layout.place / layout.folder)
        )
        clients: list[asyncio.subprocess.Process] = []
        self._running[layout.scratch], is_gone = name, False
        try:
            async with open_confined(launch, policy, partial(self._complete, name, clients)) as sandbox:
                yield sandbox
            is_gone = True
        except SandboxError as error:
            if not re.search(r"""["`']bash\\*["`'].{0,30}not found""", str(error)):
                raise
            raise SandboxError("The image has no bash. Add it, or choose another with --image.") from None
        finally:
            del self._running[layout.scratch]
            await shielded(self._end(None if is_gone else name, clients))

    def mark(self) -> None:
        """Tells `remove_containers` which engine to ask."""
        (self._scratch / _MARK).write_text(self.name)

    def command(self, name: str, image: str, *options: str) -> list[str]:
        """Starts a bash, in a container that is removed once its input ends."""
        self.mark()
        identity = (f"--name={name}", f"--label={LABEL}={self._scratch.name}")
        return [self.engine.program, "run", *_ISOLATION, *identity, *options, image, "--norc"]

    async def commit(self, layout: MountLayout, image: str) -> None:
        """Keep what the open sandbox of `layout` has written outside its mounts."""
        await self.engine.work("commit", self._running[layout.scratch], image, failure="Setup's work cannot be kept.")

    def _identity(self) -> tuple[str, ...]:
        """Whoever is the user on the host. To a rootless engine, that is root."""
        return "--user=0:0" if self.engine.is_rootless else f"--user={os.getuid()}:{os.getgid()}", "--userns=host"

    def _mounts(self, layout: MountLayout) -> Iterator[str]:
        scratch = layout.scratch
        mounts = [Mount(scratch / "tmp", "/tmp", "write"), Mount(scratch / "pipes", PIPES)]
        for mount in mounts:
            mount.source.mkdir()
        if os.getuid() and not self.engine.is_rootless:
            # The image has no such user, and Java and ssh need one.
            users = f"root:x:0:0::/root:/bin/sh\nsandbox:x:{os.getuid()}:{os.getgid()}::{_HOME}:/bin/sh\n"
            (scratch / "passwd").write_text(users)
            mounts.append(Mount(scratch / "passwd", "/etc/passwd"))
        mounts += (Mount(layout.home, _HOME, "write"), Mount(layout.copy, str(layout.place), "write"))
        for top, inner in ((layout.place, layout.mounts), (Path(_HOME), layout.home_mounts)):
            mounts += (Mount(mount.source, str(top / mount.target), mount.access) for mount in inner)

        mounts.sort(key=lambda mount: mount.target.count("/"))
        for number, mount in enumerate(mounts):
            _make_mount_point(mount, mounts[:number])
            fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
            csv.writer(line := io.StringIO(), lineterminator="").writerow(fields)
            yield f"--mount={line.getvalue()}{',readonly' * (mount.access != 'write')}"

    async def _complete(self, name: str, clients: list[asyncio.subprocess.Process], supervisor: Supervisor) -> None:
        """Make up for what the image lacks, or for an engine in a virtual machine, as on macOS."""

        async def start_from_outside(script: str, stdin: Path, stdout: Path) -> None:
            inside = ("exec", "--interactive", name, "bash", "-c", f"source {SAVED_VARIABLES}; {script}")
            redirected = ("/bin/sh", "-c", 'exec <"$1" >"$2"; shift 2; exec "$@"', "-", stdin, stdout)
            clients[:] = (client for client in clients if client.returncode is None)
            clients.append(
                await asyncio.create_subprocess_exec(
                    *redirected, self.engine.program, *inside, stderr=subprocess.DEVNULL, start_new_session=True
                )
            )

        lacking = re.findall(r"^lacks (\w+)$", supervisor.greeting, re.MULTILINE)
        if f"boot {boot_id()}\n" in supervisor.greeting:
            lender = HostBinaries(supervisor.launch.pipes, PIPES)
            lacking = [tool for tool in lacking if not await run_in_thread(lender.tool, tool)]
        else:
            supervisor.start_from_outside = start_from_outside
        if lacking:
            raise SandboxError(
                f"The image lacks {join_limited(lacking, 20)}. Add them, or choose another with --image."
            )

    async def _end(self, name: str | None, clients: list[asyncio.subprocess.Process]) -> None:
        for client in clients:
            with suppress(ProcessLookupError):
                client.kill()
            await client.wait()
        if name:
            with suppress(SandboxError):
                await run_in_thread(self.engine.ask, "rm", "--force", "--volumes", name)


def remove_containers(scratch: Path) -> None:
    """Those of a killed run end by themselves, unless their engine's client was killed as they were starting."""
    with suppress(OSError, SandboxError):
        if program := shutil.which(name := (scratch / _MARK).read_text()):
            engine = Engine(name, program)
            if found := engine.ask("ps", "--all", "--quiet", f"--filter=label={LABEL}={scratch.name}").stdout.split():
                engine.ask("rm", "--force", "--volumes", *found)


def _make_mount_point(mount: Mount, outer: list[Mount]) -> None:
    """The engine would make it as root, in a folder that the user must be able to delete."""
    around = next((other for other in reversed(outer) if mount.target.startswith(f"{other.target}/")), None)
    if around and around.access == "write":
        point = around.source / os.path.relpath(mount.target, around.target)
        if os.path.realpath(point) != str(point):
            raise SandboxError(f"{mount.target} cannot be mounted, as a link is in the way.")
        (point if mount.source.is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
        if not point.exists():
            point.touch()
