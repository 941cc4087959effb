"""Work that a command has made unreadable, or that git will not store, is in the patch or is named."""

import json
import stat
import subprocess

from autodev.workspace.unlock import unlock
from support.machine import as_ordinary_user
from support.project import command, model
from support.script import bash
from support.server import ModelServer


def test_work_that_the_agent_makes_unreadable_is_kept_and_the_run_resumes(project):
    project.commit({"src/old": "one\n"})
    script = [
        bash("mkdir -p new/deep; echo a > new/deep/a; echo b > b; chmod 000 new/deep/a new/deep new b"),
        bash("echo two >> src/old; git commit -qam Kept; chmod 644 src .git; chmod -R 644 ."),
    ]
    with ModelServer(script) as server:
        run = as_ordinary_user(command("run", "Work", *model(server), "--json", "--max-steps", "2"))
        result = json.loads(subprocess.run(run, cwd=project.path, capture_output=True).stdout)
    assert result["stop_reason"] == "step_limit"
    assert result["files"] == ["b", "new/deep/a", "src/old"]

    with ModelServer([bash("git log -1 --format=%s")]) as server:
        resumed = json.loads(project.cli("resume", *model(server), "--json").out)
    assert "Kept" in server.results[-1]
    assert resumed["patch"] == result["patch"]


def test_an_unreadable_log_is_named_with_a_remedy(project):
    log = project.run().record.directory.log
    log.chmod(0)
    shown = subprocess.run(as_ordinary_user(command("show")), cwd=project.path, capture_output=True, text=True)
    assert shown.returncode == 5
    assert shown.stderr.startswith(f"Error: Cannot use {log}: Permission denied. Check its owner and permissions")


def test_unlocking_follows_no_link_and_adds_no_executable_bit(tmp_path):
    copy = tmp_path / "copy"
    copy.mkdir()
    (copy / "file").touch(0o200)
    (tmp_path / "outside").touch(0o200)
    (copy / "link").symlink_to(tmp_path / "outside")
    unlock(copy)
    assert stat.S_IMODE((copy / "file").stat().st_mode) == 0o600
    assert stat.S_IMODE((tmp_path / "outside").stat().st_mode) == 0o200


def test_what_git_cannot_store_is_named(project, copy_of):
    copy = copy_of(project)
    too_deep = "name=$(printf d%.0s {1..250}); for _ in {1..18}; do mkdir $name; cd $name; done; touch f"
    assert copy.files_changed_by(f"mkdir .GIT; touch .GIT/a b; {too_deep}") == ["b"]
    assert copy.snapshots.refused == {".GIT/a"}
    assert [path[:3] for path in copy.snapshots.left_out] == ["ddd"]
