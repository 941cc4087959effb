"""The installed hook, in the real Claude Code, Codex and Gemini CLI."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import agent_session
from support.machine import require
from support.project import BUGGY

CHECKOUT = Path(__file__).parents[2]
PACKAGES = Path(sys.prefix, "agents/node_modules").resolve()


def in_sandbox(command, folder, writable):
    """Run a command as an ordinary user, with no network, no variable of this process, and a home of its own."""
    home = writable / "home"
    (home / ".config/autodev").mkdir(parents=True)
    (home / ".config/autodev/config.yaml").write_text("sandbox: bwrap\n")
    search_path = [folder for folder in os.environ["PATH"].split(os.pathsep) if os.path.isdir(folder)]
    programs = [Path(shutil.which(name)).resolve().parent for name in ("node", "python3", "bwrap")]
    needed = [CHECKOUT, PACKAGES, sys.prefix, sys.base_prefix, Path(search_path[0]).parent, *programs]
    # bubblewrap's own /proc is partly covered, and the hook's sandbox could not then mount another inside it.
    arguments = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
    arguments += ["bwrap", "--unshare-user", "--unshare-net", "--unshare-ipc", "--uid", "1000", "--gid", "1000"]
    arguments += ["--ro-bind", "/", "/", "--dev", "/dev", "--bind", "/proc", "/proc"]
    for hidden in ("/run", "/tmp", Path.home()):
        arguments += ["--tmpfs", hidden]
    for path in needed:
        arguments += ["--ro-bind", path, path]
    arguments += ["--bind", writable, writable, "--chdir", folder]
    environment = {"HOME": home, "PATH": os.pathsep.join(search_path), "AUTODEV_HOME": os.environ["AUTODEV_HOME"]}
    return subprocess.run([*arguments, *command], env=environment, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("program", ["claude", "codex", "gemini"])
def test_an_agent_that_breaks_a_test_is_sent_back_and_stops_once_it_passes(project, tmp_path, program):
    require(PACKAGES.is_dir() and shutil.which("node"), "the programs that `make .venv/agents` installs")
    project.commit(BUGGY | {"calc.py": "def add(a, b):\n    return a + b\n"})
    done = in_sandbox([sys.executable, "-P", agent_session.__file__, program, PACKAGES], project.path, tmp_path)
    assert done.returncode == 0, done.stderr
    session = json.loads(done.stdout)
    print(session["output"])
    assert session["moves"] == ["break", "stop", "repair", "stop"]
    assert session["exit_code"] == 0
    assert [run["verdict"] for run in json.loads(project.cli("runs", "--json").out)] == ["passing", "failed"]
