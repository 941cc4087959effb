"""Installing a project's dependencies, from an index that the test serves."""

import json
import os

import pytest

from autodev.core.events import Feedback
from autodev.languages.base import Files
from autodev.languages.manifests import new_entries
from autodev.languages.registry import default_image, projects_at
from support.engines import with_no_sandbox_too
from support.machine import files_in
from support.project import BUGGY, FIX, model
from support.script import bash
from support.server import ModelServer
from support.web import package_index, web_server

APP = {
    "requirements.txt": "doubler\n",
    "app.py": "from doubler import double\n\n\ndef quadruple(x):\n    return double(x)\n",
    "test_app.py": "import unittest\n\nfrom app import quadruple\n\n\nclass App(unittest.TestCase):\n"
    "    def test_it(self):\n        assert quadruple(1) == 4\n",
}
MODULES = {"doubler": "double = lambda x: 2 * x", "fourfold": "four = lambda x: 4 * x"}
USE_FOURFOLD = "echo 'from fourfold import four as quadruple' > app.py"


def with_pip(index):
    """Return rules that install requirements.txt from the test's package index."""
    install = f"pip install -q -i http://{index.host}/simple -r requirements.txt"
    return {"sandbox": {"setup": ["python3 -m venv .venv", install], "network": {"setup": [index.host]}}}


@pytest.mark.slow
def test_dependencies_are_installed_through_the_proxy_and_again_if_the_patch_changes_them(project, backend):
    before = files_in(project.commit(APP).path)
    with package_index(**MODULES) as index:
        reach = bash(f"echo > /dev/tcp/{index.host.replace(':', '/')}")
        first = project.run(reach, bash("sed -i 's/double(x)/double(double(x))/' app.py"), rules=with_pip(index))
        assert first.verdict == "verified"
        assert first.files == ["app.py"]
        assert "Connection refused" in first.results[0]

        second = project.run(bash(f"echo fourfold >> requirements.txt; {USE_FOURFOLD}"), rules=with_pip(index))
        assert second.verdict == "verified"
        assert second.files == ["app.py", "requirements.txt"]
        assert [path for path, _ in index.requests].count("/simple/doubler/") == 2
    assert files_in(project.path) == before
    assert len(list(second.record.directory.home.glob("setups/*/"))) == 1


@with_no_sandbox_too
@pytest.mark.slow
def test_setup_runs_once_for_its_commands_and_lock_files_and_the_checks_get_its_work(project, backend):
    def run():
        return project.run(bash(f"cat node_modules/lock ~/.tool/lock; echo x > node_modules/lock; {FIX}"), rules=rules)

    project.commit(BUGGY | {"deps.lock": "one\n", ".gitignore": "node_modules/"}).write(
        {"node_modules/lock": "the user's own\n"}
    )
    with web_server({"/": b"."}) as counter:
        count = f"exec 5<>/dev/tcp/{counter.host.replace(':', '/')}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&5; cat <&5"
        install = "mkdir node_modules; cp deps.lock node_modules/lock; cp deps.lock generated"
        in_home = "mkdir ~/.tool; cp deps.lock ~/.tool/lock" if backend != "none" else "true"
        rules = {
            "sandbox": {"setup": [count, install, in_home], "network": {"setup": [counter.host]}},
            "checks": ["cmp deps.lock node_modules/lock && cmp deps.lock generated && grep -q + calc.py"],
        }
        story = run()
        assert story.verdict == "verified"
        assert story.files == ["calc.py"]
        if backend != "none":
            assert story.results[0] == "[exit code 0]\none\none"
        project.commit({"README": "Not a lock file."})
        assert run().results[0] == story.results[0]
        assert len(counter.requests) == 1
        project.commit({"deps.lock": "two\n"})
        assert "two" in run().results[0]
        assert len(counter.requests) == 2
    assert (project / "node_modules/lock").read_text() == "the user's own\n"


def test_a_failing_setup_names_the_command_and_the_host_and_the_run_can_be_resumed(project, backend):
    with web_server({"/": b"."}) as index:
        fetch = f"python3 -c 'import urllib.request as r; r.urlopen(\"http://{index.host}/\")'"
        rules = {"sandbox": {"setup": [f"no_proxy= NO_PROXY= {fetch}"]}, "checks": ["grep -q + calc.py"]}
        story = project.commit(BUGGY).run(rules=rules)
        assert story.json["stop_reason"] == "sandbox_error"
        assert story.record.exit_code == 5
        assert story.server.requests == []
        assert index.requests == []
        assert "failed with exit code 1" in story.json["error"]
        assert f"--allow-setup-host {index.host}" in story.json["error"]
        with ModelServer([bash(FIX)]) as server:
            resumed = project.cli("resume", *model(server), "--allow-setup-host", index.host)
        assert resumed.returncode == 0


def test_a_dependency_that_cannot_be_installed_is_named_and_the_agent_is_told_once(project):
    rules = {"sandbox": {"setup": ["! grep nowhere requirements.txt"]}}
    story = project.commit(BUGGY | {"requirements.txt": ""}).run(
        bash(f"{FIX}; echo 'nowhere>=2' >> requirements.txt"), rules=rules, checks=("grep -q + calc.py",)
    )
    assert story.json["stop_reason"] == "finished"
    assert story.record.exit_code == 3
    assert "requirements.txt (`nowhere>=2`), and that cannot be installed" in story.json["summary"]
    assert len(story.events(Feedback)) == 1


def test_with_no_setup_a_new_dependency_that_is_missing_is_not_held_against_the_patch(project):
    work = f"{FIX}; echo nowhere > requirements.txt; echo import nowhere >> calc.py"
    story = project.commit(BUGGY).run(bash(work))
    assert story.verdict == "unverified"
    assert "(`nowhere`), and nothing was installed" in story.json["summary"]


