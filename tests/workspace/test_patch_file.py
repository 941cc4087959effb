"""Applying a patch file, in the forms in which people save one, to a stored tree."""

import codecs

import pytest

from autodev.core.errors import UsageError
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.git.patch_file import MAX_PATCH_BYTES, apply_patch_file
from support.project import Project

HUNK = "@@ -1,2 +1,2 @@\n one\n-two\n+three\n"
DATE = "\t2026-01-01 10:00:00.000000000 +0000"
EPOCH = "\t1970-01-01 00:00:00.000000000 +0000"
GIT = f"diff --git a/src/a.txt b/src/a.txt\nindex 1..2 100644\n--- a/src/a.txt\n+++ b/src/a.txt\n{HUNK}"
MAIL = f"From 1 Mon Sep 17 00:00:00 2001\nSubject: [PATCH] Fix\n\n---\n src/a.txt | 2 +-\n\n{GIT}-- \n2.39.5\n\n"
CHANGED = {"src/a.txt": b"one\nthree\n"}
FORMS = {
    "git": (GIT, CHANGED),
    "CRLF": (GIT.replace("\n", "\r\n"), CHANGED),
    "BOM": (codecs.BOM_UTF8 + GIT.encode(), CHANGED),
    "UTF-16": (GIT.replace("\n", "\r\n").encode("utf-16"), CHANGED),
    "mail": (MAIL, CHANGED),
    "mail with CRLF": (MAIL.replace("\n", "\r\n"), CHANGED),
    "no last line end": (GIT.rstrip(), CHANGED),
    "no prefix": (GIT.replace("a/src", "src").replace("b/src", "src"), CHANGED),
    "backup": (f"--- src/a.txt.orig{DATE}\n+++ src/a.txt{DATE}\n{HUNK}", CHANGED),
    "edited copy": (f"--- src/a.txt{DATE}\n+++ /tmp/new.txt{DATE}\n{HUNK}", CHANGED),
    "two trees": (f"diff -ru old/src/a.txt new/src/a.txt\n--- old/src/a.txt\n+++ new/src/a.txt\n{HUNK}", CHANGED),
    "from the folder": (f"--- only.txt.orig\n+++ only.txt\n{HUNK}", {"src/only.txt": b"one\nthree\n"}),
    "new by date": (f"--- old/src/b{EPOCH}\n+++ new/src/b{DATE}\n@@ -0,0 +1 @@\n+b\n", {"src/b": b"b\n"}),
    "new with CRLF": ("--- /dev/null\r\n+++ src/b\r\n@@ -0,0 +1 @@\r\n+b\r\n", {"src/b": b"b\n"}),
    "deleted": ("--- src/a.txt\n+++ /dev/null\n@@ -1,2 +0,0 @@\n-one\n-two\n", {"src/a.txt": None}),
    "for a file with CRLF": (GIT.replace("src/a.txt", "dos.txt"), {"dos.txt": b"one\r\nthree\r\n"}),
    "empty": ("\n", {}),
}


@pytest.fixture(scope="module")
def apply(tmp_path_factory):
    """A function that applies a patch from the folder `src`, and returns the content of each file that changes."""
    project = Project(tmp_path_factory.mktemp("patches"))
    project.commit(dict.fromkeys(["a.txt", "src/a.txt", "src/only.txt"], "one\ntwo\n") | {"dos.txt": "one\r\ntwo\r\n"})
    trees = SnapshotStore(project / ".git")
    base = trees.tree_of("HEAD")

    def changed_files(patch):
        tree = apply_patch_file(trees, base, patch if isinstance(patch, bytes) else patch.encode(), "src")
        return {
            change.path: change.new and trees.read([change.new])[change.new] for change in trees.changes(base, tree)
        }

    return changed_files


@pytest.mark.parametrize("form", FORMS)
def test_a_patch_applies_in_each_form(apply, form):
    patch, expected = FORMS[form]
    assert apply(patch) == expected


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ("Some words.\n", "holds no diff"),
        (GIT.replace("-two", "-other"), "does not apply .patch failed: src/a.txt:1"),
        (GIT.replace("-two\n+three", "-zero\n+two"), "already hold this patch"),
        (GIT.replace("\n", "\n\x1b[1m"), "colour codes"),
        (GIT[:-10], "does not apply .corrupt patch"),
        ("--- /dev/null\n+++ b/../outside\n@@ -0,0 +1 @@\n+x\n", "does not apply"),
        ("--- /dev/null\n+++ b/.git/hooks/x\n@@ -0,0 +1 @@\n+x\n", "does not apply"),
    ],
)
def test_a_bad_patch_is_refused_with_its_cause(apply, patch, message):
    with pytest.raises(UsageError, match=message):
        apply(patch)


def test_a_patch_past_the_limit_is_refused(apply):
    with pytest.raises(UsageError, match="over 16 MB"):
        apply(bytes(MAX_PATCH_BYTES + 1))
