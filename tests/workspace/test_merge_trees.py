"""The merge behind a rebase, for each kind of conflict."""

import pytest

from autodev.workspace.git.merge_trees import files_with_markers, merge_trees
from autodev.workspace.git.objects import SnapshotStore, create_git_directory
from autodev.workspace.git.repository import History

TEXT = "".join(f"line {number}\n" for number in range(12))
FIRST = TEXT.replace("line 0", "first")
LAST = TEXT.replace("line 11", "last")
BOTH = FIRST.replace("line 11", "last")
MODES = {"x": 0o100755, "link": 0o120000}


@pytest.fixture
def trees(tmp_path):
    create_git_directory(tmp_path / "trees", History("", "", "", b"", "sha1", (), b""), alternates=())
    return SnapshotStore(tmp_path / "trees")


def tree_of(trees, files):
    """Each file is its text, or its kind and its text."""
    blobs = {}
    for path, file in files.items():
        kind, text = file if isinstance(file, tuple) else ("", file)
        blobs[path] = trees.store(text.encode(), MODES.get(kind, 0o100644))
    return trees.edited(trees.git.line("mktree"), blobs)


def merge(trees, base, user, agent):
    return merge_trees(trees, base=tree_of(trees, base), user=tree_of(trees, user), agent=tree_of(trees, agent))


@pytest.mark.parametrize(
    ("user", "agent", "merged"),
    [
        pytest.param({"b": FIRST}, {"a": LAST}, {"b": BOTH}, id="the user renames"),
        pytest.param({"a": FIRST}, {"b": LAST}, {"b": BOTH}, id="the agent renames"),
        pytest.param({"a": ("x", TEXT)}, {"a": LAST}, {"a": ("x", LAST)}, id="a mode and an edit"),
    ],
)
def test_changes_that_fit_together_are_merged(trees, user, agent, merged):
    result = merge(trees, {"a": TEXT}, user, agent)
    assert result.conflicts == ()
    assert result.tree == tree_of(trees, merged)


@pytest.mark.parametrize(
    ("base", "user", "agent", "kind", "merged"),
    [
        ({"a": TEXT}, {}, {"a": LAST}, "modify/delete", {"a": LAST}),
        ({"a": TEXT}, {"a": FIRST}, {}, "modify/delete", {"a": FIRST}),
        ({"a": "\0"}, {"a": "\0user"}, {"a": "\0agent"}, "content", {"a": "\0user"}),
        ({"a": TEXT}, {"b": TEXT}, {"c": TEXT}, "rename/rename", {"b": TEXT, "c": TEXT}),
        ({}, {"a": TEXT}, {"a": ("x", TEXT)}, "add/add", {"a": TEXT}),
        ({}, {"a": ("link", "b")}, {"a": TEXT}, "distinct types", {"a": ("link", "b"), "a~autodev_agent": TEXT}),
        ({}, {"a/b": FIRST}, {"a": LAST}, "file/directory", {"a/b": FIRST, "a~autodev_agent": LAST}),
    ],
)
def test_a_conflict_without_markers_is_named_and_keeps_the_users_content(trees, base, user, agent, kind, merged):
    result = merge(trees, base, user, agent)
    assert result.conflicts
    assert f"CONFLICT ({kind})" in "\n".join(result.messages)
    assert result.tree == tree_of(trees, merged)


@pytest.mark.parametrize(
    ("files", "marked"),
    [
        ({"a": "Heading\n=======\nsettled\n"}, []),
        ({"a": "Heading\n=======\nuser\n=======\nagent\n"}, ["a"]),
        ({"a": "Heading\n=======\nagent\r\n>>>>>>> autodev/agent\r\n"}, ["a"]),
        ({"moved": "<<<<<<< autodev/user\n"}, ["moved"]),
        ({"fixture": "<<<<<<< HEAD\n=======\n>>>>>>> other\n"}, []),
    ],
)
def test_only_the_markers_of_the_merge_count(trees, files, marked):
    base = tree_of(trees, {"a": "user\n"})
    before_merge = {"a": tree_of(trees, {"a": "Heading\n=======\nagent\n"})}
    assert files_with_markers(trees, base, tree_of(trees, files), before_merge) == marked
