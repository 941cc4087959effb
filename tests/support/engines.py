"""A private Docker engine and a private Podman store, which leave the machine's own, and its network, alone."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.images import RECIPES, archive_of
from support.machine import eventually, require

PARAMETERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("docker", "podman")]
with_no_sandbox_too = pytest.mark.parametrize("backend", ["bwrap", "none", *PARAMETERS], indirect=True)
_AS_ROOT = ["sudo", "-n"] * (os.getuid() != 0)
_PODMAN_SETTINGS = """\
[containers]
netns = "none"
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{0}/tmp"
"""
_PODMAN_STORAGE = (
    '[storage]\ndriver = "{1}"\ngraphroot = "{0}/data"\nrunroot = "{0}/run"\nrootless_storage_path = "{0}/data"\n'
)


@dataclass
class Engine:
    """A private Docker or Podman engine that the tests started."""

    name: str
    folder: Path
    variables: dict

    def use(self, monkeypatch):
        if self.name == "podman":
            monkeypatch.delenv("CONTAINER_HOST")
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)
        return self

    def __call__(self, *arguments):
        return subprocess.run([self.name, *arguments], check=True, capture_output=True, text=True).stdout

    def image(self, kind, **how):
        """One of `RECIPES`. Its name could not be pulled from anywhere."""
        name, how = f"localhost/test-{kind}:1", {"capture_output": True, **how}
        if subprocess.run([self.name, "image", "inspect", name], **how).returncode:
            changes = [f"--change={change}" for change in RECIPES[kind].settings]
            done = subprocess.run([self.name, "import", *changes, archive_of(kind), name], **how)
            assert done.returncode == 0, done.stderr
        return name

    def variables_for_a_user(self, home):
        return self.variables if self.name == "docker" else _podman_variables(home / "podman", "vfs")

    def end_users_processes(self, home):
        """Rootless Podman leaves one to hold its namespace."""
        for file in home.glob("podman/**/pause.pid"):
            os.kill(int(file.read_text()), signal.SIGKILL)


def docker():
    program = shutil.which("dockerd", path=f"{os.environ['PATH']}:/usr/sbin")
    require(program and subprocess.run([*_AS_ROOT, "true"]).returncode == 0, "dockerd, and root or sudo")
    folder = _new_folder()
    (folder / "daemon.json").write_text("{}")
    places = {"config-file": "daemon.json", "data-root": "data", "exec-root": "exec", "pidfile": "pid"}
    command = [*_AS_ROOT, program, *(f"--{option}={folder / name}" for option, name in places.items())]
    command += [f"--host=unix://{folder}/sock", f"--group={os.getgid()}"]
    command += ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
    variables = {"DOCKER_HOST": f"unix://{folder}/sock"}
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log):
        try:
            ping = {"args": ["docker", "ps"], "env": {"PATH": os.environ["PATH"], **variables}, "capture_output": True}
            assert eventually(lambda: subprocess.run(**ping).returncode == 0, 60), (folder / "log").read_text()
            yield Engine("docker", folder, variables)
        finally:
            with suppress(FileNotFoundError):
                subprocess.run([*_AS_ROOT, "kill", (folder / "pid").read_text()])
    _remove(folder)


def podman():
    require(shutil.which("podman"), "Podman")
    folder = _new_folder()
    yield (engine := Engine("podman", folder, _podman_variables(folder / "podman", "overlay")))
    engine.end_users_processes(folder)
    _remove(folder)


def _podman_variables(folder, driver):
    (folder / "run").mkdir(parents=True)
    files = {
        "CONTAINERS_CONF": _PODMAN_SETTINGS,
        "CONTAINERS_STORAGE_CONF": _PODMAN_STORAGE,
        "CONTAINERS_REGISTRIES_CONF": "",
    }
    for name, text in files.items():
        (folder / name).write_text(text.format(folder, driver))
    return {name: str(folder / name) for name in files} | {"XDG_RUNTIME_DIR": str(folder / "run")}


def _new_folder():
    """With a short path, for sockets."""
    folder = Path(tempfile.mkdtemp(prefix="engine-"))
    folder.chmod(0o755)
    return folder


def _remove(folder):
    mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
    for mount in sorted((mount for mount in mounts if mount.startswith(f"{folder}/")), reverse=True):
        subprocess.run([*_AS_ROOT, "umount", mount])
    subprocess.run([*_AS_ROOT, "rm", "-rf", "--one-file-system", folder])
