"""Merging a patch into the user's files, and undoing that."""

from functools import partial

import pytest

from autodev.core.errors import ConflictError
from autodev.store.apply import apply_run, undo_run
from autodev.workspace.apply.patch import apply_patch, undo_patch
from support.machine import files_in
from support.script import bash

LINES = "".join(f"line {number}\n" for number in range(1, 21))
FILES = {"a": LINES, "gone": "x\n", "z": LINES}
WORK = "sed -i 's/^line 2$/agent/' a z; rm gone; mkdir new; echo new > new/file"


@pytest.fixture
def record(project):
    """A stored run that did `WORK`."""
    return project.commit(FILES).run(bash(WORK)).record


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "applied.json"


@pytest.fixture
def apply_work(project, copy_of, journal):
    """A function that applies the patch of `WORK`, with no run around it."""
    copy = copy_of(project.commit(FILES))
    copy.shell(WORK)
    return partial(apply_patch, project.path, copy.trees, copy.base, copy.snapshots.take(), journal)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_both_edits_are_kept_and_the_index_is_left_alone(project, record):
    edit(project / "z", "line 19", "user")
    project.git("add", "z")
    (project / "z").chmod(0o600)
    index = (project / ".git/index").read_bytes()
    assert project.cli("apply").returncode == 0
    assert (project / "z").read_text() == LINES.replace("line 2\n", "agent\n").replace("line 19", "user")
    assert (project / "z").stat().st_mode & 0o777 == 0o600
    assert (project / ".git/index").read_bytes() == index


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda project: edit(project / "z", "line 2\n", "user\n"), "z was changed in the same place"),
        (lambda project: (project / "z").unlink(), "z was deleted"),
        (lambda project: project.write({"gone": "precious"}), "gone was changed"),
        (lambda project: project.write({"new/file": "mine"}), "new/file already exists"),
        (lambda project: project.write({"new": "a file"}), "new is in the way"),
        (lambda project: project.write({"new/file/mine": ""}), "new/file/mine is in the way"),
        (lambda project: (project / "new").symlink_to(project.path.parent), "new is in the way"),
    ],
)
def test_a_conflict_is_named_and_nothing_is_written(project, apply_work, change, message):
    change(project)
    before = files_in(project.path)
    with pytest.raises(ConflictError, match=message):
        apply_work()
    assert files_in(project.path) == before


def test_the_command_reports_a_conflict_with_exit_code_1(project, record):
    (project / "z").unlink()
    before = files_in(project.path)
    process = project.cli("apply")
    assert process.returncode == 1
    assert "z was deleted" in process.err
    assert files_in(project.path) == before


def test_a_second_apply_changes_nothing_and_undo_still_works(project, record):
    edit(project / "z", "line 19", "user")
    original = files_in(project.path)
    apply_run(record)
    applied = files_in(project.path)

    again = project.cli("apply")
    assert again.returncode == 0
    assert "already hold this patch" in again.out
    assert files_in(project.path) == applied

    undo_run(record)
    assert files_in(project.path) == original
    assert not (project / "new").exists()
    assert "nothing to undo" in project.cli("apply", "--undo").err


def test_undo_keeps_what_the_user_did_after_applying(project, apply_work, journal):
    apply_work()
    edit(project / "a", "line 19", "user")
    undo_patch(project.path, journal)
    assert (project / "a").read_text() == LINES.replace("line 19", "user")


def test_undo_after_a_partial_revert_and_a_second_apply_takes_all_of_it_out(project):
    record = project.commit({"a": LINES}).run(bash("sed -i 's/^line 2$/first/; s/line 18/second/' a")).record
    apply_run(record)
    edit(project / "a", "second", "line 18")
    apply_run(record)
    project.run()  # a later run, which `--undo` must pass over
    assert project.cli("apply", "--undo").returncode == 0
    assert (project / "a").read_text() == LINES


def test_a_run_is_not_applied_from_within_another_checkout(project, record, tmp_path):
    project.git("worktree", "add", tmp_path / "other")
    process = project.cli("apply", record.id, "-C", tmp_path / "other")
    assert process.returncode == 2
    assert f"belongs to {project.path}" in process.err
    assert (project / "a").read_text() == LINES


def test_undo_refuses_to_drop_the_users_edit_of_a_new_file(project, apply_work, journal):
    apply_work()
    before = files_in(project.write({"new/file": "improved"}).path)
    with pytest.raises(ConflictError, match="new/file was changed"):
        undo_patch(project.path, journal)
    assert files_in(project.path) == before
