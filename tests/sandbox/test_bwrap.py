"""What is particular to bubblewrap: finding that it works, and mounting the user's toolchains."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.machine import files_in
from support.project import model
from support.script import bash
from support.server import ModelServer


def test_a_host_without_user_namespaces_gets_the_remedy_before_any_request(project, bwrap_that_refuses):
    bwrap_that_refuses("--unshare-user", "setting up uid map: Permission denied")
    with ModelServer() as server:
        done = project.cli("run", "Work", *model(server), "--json")
    assert done.returncode == 5
    assert json.loads(done.out)["stop_reason"] == "sandbox_error"
    assert server.requests == []
    assert "uid map: Permission denied" in done.err
    assert "AppArmor" in done.err


def test_ubuntus_block_gets_the_profile_that_lifts_it(project, bwrap_that_refuses, tmp_path, monkeypatch):
    bwrap_that_refuses("--unshare-user", "setting up uid map: Permission denied")
    (tmp_path / "sysctl").write_text("1\n")
    monkeypatch.setattr("autodev.sandbox.backends.bwrap._APPARMOR_SYSCTL", tmp_path / "sysctl")
    story = project.run()
    assert story.stop_reason == "sandbox_error"
    assert story.exit_code == 5
    assert f"profile bwrap {tmp_path}/wrapper/bwrap flags=(unconfined) {{ userns, }}" in story.json["error"]


def test_without_bubblewrap_the_run_stops_and_says_how_to_get_it(project, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with ModelServer() as server:
        done = project.cli("run", "Work", *model(server))
    assert done.returncode == 5
    assert server.requests == []
    assert "apt install bubblewrap" in done.err


def test_a_toolchain_in_the_home_folder_is_mounted_without_its_credentials(project, home, monkeypatch):
    monkeypatch.delenv("CARGO_HOME", raising=False)
    tools = {".cargo/bin/cargo": "#!/bin/sh\necho cargo", "sdk/node-22/bin/node": '#!/bin/sh\ncat "${0%/*}/../lib/x"'}
    others = {"sdk/node-22/lib/x": "node\n", "bin/backup": "secret"}
    credentials = dict.fromkeys((".cargo/credentials.toml", "sdk/node-22/etc/npmrc", ".m2/settings.xml"), "secret")
    for name, content in (tools | others | credentials).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(content)
        (home / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/.cargo/bin:{home}/sdk/node-22/bin:{home}/bin:{os.environ['PATH']}")
    before = files_in(home)
    story = project.run(bash("cargo; node"), bash("grep -r secret ~"), bash("echo x > ~/.cargo/bin/cargo"))
    assert story.results[:2] == ["[exit code 0]\ncargo\nnode", "[exit code 1]"]
    assert "Read-only" in story.results[2]
    assert files_in(home) == before


def editable_install(project):
    """Gives the project a virtual environment that imports from its `src`, and returns its site-packages."""
    project.commit({".gitignore": ".venv/\n", "src/pkg/__init__.py": "VALUE = 1\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    (packages,) = (project / ".venv").glob("lib/*/site-packages")
    (packages / "pkg.pth").write_text(f"{project.path}/src\n")
    for number in range(150):
        (packages / f"filler{number}.py").touch()
    return Path(packages)


@pytest.mark.usefixtures("either_bwrap")
@pytest.mark.parametrize("sandbox", ["bwrap", "none"])
@pytest.mark.slow
def test_an_editable_install_imports_the_copy(project, sandbox):
    editable_install(project)
    before = files_in(project.path)
    check = "python -c 'import pkg, filler1; assert pkg.VALUE == 1'"
    story = project.run(bash("echo 'VALUE = 2' > src/pkg/__init__.py"), checks=(check,), sandbox=sandbox)
    assert story.verdict == "failed"
    assert story.evidence["broken"] == [check]
    if sandbox == "bwrap":
        assert files_in(project.path) == before


@pytest.mark.usefixtures("either_bwrap")
def test_ignored_folders_are_writable_and_private_and_do_not_help_the_checks(project):
    packages = editable_install(project)
    before = files_in(project.path)
    story = project.run(
        bash(f"touch new; cd '{packages}'; echo 'X = 1' > filler1.py && rm filler2.py && python -c 'import filler1'"),
        checks=("python -c 'from filler1 import X'",),
    )
    assert story.results[0] == "[exit code 0]"
    assert story.verdict == "failed"
    assert story.files == ["new"]
    assert files_in(project.path) == before


def test_without_overlays_a_large_dependency_folder_is_read_only_and_the_user_is_told(project, bwrap_that_refuses):
    bwrap_that_refuses("--overlay-src", "Unknown option")
    project.write({"node_modules/.bin/tool": "#!/bin/sh\necho ran"})
    (project / "node_modules/.bin/tool").chmod(0o755)
    with (project / "node_modules/large").open("wb") as file:
        file.truncate(200 * 2**20)
    with ModelServer([bash("tool; touch node_modules/x")]) as server:
        done = project.cli("run", "Work", *model(server))
    assert server.results[0].startswith("[exit code 1]\nran\n")
    assert "Read-only" in server.results[0]
    assert "read-only: node_modules" in done.err
