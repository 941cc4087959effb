"""A large tree's base comes from git's index, and its copy is completed while the model thinks."""

import json
import os
import subprocess
import threading
import time

import pytest

from autodev.core.events import RunStarted
from autodev.workspace import copies, known_files
from autodev.workspace.git.objects import SnapshotStore
from support.machine import eventually
from support.project import BUGGY, FIX, command, model
from support.script import bash, say
from support.server import ModelServer

NAMES = ("plain", "dirty", "staged", "gone", "mode", "assumed", "sparse", "crlf.txt", "upper.up", "new\nline ż")


def awkward(project):
    project.git("config", "filter.upper.clean", "tr a-z A-Z")
    project.git("config", "core.fileMode", "false")
    files = {f"lib/{name}": "one\r\n" for name in NAMES}
    project.write(BUGGY | files | {".gitattributes": "*.txt text\n*.up filter=upper\n", "lib/rules.md": "Be brief."})
    (project / "AGENTS.md").symlink_to("lib/rules.md")
    for path in (project / "lib").iterdir():
        os.utime(path, (1e9, 1e9))
    project.commit().git("update-index", "--assume-unchanged", "lib/assumed")
    project.git("update-index", "--skip-worktree", "lib/sparse")
    project.write({f"lib/{name}": "two\r\n" for name in ("dirty", "staged", "assumed", "untracked")})
    project.git("add", "lib/staged")
    (project / "lib/mode").chmod(0o755)
    for name in ("gone", "sparse"):
        (project / "lib" / name).unlink()
    return project


def test_the_base_and_the_copy_are_those_that_reading_every_file_gives(project, monkeypatch):
    look = bash("git status --short; grep -r . lib | sort; stat -c '%n %a %Y' lib/{plain,mode}")
    whole = awkward(project).run(look, bash(FIX))
    monkeypatch.setattr(known_files, "LARGE_TREE", 1)
    quick = project.run(look, bash(FIX))
    assert "lib/plain" in known_files.known_files(project.path, SnapshotStore(whole.record.stored.trees))
    assert quick.events(RunStarted)[0].origin == whole.events(RunStarted)[0].origin
    assert (quick.told(), quick.json["patch"], quick.verdict) == (whole.told(), whole.json["patch"], "verified")
    assert "Be brief." in quick.server.text(0)


def test_the_model_is_asked_first_and_what_the_user_edits_meanwhile_stays_out(project, monkeypatch):
    asked, copy_rest = threading.Event(), copies.Rest.copy

    def copy_late(rest, *places):
        assert asked.wait(30)
        (project / "lib/plain").write_text("six\r\n")
        (project / "lib/new\nline ż").unlink()
        copy_rest(rest, *places)

    monkeypatch.setattr(known_files, "LARGE_TREE", 1)
    monkeypatch.setattr(copies.Rest, "copy", copy_late)
    story = awkward(project).run(lambda: asked.set() or bash("cat lib/plain lib/new*"))
    assert (story.told()[0].count("one"), story.files, (project / "lib/plain").read_text()) == (2, [], "six\n")


@pytest.mark.slow
def test_a_run_that_is_killed_with_half_a_copy_deletes_nothing(project):
    project.commit({f"lib/{n // 100}/{n}": str(n) for n in range(20_000)})
    with ModelServer([lambda: time.sleep(30) or say("Done.")]) as server:
        with subprocess.Popen(command("run", "Work", *model(server)), cwd=project.path) as process:
            assert eventually(lambda: server.requests, 60)
            process.kill()
        result = json.loads(project.cli("show", "--json").out)
    assert (result["stop_reason"], result["files"]) == ("killed", [])
