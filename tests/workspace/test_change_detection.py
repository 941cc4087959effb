"""A snapshot is skipped only where nothing has changed."""

import os

import pytest

from autodev.workspace.change_detection import fingerprint
from support.machine import eventually


@pytest.mark.parametrize(
    "change", ["cp -p lib/a ../a; echo 2 >lib/a; touch -r ../a lib/a", "chmod +x lib/a", "rm lib/a"]
)
def test_a_change_that_keeps_the_size_and_modification_time_is_in_the_next_snapshot(project, copy_of, change):
    copy = copy_of(project.commit({"lib/a": "1\n"}))
    # git compares times in whole seconds, so the change must fall in a later second than the copying.
    copied_at = int((copy.path / "lib/a").stat().st_ctime)
    clock = copy.scratch / "clock"
    assert eventually(lambda: clock.touch() or clock.stat().st_ctime >= copied_at + 1)
    assert eventually(lambda: fingerprint(copy.path))
    assert copy.files_changed_by("true", "true") == []

    copy.shell(change)
    assert eventually(lambda: fingerprint(copy.path))
    assert copy.files_changed_by("true") == ["lib/a"]


def test_git_is_not_started_while_nothing_changes(project, copy_of, monkeypatch):
    copy = copy_of(project.commit({"a": "1\n"}))
    assert eventually(lambda: fingerprint(copy.path))
    copy.snapshots.take()
    monkeypatch.setattr("subprocess.run", lambda *_, **__: pytest.fail("git was started"))
    assert copy.snapshots.take() == copy.base


def test_quick_snapshots_of_a_large_tree_follow_new_ignored_and_deleted_files(project, copy_of, monkeypatch):
    monkeypatch.setattr("autodev.workspace.change_detection._MAX_ENTRIES", 0)
    copy = copy_of(project.commit({"lib/a": "1\n"}))
    steps = {
        "touch lib/b": ["lib/b"],
        "echo c >.gitignore; touch lib/c": [".gitignore", "lib/b"],
        "rm .gitignore lib/a": ["lib/a", "lib/b", "lib/c"],
    }
    for script, paths in steps.items():
        copy.shell(script)
        assert [change.path for change in copy.trees.changes(copy.base, copy.snapshots.take(quick=True))] == paths


def test_an_ordinary_snapshot_finds_a_file_that_its_folders_time_does_not_show(project, copy_of, monkeypatch):
    monkeypatch.setattr("autodev.workspace.change_detection._MAX_ENTRIES", 0)
    copy = copy_of(project.commit({"lib/a": "1\n"}))
    copy.trees.git("config", "core.checkStat", "minimal")  # as if all that follows fell in one second
    copy.shell("touch -d 2020-01-01 lib")
    copy.snapshots.take(quick=True)
    assert copy.files_changed_by("mv lib/a lib/b; touch -d 2020-01-01 lib") == ["lib/a", "lib/b"]


def test_a_file_that_has_only_just_changed_gives_no_fingerprint(tmp_path, monkeypatch):
    (tmp_path / "new").touch()
    changed_ns = os.stat(tmp_path / "new").st_ctime_ns
    monkeypatch.setattr("autodev.workspace.change_detection._file_system_time", lambda _: changed_ns)
    assert fingerprint(tmp_path) is None
