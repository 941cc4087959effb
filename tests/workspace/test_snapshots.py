"""Which of a copy's files get into a snapshot, and that no file of the host's does."""

import os
import subprocess
import sys

import pytest

from autodev.core.events import Notice
from support.script import bash

SWAP_FOR_EVER = """\
import ctypes
AT_FDCWD, RENAME_EXCHANGE = -100, 2
libc = ctypes.CDLL(None)
print("swapping", flush=True)
while True:
    libc.renameat2(AT_FDCWD, b"folder", AT_FDCWD, b"link", RENAME_EXCHANGE)
"""


@pytest.fixture
def outside(tmp_path):
    """A folder of the host's with a decoy in it."""
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "file").write_text("secret")
    return folder


def notices(story):
    return [event.text for event in story.events(Notice)]


def test_ignored_files_stay_out_even_if_the_agent_drops_the_rules(project):
    project.commit({".gitignore": ".env\n*.log\n"}).write({".env": "SECRET=1", "logs/old.log": ""})
    story = project.run(bash("rm .gitignore; touch logs/handler.py"))
    assert story.files == [".gitignore", "logs/handler.py"]


def test_what_the_agent_builds_and_then_ignores_stays_out(project, copy_of):
    copy = copy_of(project.commit())
    assert copy.files_changed_by("mkdir out; touch out/app keep", "echo out > .gitignore") == [".gitignore", "keep"]


def test_a_tracked_file_that_looks_generated_is_still_followed(project, copy_of):
    copy = copy_of(project.commit({"lib.so": "1", "node_modules/vendored.js": "1"}))
    assert copy.files_changed_by("rm -r lib.so node_modules") == ["lib.so", "node_modules/vendored.js"]
    copy.shell("printf 1 > lib.so; mkdir node_modules; echo 2 > node_modules/vendored.js")
    [change] = copy.trees.changes(copy.base, copy.snapshots.take())
    assert change.path == "node_modules/vendored.js"
    assert change.kind == "modified"


def test_work_in_a_tracked_folder_counts_whatever_the_folders_name(project, copy_of):
    copy = copy_of(project.commit({"build/lib/a.js": ""}))
    assert copy.files_changed_by("touch build/lib/b.js") == ["build/lib/b.js"]


def test_ignored_files_that_the_agent_made_or_changed_are_named(project):
    project.commit({".gitignore": "*.cfg\n"}).write({"edited.cfg": "1", "untouched.cfg": "1"})
    story = project.run(bash("echo 2 > edited.cfg; touch made.cfg x.pyc"))
    assert notices(story) == ["Left out of the patch, as ignored or generated: edited.cfg, made.cfg."]


def test_a_huge_new_file_is_left_out_with_a_notice(project):
    story = project.run(bash("truncate -s 40M dump; touch small"))
    assert story.files == ["small"]
    assert notices(story) == ["Left out of the patch, as compiled, unreadable or over 32 MB: dump."]


def test_a_pipe_in_place_of_gitignore_does_not_hang_the_snapshot(project, copy_of, monkeypatch):
    monkeypatch.setattr("autodev.workspace.snapshots._SECONDS_UNTIL_PIPE_CHECK", 0.2)
    copy = copy_of(project.commit({"sub/a": ""}))
    assert copy.files_changed_by("mkfifo .gitignore sub/.gitattributes; echo x > sub/a") == ["sub/a"]


def test_a_folder_swapped_for_a_link_brings_no_host_file_in_and_lets_no_write_out(project, outside):
    project.commit({"folder/file": "mine\n", ".gitignore": "*.db\n"}).write({"folder/local.db": "x"})
    story = project.run(bash(f"rm -r folder; ln -s {outside} folder"), checks=("true",))
    assert story.files == ["folder", "folder/file"]
    assert "secret" not in story.json["patch"]
    assert os.listdir(outside) == ["file"]


def test_a_job_that_keeps_swapping_a_folder_for_a_link_gets_no_host_file_into_a_snapshot(project, copy_of, outside):
    copy = copy_of(project.commit({"folder/file": "mine"}))
    (copy.path / "link").symlink_to(outside)
    with subprocess.Popen([sys.executable, "-c", SWAP_FOR_EVER], cwd=copy.path, stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline() == b"swapping\n"
            for _ in range(60):
                copy.snapshots.take()
        finally:
            job.kill()
    stored = copy.trees.git("cat-file", "--batch-all-objects", "--batch")
    assert b"mine" in stored
    assert b"secret" not in stored
