"""The bubblewrap back end: new namespaces for everything, and a file system that holds only what is listed here."""

import getpass
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from autodev.core.errors import SandboxError
from autodev.sandbox.backends.unconfined import WITH_DEFAULT_SIGNALS
from autodev.sandbox.protocol import MountLayout, Sandbox, SandboxPolicy
from autodev.sandbox.shell_sandbox import PIPES, open_confined
from autodev.sandbox.supervisor import LaunchSpec
from autodev.sandbox.toolchains import SYSTEM_FOLDERS, Toolchains, find_toolchains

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
_APPARMOR_BLOCK = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_REMEDY = """\
AppArmor blocks it, as on Ubuntu 24.04 and later. Give it a profile:
    echo 'abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/bwrap
    sudo apparmor_parser -r /etc/apparmor.d/bwrap"""
_NAMESPACES_REMEDY = (
    "It needs user namespaces. Set the sysctl user.max_user_namespaces above 0. A container must allow them too, and "
    "so must AppArmor."
)


class Bubblewrap:
    name = "bwrap"

    def __init__(self, scratch: Path) -> None:
        program = shutil.which("bwrap")
        if not program:
            raise SandboxError(
                "bubblewrap is not installed. On Linux, run `sudo apt install bubblewrap` (or dnf, pacman, zypper)."
            )
        self._program = program
        # Overlays need bubblewrap 0.11, and a kernel and a file system that allow them.
        with tempfile.TemporaryDirectory(dir=scratch) as trial:
            Path(trial, "lower").mkdir()
            self.overlays = not self._refusal(*_overlay(Path(trial, "lower"), Path(trial, "layer"), Path("/mnt")))
        if not self.overlays and (refusal := self._refusal()):
            is_blocked = _APPARMOR_BLOCK.exists() and _APPARMOR_BLOCK.read_text().strip() == "1"
            remedy = _APPARMOR_REMEDY.format(program=os.path.realpath(program)) if is_blocked else _NAMESPACES_REMEDY
            raise SandboxError(f"bubblewrap cannot make a sandbox here ({refusal}). {remedy}")

    def _refusal(self, *options: str) -> str:
        command = [self._program, *_ISOLATION, *_system(), *options, "true"]
        trial = subprocess.run(command, env={"PATH": os.defpath}, stdin=subprocess.DEVNULL, capture_output=True)
        if trial.returncode == 0:
            return ""
        return trial.stderr.decode(errors="replace").strip() or f"exit code {trial.returncode}"

    def open(self, layout: MountLayout, policy: SandboxPolicy) -> AbstractAsyncContextManager[Sandbox]:
        toolchains = find_toolchains(layout.repository, layout.folder, policy.lends_caches)
        home = Path.home() if Path.home() != Path("/") else Path("/home/sandbox")
        environment = {
            **toolchains.variables,
            "HOME": str(home),
            "USER": _user(),
            "PATH": os.pathsep.join(map(str, toolchains.search_path)),
        }
        launcher = [self._program, *_ISOLATION, *_system(), *_file_system(layout, toolchains, home)]
        command = [*WITH_DEFAULT_SIGNALS, *launcher, "bash", "--norc"]
        # A stop for a fork bomb between two of the supervisor's looks. Earlier kernels count the host's processes too.
        counts_apart = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14)
        script = f"ulimit -u {2 * policy.processes} 2>/dev/null" * counts_apart
        places = str(layout.place), str(layout.place / layout.folder)
        return open_confined(LaunchSpec(command, environment, script, layout.scratch / "pipes", PIPES, *places), policy)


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


def _file_system(layout: MountLayout, toolchains: Toolchains, home: Path) -> Iterator[str]:
    scratch = layout.scratch
    for name in ("tmp", "pipes"):
        (scratch / name).mkdir()
    (scratch / "empty").touch()
    (scratch / "hosts").write_text("127.0.0.1 localhost sandbox\n::1 localhost\n")

    mounts: list[tuple[str, ...]] = [
        ("--bind", str(scratch / "tmp"), "/tmp"),
        ("--dir", "/var/tmp"),
        ("--bind", str(layout.home), str(home)),
        ("--ro-bind", str(scratch / "pipes"), PIPES),
        ("--ro-bind", str(scratch / "hosts"), "/etc/hosts"),
        ("--bind", str(layout.copy), str(layout.place)),
        *map(_lend, toolchains.lent),
        *(("--ro-bind", str(scratch / "empty"), str(path)) for path in toolchains.hidden),
    ]
    for top, inner in ((layout.place, layout.mounts), (home, layout.home_mounts)):
        for mount in inner:
            if mount.access == "overlay":
                mounts.append(_overlay(mount.source, scratch / f"layer-{len(mounts)}", top / mount.target))
            else:
                option = "--bind" if mount.access == "write" else "--ro-bind"
                mounts.append((option, str(mount.source), str(top / mount.target)))
    # A mount covers whatever was mounted below it earlier, so the outermost go first.
    for options in sorted(mounts, key=lambda options: options[-1].count("/")):
        yield from options
