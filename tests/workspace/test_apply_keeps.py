"""What apply and undo keep besides content, and what they do with bad input."""

import json
import os
import stat
import struct

import pytest

from autodev.core.errors import AutoDevError, ConflictError
from autodev.ui.cli import stored
from autodev.workspace.apply import replacement
from support.applying import LINES, Patch
from support.script import bash

FILES = {"edited": LINES, "folder/deleted": "deleted\n", "old": "renamed\n"}
WORK = "echo more >> edited; rm -r folder; mv old new"


@pytest.fixture
def patch(tmp_path):
    return Patch(tmp_path, FILES, WORK)


def metadata_of(path):
    status = path.lstat()
    return (
        status.st_uid,
        status.st_gid,
        status.st_mode,
        {name: os.getxattr(path, name) for name in os.listxattr(path)},
    )


def test_owner_mode_and_extended_attributes_survive_an_edit_a_rename_and_an_undone_deletion(patch):
    for number, name in enumerate([*FILES, "folder"]):
        os.setxattr(patch / name, "user.note", name.encode())
        (patch / name).chmod(0o750 if name == "folder" else 0o640)
        if os.geteuid() == 0:
            os.chown(patch / name, 1000 + number, 2000 + number)
    before = {name: metadata_of(patch / name) for name in [*FILES, "folder"]}
    patch.apply()
    assert metadata_of(patch / "edited") == before["edited"]
    assert metadata_of(patch / "new") == before["old"]
    assert not (patch / "folder").exists()
    patch.undo()
    assert {name: metadata_of(patch / name) for name in before} == before


def test_an_edited_file_does_not_gain_its_folders_access_list(patch):
    entries = [(0x01, 7, 0), (0x02, 7, 1234), (0x04, 5, 0), (0x10, 7, 0), (0x20, 5, 0)]  # user 1234 may write
    access_list = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(patch.repository, "system.posix_acl_default", access_list)
    before = metadata_of(patch / "edited")
    patch.apply()
    assert metadata_of(patch / "edited") == before


@pytest.mark.parametrize("work", ["mkdir -p empty/inner/new; touch empty/inner/new/file", "touch empty"])
def test_the_users_empty_folders_are_there_after_undo(tmp_path, work):
    patch = Patch(tmp_path, FILES, work)
    (patch / "empty/inner").mkdir(0o700, parents=True)
    before = patch.state()
    patch.apply()
    patch.undo()
    assert patch.state() == before


def test_a_follow_up_that_takes_its_file_away_again_leaves_the_users_folder(tmp_path):
    patch = Patch(tmp_path, FILES, "mkdir -p empty/new; touch empty/new/file")
    (patch / "empty").mkdir()
    before = patch.state()
    patch.apply()
    patch.go_on("rm -r empty")
    patch.apply()
    assert patch.state() == before


def test_what_apply_and_undo_replace_is_kept_with_the_run(patch):
    patch.apply()
    patch.undo()
    backups = patch.journal.parent / "replaced"
    assert {path.read_text() for path in backups.glob("*/edited")} == {LINES, LINES + "more\n"}
    assert [path.read_text() for path in backups.glob("*/folder/deleted")] == ["deleted\n"]
    assert stat.S_IMODE(backups.stat().st_mode) == 0o700


def test_a_linked_worktree_is_left_with_no_trace(tmp_path, project):
    project.commit(FILES).git("worktree", "add", tmp_path / "linked")
    (tmp_path / "linked/.git").rename(tmp_path / "pointer")
    patch = Patch(tmp_path, FILES, WORK, tmp_path / "linked")
    (patch / ".git").rmdir()
    (tmp_path / "pointer").rename(patch / ".git")
    assert "edited" in patch.apply()
    assert not list(project.path.rglob("*autodev*"))


def test_a_journal_with_only_tree_and_files_undoes_and_applies_again(tmp_path):
    patch = Patch(tmp_path, FILES, f"{WORK}; mkdir made; touch made/file")
    before = patch.state()
    patch.apply()
    journal = json.loads(patch.journal.read_text())
    patch.journal.write_text(json.dumps({"tree": journal["tree"], "files": journal["files"]}))
    patch.go_on("echo again >> edited")
    assert list(patch.apply()) == ["edited"]
    patch.undo()
    assert patch.state() == before


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"tree": 1, "files": {}}',
        '{"tree": "a", "files": {"edited": [null]}}',
        '{"tree": "a", "files": {"edited": [null, {"mode": "x", "content": ""}]}}',
        '{"tree": "a", "files": {"edited": [null, {"mode": 33188, "content": "?"}]}}',
        '{"tree": "a", "files": {"../outside": [{"mode": 33188, "content": ""}, null]}}',
        '{"tree": "a", "files": {}, "removed": {"old": {}}}',
    ],
)
def test_a_damaged_journal_is_named_with_the_next_step(patch, text):
    patch.journal.write_text(text)
    before = patch.state()
    for action in (patch.apply, patch.undo):
        with pytest.raises(AutoDevError, match=r"applied\.json is damaged.*Delete that file"):
            action()
    assert patch.state() == before


def test_a_folder_that_has_lost_its_git_directory_is_refused(patch):
    (patch / ".git").rmdir()
    with pytest.raises(AutoDevError, match="git cannot open the repository"):
        patch.apply()


def test_a_pipe_in_the_place_of_a_new_file_is_a_conflict(patch):
    os.mkfifo(patch / "new")
    with pytest.raises(ConflictError, match="new already exists"):
        patch.apply()


def test_a_rename_between_two_names_of_one_file_is_a_conflict(tmp_path):
    patch = Patch(tmp_path, FILES, "mv old OLD")
    os.link(patch / "old", patch / "OLD")  # as it looks on a file system that ignores case
    with pytest.raises(ConflictError, match="old and OLD are one file here"):
        patch.apply()


def test_a_failed_write_names_the_users_file_and_changes_nothing(patch, monkeypatch):
    def refuse(path, _):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(replacement, "write_new_file", refuse)
    before = patch.state()
    with pytest.raises(ConflictError, match=r"Cannot write edited: Permission denied\. Nothing was changed"):
        patch.apply()
    assert patch.state() == before


def test_an_unreviewed_patch_does_not_overwrite_edits_that_git_overlooks(project):
    project.commit({"skipped": "1\n", "assumed": "1\n", "unedited": "1\n"})
    project.git("update-index", "--skip-worktree", "skipped", "unedited")
    project.git("update-index", "--assume-unchanged", "assumed")
    project.write({"skipped": "mine\n", "assumed": "mine\n"})
    record = project.run(bash("echo agent | tee skipped assumed unedited")).record
    with pytest.raises(ConflictError, match="changes assumed, skipped, where you have edits"):
        stored.apply_unreviewed(record, err=False)
    assert (project / "skipped").read_text() == "mine\n"
    assert "uncommitted work of yours: assumed, skipped." in project.cli("apply").out
    assert project.cli("apply", "--undo").returncode == 0
    assert (project / "skipped").read_text() == "mine\n"