def test_a_setup_that_installs_a_copy_of_the_project_is_refused(project):
    note = """printf '{"url": "file://%s", "dir_info": {}}' "$PWD" > calc-1.dist-info/direct_url.json"""
    install = f"mkdir calc-1.dist-info; {note}; mv calc-1.dist-info .venv/lib/*/site-packages"
    story = project.commit(BUGGY).run(setup=("python3 -m venv --without-pip .venv", install))
    assert story.json["stop_reason"] == "sandbox_error"
    assert story.record.exit_code == 5
    assert "a copy of the repository's calc" in story.json["error"]


@pytest.mark.parametrize(
    ("target", "check", "edit", "verdict"),
    [
        ("dist", "dist", "s/+/-/", "failed"),
        ("dist", "dist", "s/2 + 3/3 + 2/", "passing"),
        ("node_modules", "node_modules", "s/+/-/", "unverified"),
        ("node_modules", "src", "s/2 + 3/3 + 2/", "passing"),
    ],
)
@pytest.mark.slow
def test_what_setup_made_of_the_old_source_cannot_pass_for_the_patch(project, target, check, edit, verdict):
    story = project.commit({"src/sum.sh": "echo $((2 + 3))"}).run(
        bash(f"sed -i '{edit}' src/sum.sh"), setup=(f"cp -r src {target}",), checks=(f"[ $(bash {check}/sum.sh) = 5 ]",)
    )
    assert story.verdict == verdict


def test_a_file_that_the_agent_puts_beside_what_setup_made_is_in_the_patch(project):
    story = project.run(bash("cat gen/made > gen/mine"), setup=("mkdir gen; echo 1 > gen/made",))
    assert story.results == ["[exit code 0]"]
    assert story.files == ["gen/mine"]


def test_a_list_of_requirements_that_another_names_counts_too(project):
    project.commit({"requirements.txt": "-r deps/base.txt\n", "deps/base.txt": ""})
    story = project.run(bash("echo nowhere > deps/base.txt"), setup=("! grep -r nowhere deps",), checks=("true",))
    assert "deps/base.txt (`nowhere`), and that cannot be installed" in story.json["summary"]


def test_the_host_follows_no_link_that_setup_leaves(project, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "decoy").write_text("decoy-secret")
    before = (outside / "decoy").stat().st_mtime
    links = f"mkdir ~/a; for link in node_modules build ~/b ~/a/c; do ln -s {outside} $link; done"
    story = project.run(bash("cat node_modules/* build/* ~/b/* ~/a/c/*"), setup=(links,))
    assert "decoy-secret" not in json.dumps(story.server.requests)
    assert os.listdir(outside) == ["decoy"]
    assert (outside / "decoy").stat().st_mtime == before


def test_prune_removes_a_setup_that_has_gone_unused(project, tmp_path):
    project.run(setup=("touch made",))
    assert project.cli("runs", "--prune").returncode == 0
    kept = list(tmp_path.glob("store/setups/*"))
    assert len(kept) == 2
    for path in (*kept, *tmp_path.glob("store/setups/*/result.json")):
        os.utime(path, (1, 1))
    project.cli("runs", "--prune")
    assert list(tmp_path.glob("store/setups/*")) == []


@pytest.mark.parametrize(
    ("path", "old", "new", "entries"),
    [
        (
            "pyproject.toml",
            '[project]\ndependencies = ["a"]',
            '[project]\ndependencies = ["a", "b>=1,<2"]',
            ["b>=1,<2"],
        ),
        ("pyproject.toml", "[project]", "[project]\n[tool.pytest]\nx = 1", []),
        ("package.json", '{"name": "x"}', '{"name": "x", "dependencies": {"b": "^1"}}', ["b: ^1"]),
        ("Cargo.toml", "[package]", '[package]\n[dependencies]\nb = "1"', ["b = 1"]),
        ("go.mod", "module x", "module x\nrequire (\n\ta.test/b v1.0.0\n)", ["a.test/b v1.0.0"]),
        (
            "pom.xml",
            "<project></project>",
            "<project><dependencies><artifactId>b</artifactId></dependencies></project>",
            ["b"],
        ),
        ("requirements-dev.txt", "a\r\n", "\ufeffa\r\n# why\r\nb\r\n", ["b"]),
    ],
)
def test_what_a_manifest_gains_is_named(path, old, new, entries):
    assert new_entries(path, old.encode(), new.encode()) == entries


@pytest.mark.parametrize(
    ("files", "command", "image"),
    [
        ("test_a.py requirements.txt", ".venv/bin/pip install -r requirements.txt pytest", "python"),
        ("a.py setup.py", ".venv/bin/pip install -e .", "python"),
        ("a.py pyproject.toml uv.lock", "uv sync", "python"),
        ("a.py pyproject.toml poetry.lock", "poetry install", "python"),
        ("a.js package.json", "npm install", "node"),
        ("a.test.js package.json pnpm-lock.yaml tool.py", "pnpm install", "node"),
        ("src/lib.rs Cargo.toml", "cargo fetch", "rust"),
        ("a.go go.mod", "go mod download", "golang"),
        ("src/A.java pom.xml", "mvn -B -q test", "maven"),
    ],
)
def test_each_kind_of_project_has_its_setup_and_its_image(files, command, image):
    found = Files(files.split(), lambda _: "")
    assert command in "; ".join(line for project in projects_at(found, ".") for line in project.setup())
    assert f"/{image}:" in default_image(found, ".")
