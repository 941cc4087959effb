"""The main job from a real installation, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from support.machine import copy_python, require
from support.project import BUGGY, FIX, Project, model
from support.script import bash, editor
from support.server import ModelServer

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parent.parent
NOBODY = 65534


@pytest.fixture(scope="module", params=["wheel", "git URL"])
def installation(request):
    """Install AutoDev in a folder that any user can read, with a Python that any user can run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        folder.chmod(0o755)
        python = copy_python(folder / "python")
        environment = os.environ | {"LD_LIBRARY_PATH": str(python / "lib")}
        interpreter = python / f"bin/python3.{sys.version_info.minor}"
        subprocess.run([interpreter, "-m", "venv", "--without-pip", folder / "venv"], env=environment, check=True)

        source = Project(shutil.copytree(CHECKOUT / "src", folder / "source/src").parent)
        source.commit({name: (CHECKOUT / name).read_bytes() for name in ("pyproject.toml", "README.md", "LICENSE")})
        pip = [sys.executable, "-m", "pip", "--quiet"]
        target = f"git+{source.path.as_uri()}"
        if request.param == "wheel":
            subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, source.path], check=True)
            (target,) = folder.glob("*.whl")
        install = ["--python", folder / "venv/bin/python", "install", "-c", CHECKOUT / "constraints.txt", target]
        subprocess.run([*pip, *install], env=environment, check=True)
        shutil.rmtree(source.path)
        yield folder


@pytest.mark.parametrize("user", ["the current user", "an ordinary user"])
def test_the_main_job_runs_from_an_installation(installation, user):
    require(shutil.which("bwrap"), "bubblewrap")
    home = installation / user
    project = Project(home / "calc").commit(BUGGY | {".gitignore": "cache/\n"})
    project.write({f"cache/{number}": "" for number in range(150)})
    switch = {}
    if user == "an ordinary user" and os.getuid() == 0:
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], check=True)
        switch = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    environment = {
        "HOME": str(home),
        "PATH": f"{Path(shutil.which('bwrap')).parent}:{os.defpath}",
        "LD_LIBRARY_PATH": str(installation / "python/lib"),
    }

    def autodev(*arguments):
        program = installation / "venv/bin/autodev"
        return subprocess.run([program, *arguments], cwd=project.path, env=environment, capture_output=True, **switch)

    locked = "echo x > cache/1 && mkdir -p cache/a/b && touch unreadable && chmod 0 cache/a unreadable"
    with ModelServer([editor("str_replace", project / "calc.py", old_str="-", new_str="+"), bash(locked)]) as server:
        done = autodev("run", "Fix add", *model(server), "--check", "grep -q + calc.py", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["verdict"] == "verified"
    assert server.results[1] == "[exit code 0]"
    assert autodev("apply").returncode == 0
    assert "a + b" in (project / "calc.py").read_text()
    assert (project / "cache/1").read_text() == ""
    assert list((home / ".local/share/autodev/scratch").iterdir()) == []
    assert b'pip install ".[local]"' in autodev("run", "Fix add", "--model", "local:model.gguf").stderr


@pytest.mark.parametrize("installation", ["wheel"], indirect=True)
def test_an_ordinary_user_owns_all_that_a_container_makes(installation, engine):
    """Docker's engine runs as root, and Podman as the user."""
    home = installation / engine.name
    project = Project(home / "calc").commit(BUGGY | {".gitignore": "node_modules/\n"})
    large = project / "node_modules/large"
    large.parent.mkdir()
    with large.open("wb") as file:
        file.truncate(200 * 2**20)
    environment = {"HOME": str(home), "PATH": os.defpath, "LD_LIBRARY_PATH": str(installation / "python/lib")}
    environment |= engine.variables_for_a_user(home)
    user = NOBODY if os.getuid() == 0 else os.getuid()
    as_user = {"cwd": project.path, "env": environment, "capture_output": True}
    if user == NOBODY:
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], check=True)
        as_user |= {"user": NOBODY, "group": NOBODY, "extra_groups": [0]}
    image = engine.image("python", **as_user)

    def owners():
        for folder, subfolders, names in os.walk(home / ".local/share/autodev"):
            for name in subfolders + names:
                with suppress(FileNotFoundError):  # the baseline runs meanwhile, and its files come and go
                    found.append(os.lstat(f"{folder}/{name}").st_uid)
        return bash("python3 -c 'import os, pwd; pwd.getpwuid(os.getuid())' && cat ~/tool")

    found = []
    rules = project.config({"sandbox": {"setup": ["echo installed > ~/tool; mkdir -p .venv/a/b"]}})
    with ModelServer([bash(f"{FIX}; mkdir -p a/b /tmp/c; touch a/b/new"), owners]) as server:
        flags = ("--sandbox", engine.name, "--image", image, "--config", rules, "--apply")
        done = subprocess.run([installation / "venv/bin/autodev", "run", "Fix", *model(server), *flags], **as_user)
    assert done.returncode == 0, done.stderr
    assert set(found) == {user}
    assert server.results[1] == "[exit code 0]\ninstalled"
    assert (project / "a/b/new").stat().st_uid == user
    assert list((home / ".local/share/autodev/scratch").iterdir()) == []
    engine.end_users_processes(home)
