"""Checks can rebuild the user's build products, keep their caches warm, and never use another version's build."""

import asyncio
import shutil
import subprocess

import pytest

from autodev.verification.instrument import run_instrumented
from support.machine import files_in, require
from support.sandboxes import printed, workspace_of


def with_files(workspace, files):
    """Return the tree of the base with these files written."""
    for name, text in files.items():
        (workspace.copy.path / name).write_text(text)
    return asyncio.run(workspace.snapshot())


@pytest.mark.usefixtures("either_bwrap")
def test_a_check_can_delete_and_rebuild_ignored_output_and_the_next_sees_none_of_that(project, tmp_path):
    project.commit({".gitignore": "dist/\n"}).write({f"dist/{number}": "old" for number in range(150)})
    before = files_in(project.path)
    workspace = workspace_of(project, tmp_path)
    assert printed(workspace, "rm -r dist && mkdir dist && echo new >dist/1 && cat dist/*") == "new"
    assert printed(workspace, "cat dist/1") == "old"
    assert files_in(project.path) == before


def test_a_test_can_delete_the_output_of_a_cargo_project_among_its_data(project, tmp_path):
    project.commit({".gitignore": "target/\n", "Cargo.toml": "", "data/Cargo.toml": ""})
    project.write({f"data/target/{number}": "" for number in range(150)})
    assert printed(workspace_of(project, tmp_path), "rm -r data/target && echo deleted") == "deleted"


def test_what_the_user_builds_during_a_run_is_not_taken_for_current(project, tmp_path):
    project.commit({".gitignore": "dist/\n", "source": ""}).write({"dist/product": ""})
    workspace = workspace_of(project, tmp_path)
    printed(workspace, "true")
    project.write({"dist/product": "built from other source"})
    assert printed(workspace, "[ dist/product -nt source ] || echo stale") == "stale"


def test_without_overlays_vite_can_write_in_a_read_only_node_modules(project, tmp_path, bwrap_that_refuses):
    bwrap_that_refuses("--overlay-src", "Unknown option")
    project.write({"node_modules/.bin/vitest": "installed"})
    with (project / "node_modules/large").open("wb") as file:
        file.truncate(200 * 2**20)
    command = "cd node_modules; mkdir -p .vite-temp && touch .vite-temp/a && cat .bin/vitest; echo x >.bin/vitest"
    output = printed(workspace_of(project, tmp_path), command)
    assert output.startswith("installed")
    assert "Read-only" in output
    assert not (project / "node_modules/.vite-temp").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("either_bwrap")
@pytest.mark.parametrize("is_built", [False, True])
def test_cargo_keeps_its_folder_but_builds_each_version(project, tmp_path, is_built):
    require(shutil.which("cargo"), "cargo")
    manifest = "[package]\nname = 'a'\nversion = '0.1.0'"
    project.commit({".gitignore": "target\nCargo.lock", "Cargo.toml": manifest, "src/main.rs": "fn main() {}"})
    if is_built:
        subprocess.run(["cargo", "build", "--offline", "-q"], cwd=project.path, check=True)
    workspace = workspace_of(project, tmp_path)
    first = with_files(workspace, {"src/main.rs": 'fn main() { print!(include_str!("new")) }', "src/new": "one"})
    second = with_files(workspace, {"src/new": "two"})
    assert printed(workspace, "cargo run -q; echo , warm >target/note", first) == "one"
    assert printed(workspace, "cargo run -q; cat target/note", second) == "two, warm"


@pytest.mark.slow
def test_mypy_keeps_its_cache_but_sees_a_change_of_the_same_size(project, tmp_path):
    workspace = workspace_of(project.commit({"a": ""}), tmp_path)
    right = with_files(workspace, {"new.py": "x: int = 111\n"})
    wrong = with_files(workspace, {"new.py": "x: int = '1'\n"})
    assert "Success" in printed(workspace, "mypy new.py", right)
    assert "CACHEDIR.TAG" in printed(workspace, "ls .mypy_cache", right)
    assert "Incompatible types" in printed(workspace, "mypy new.py", wrong)


@pytest.mark.slow
def test_go_keeps_its_cache_but_runs_its_tests_again(project, tmp_path):
    require(shutil.which("go"), "go")
    test = 'package a\nimport "testing"\nfunc TestA(t *testing.T) {}'
    workspace = workspace_of(project.commit({"go.mod": "module a", "a_test.go": test}), tmp_path)

    async def output_of(command):
        async with workspace.open_clean(workspace.base) as sandbox:
            report, _ = await run_instrumented(sandbox, command, 120, 4000)
            return report.run.output

    asyncio.run(output_of("go test ./..."))
    output = asyncio.run(output_of("go test -x ./... 2>&1 | grep -E '^ok|/compile '"))
    assert output.startswith("ok")
    assert "(cached)" not in output
