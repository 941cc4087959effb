"""The bubblewrap back end: new namespaces for everything, and a file system that holds only what is listed here."""

import getpass
import os
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

from autodev.core.errors import SandboxError
from autodev.sandbox.environment import OFFLINE, UNATTENDED
from autodev.sandbox.protocol import Layout, Sandbox
from autodev.sandbox.supervisor import supervise
from autodev.sandbox.toolchains import SYSTEM_FOLDERS, Toolchains, find_toolchains
from autodev.sandbox.verbs import ShellSandbox

_PIPES = "/run/autodev"
# As process 1, the supervisor cannot be signalled from inside, and the kernel ends every other process with it.
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--hostname", "sandbox"),
    *("--as-pid-1", "--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev"),
)
# Only what programs need to run. The rest of /etc holds keys and passwords, which root could read.
_SETTINGS = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "protocols", "services", "os-release"),
    *("debian_version", "localtime", "timezone", "locale.alias", "mime.types", "magic", "terminfo", "fonts"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "crypto-policies"),
    *("python3*", "java*", "maven/m2.conf", "maven/logging", "perl", "php", "R", "texmf"),
)
_WITHOUT = "To run with no protection at all, pass --sandbox none."


class Bubblewrap:
    name = "bwrap"

    def __init__(self, scratch: Path) -> None:
        program = shutil.which("bwrap")
        if not program:
            raise SandboxError(
                "No sandbox is available: bubblewrap is not installed. On Linux, install it with "
                f"`sudo apt install bubblewrap` (or dnf, pacman, zypper). {_WITHOUT}"
            )
        self._program = program
        # Overlays need bubblewrap 0.11, and a kernel and a file system that allow them.
        with tempfile.TemporaryDirectory(dir=scratch) as trial:
            Path(trial, "lower").mkdir()
            self.overlays = not self._refusal(*_overlay(Path(trial, "lower"), Path(trial, "layer"), Path("/mnt")))
        if not self.overlays and (refusal := self._refusal()):
            raise SandboxError(
                f"bubblewrap is installed but cannot make a sandbox here ({refusal}). It needs user namespaces. "
                "On Ubuntu 24.04 and later, give it an AppArmor profile, as docs/sandbox.md shows. Elsewhere, set the "
                "sysctl user.max_user_namespaces above 0. A container must allow them too. " + _WITHOUT
            )

    def _refusal(self, *options: str) -> str:
        command = [self._program, *_ISOLATION, *_system(), *options, "true"]
        trial = subprocess.run(command, env={"PATH": os.defpath}, stdin=subprocess.DEVNULL, capture_output=True)
        if trial.returncode == 0:
            return ""
        return trial.stderr.decode(errors="replace").strip() or f"exit code {trial.returncode}"

    @asynccontextmanager
    async def open(self, layout: Layout) -> AsyncIterator[Sandbox]:
        toolchains = find_toolchains(layout.repository, layout.folder)
        home = Path.home() if Path.home() != Path("/") else Path("/home/sandbox")
        environment = {
            **UNATTENDED,
            **OFFLINE,
            **toolchains.variables,
            "HOME": str(home),
            "USER": _user(),
            "PATH": os.pathsep.join(map(str, toolchains.search_path)),
        }
        launcher = [self._program, *_ISOLATION, *_system(), *_file_system(layout, toolchains, home)]
        folder = str(layout.repository / layout.folder)
        async with supervise(launcher, environment, layout.scratch / "pipes", _PIPES, folder) as supervisor:
            yield ShellSandbox(supervisor.connect, supervisor.family, str(layout.repository), folder, "/tmp", True)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "sandbox"


def _system() -> Iterator[str]:
    for folder in SYSTEM_FOLDERS:
        yield from ("--symlink", os.readlink(folder), folder) if os.path.islink(folder) else _lend(Path(folder))
    for pattern in _SETTINGS:
        for path in Path("/etc").glob(pattern):
            yield from _lend(path)


def _lend(path: Path) -> tuple[str, ...]:
    return ("--ro-bind-try", str(path), str(path))


def _overlay(source: Path, layer: Path, target: Path) -> tuple[str, ...]:
    for part in ("upper", "work"):
        (layer / part).mkdir(parents=True)
    return ("--overlay-src", str(source), "--overlay", str(layer / "upper"), str(layer / "work"), str(target))


def _file_system(layout: Layout, toolchains: Toolchains, home: Path) -> Iterator[str]:
    scratch = layout.scratch
    for name in ("home", "tmp", "pipes"):
        (scratch / name).mkdir()
    (scratch / "empty").touch()
    (scratch / "hosts").write_text("127.0.0.1 localhost sandbox\n::1 localhost\n")

    mounts: list[tuple[str, ...]] = [
        ("--bind", str(scratch / "tmp"), "/tmp"),
        ("--dir", "/var/tmp"),
        ("--bind", str(scratch / "home"), str(home)),
        ("--ro-bind", str(scratch / "pipes"), _PIPES),
        ("--ro-bind", str(scratch / "hosts"), "/etc/hosts"),
        ("--bind", str(layout.copy), str(layout.repository)),
        *map(_lend, toolchains.lent),
        *(("--ro-bind", str(scratch / "empty"), str(path)) for path in toolchains.hidden),
    ]
    for number, mount in enumerate(layout.mounts):
        target = layout.repository / mount.target
        if mount.overlay:
            mounts.append(_overlay(mount.source, scratch / f"layer-{number}", target))
        else:
            mounts.append(("--ro-bind", str(mount.source), str(target)))
    # A mount covers whatever was mounted below it earlier, so the outermost go first.
    for options in sorted(mounts, key=lambda options: options[-1].count("/")):
        yield from options
