"""Comparing the trees in a run's git directory."""

import pytest


def test_two_tree_ids_are_compared_once_and_each_caller_gets_a_new_list(project, copy_of, monkeypatch):
    copy = copy_of(project.commit({"a": "1"}))
    copy.shell("touch b")
    tree = copy.snapshots.take()
    copy.trees.changes(copy.base, tree).clear()
    monkeypatch.setattr("subprocess.run", lambda *_, **__: pytest.fail("git was started"))
    assert [change.path for change in copy.trees.changes(copy.base, tree)] == ["b"]


def test_a_name_that_has_moved_is_compared_again(project, copy_of):
    copy = copy_of(project.commit({"a": "1"}))
    copy.shell("touch b")
    assert copy.trees.changes(copy.base, "HEAD") == []
    commit = copy.trees.git.line("commit-tree", "-m", "Next", copy.snapshots.take())
    copy.trees.git("update-ref", "HEAD", commit)
    assert [change.path for change in copy.trees.changes(copy.base, "HEAD")] == ["b"]
