"""The main job from a real installation, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.machine import require
from support.project import BUGGY, Project, model
from support.script import bash, editor
from support.server import ModelServer

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parent.parent
NOBODY = 65534


@pytest.fixture(scope="module", params=["wheel", "git URL"])
def installation(request):
    """In a folder that any user can read, with a Python that any user can run."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name).resolve()).chmod(0o755)
        python = shutil.copytree(sys.base_prefix, folder / "python", symlinks=True, ignore=only_the_interpreter)
        environment = os.environ | {"LD_LIBRARY_PATH": str(python / "lib")}
        interpreter = python / f"bin/python3.{sys.version_info.minor}"
        subprocess.run([interpreter, "-m", "venv", "--without-pip", folder / "venv"], env=environment, check=True)

        source = Project(shutil.copytree(CHECKOUT / "src", folder / "source/src").parent)
        source.commit({name: (CHECKOUT / name).read_bytes() for name in ("pyproject.toml", "README.md", "LICENSE")})
        pip, target = [sys.executable, "-m", "pip", "--quiet"], f"git+{source.path.as_uri()}"
        if request.param == "wheel":
            subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, source.path], check=True)
            (target,) = folder.glob("*.whl")
        install = ["--python", folder / "venv/bin/python", "install", "-c", CHECKOUT / "constraints.txt", target]
        subprocess.run([*pip, *install], env=environment, check=True)
        shutil.rmtree(source.path)
        yield folder


def only_the_interpreter(folder, names):
    """The developer's Python may be in a home folder that is closed to others."""
    wanted = {".": ("bin", "lib"), "bin": ("python3",), "lib": ("python3", "libpython3")}
    if starts := wanted.get(os.path.relpath(folder, sys.base_prefix)):
        return [name for name in names if not name.startswith(starts)]
    return {"site-packages", "dist-packages", "test", "__pycache__"} & set(names)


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
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "verified"), done.stderr
    assert server.results[1] == "[exit code 0]"
    assert autodev("apply").returncode == 0
    assert "a + b" in (project / "calc.py").read_text()
    assert (project / "cache/1").read_text() == ""
    assert list((home / ".local/share/autodev/scratch").iterdir()) == []
    assert b'pip install ".[local]"' in autodev("run", "Fix add", "--model", "local:model.gguf").stderr
