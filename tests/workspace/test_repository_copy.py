"""The private copy holds the user's files as they are on disk, whatever state their repository is in."""

import os
import subprocess

import pytest

from autodev.core.errors import UsageError
from autodev.store.apply import apply_run
from autodev.workspace.file_copy import copy_files
from autodev.workspace.git.objects import SnapshotStore
from support.machine import files_in
from support.project import BUGGY, FIX, Project
from support.script import bash

IS_FIXED = "grep -q 'a + b' calc.py"


@pytest.mark.parametrize("files_per_process", [1, 1000])
def test_the_base_and_the_copy_hold_the_bytes_on_disk_whatever_gits_index_says(
    project, copy_of, monkeypatch, files_per_process
):
    monkeypatch.setattr("autodev.workspace.file_copy._MIN_FILES_PER_PROCESS", files_per_process)
    project.git("config", "filter.upper.clean", "tr a-z A-Z")
    project.git("config", "core.fileMode", "false")
    names = ("plain", "dirty", "staged", "gone", "mode", "assumed", "sparse", "crlf.txt", "upper.up", "new\nline ż")
    project.write({f"lib/{name}": "one\r\n" for name in names})
    project.write({".gitattributes": "*.txt text\n*.up filter=upper\n"})
    (project / "lib/link").symlink_to("plain")
    os.utime(project / "lib/plain", (1e9, 1e9))
    project.commit()
    project.git("update-index", "--assume-unchanged", "lib/assumed")
    project.git("update-index", "--skip-worktree", "lib/sparse")
    project.write({f"lib/{name}": "two\r\n" for name in ("dirty", "staged", "assumed", "untracked")})
    project.git("add", "lib/staged")
    (project / "lib/mode").chmod(0o755)
    (project / "lib/gone").unlink()
    (project / "lib/sparse").unlink()

    copy = copy_of(project)

    on_disk = files_in(project / "lib")
    assert files_in(copy.path / "lib") == on_disk
    assert (copy.path / "lib/plain").stat().st_mtime == 1e9
    changes = copy.trees.changes(copy.trees.git.line("mktree"), f"{copy.base}:lib")
    blobs = {change.path: change.new for change in changes}
    contents = copy.trees.read(blobs.values())
    assert {path: contents[blob] for path, blob in blobs.items()} == {
        path: os.fsencode(content) for path, (_, content) in on_disk.items()
    }
    assert blobs["mode"].mode == 0o100755
    assert blobs["link"].mode == 0o120000


def test_git_takes_the_first_index_as_its_own_and_need_not_read_the_copy(project, copy_of):
    # A folder sorts as if its name ended in a slash, and each length of name needs other padding.
    names = ["a/b", "a.b", "a0", "ż", "\udcff", "\uffff", *("n" * length for length in range(1, 9))]
    project.write(dict.fromkeys(names, "text"))
    for name in names:
        os.utime(project / name, (1e9, 1e9))
    copy = copy_of(project.commit())
    assert copy.base == project.git("rev-parse", "HEAD^{tree}").strip()
    git = copy.trees.git_on(copy.path, GIT_INDEX_FILE=str(copy.snapshots.index))
    assert git("diff-files", "--name-only") == b""  # this compares only what the index has of each file's status
    git("fsck", "--strict")


def test_a_file_is_stored_even_if_the_users_repository_has_lost_its_content(project, copy_of):
    project.commit({"a": "old"}).write({"a": "staged"}).git("add", "a")
    lost = project.git("rev-parse", ":a").strip()
    (project / f".git/objects/{lost[:2]}/{lost[2:]}").unlink()
    copy = copy_of(project)
    assert copy.trees.git("cat-file", "blob", f"{copy.base}:a") == b"staged"


def test_an_error_in_a_copying_process_is_raised_as_it_is(project, tmp_path, monkeypatch):
    monkeypatch.setattr("autodev.workspace.file_copy._MIN_FILES_PER_PROCESS", 1)
    project.write({"a/file": "", "b": ""})
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/a").touch()
    with pytest.raises(FileExistsError):
        copy_files(project.path, ["a/file", "b"], tmp_path / "copy", {})


def test_the_files_of_a_later_snapshot_are_listed_as_git_lists_them(project, copy_of):
    copy = copy_of(project.commit(dict.fromkeys(["edited", "folder/file", "gone", "linked", "plain"], "1")))
    copy.shell("echo 2 >edited; rm -r gone folder plain; touch folder a; mkdir plain; touch plain/b; ln -sf a linked")
    tree = copy.snapshots.take()
    listed = SnapshotStore(copy.trees.path).blobs(tree)
    assert list(listed) == ["a", "edited", "folder", "plain/b"]
    assert list(copy.trees.blobs(tree).items()) == list(listed.items())


@pytest.mark.slow
def test_a_run_of_two_steps_starts_git_on_the_host_at_most_twenty_times(project, monkeypatch):
    project.commit({"calc.py": BUGGY["calc.py"]})
    commands = []
    run = subprocess.run

    def record_and_run(command, **options):
        commands.append(command)
        return run(command, **options)

    monkeypatch.setattr("subprocess.run", record_and_run)
    # Whether a snapshot is skipped would otherwise depend on the file system's clock.
    monkeypatch.setattr("autodev.workspace.change_detection._file_system_time", lambda _: 2**63)
    assert project.run(bash(FIX), checks=(IS_FIXED,)).verdict == "verified"
    assert len([command for command in commands if command[0] == "git"]) <= 20


def no_commits(project, tmp_path):
    return project.write(BUGGY).path


def detached(project, tmp_path):
    project.commit(BUGGY).git("checkout", "--detach")
    return project.path


def worktree(project, tmp_path):
    project.commit(BUGGY).git("worktree", "add", tmp_path / "linked", "-b", "feature/x")
    return tmp_path / "linked"


def shallow_clone(project, tmp_path):
    project.commit().commit(BUGGY).git("clone", "--depth=1", project.path.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


def shared_clone(project, tmp_path):
    project.commit(BUGGY).git("clone", "--shared", ".", tmp_path / "clone")
    return tmp_path / "clone"


def sparse_checkout(project, tmp_path):
    project.commit({**BUGGY, "far/away": ""}).git("sparse-checkout", "set", "--sparse-index", "near")
    return project.path


def sha256(project, tmp_path):
    return Project(tmp_path / "sha", "--object-format=sha256").commit(BUGGY).path


def conflicted_merge(project, tmp_path):
    project.commit(BUGGY).git("checkout", "-b", "other")
    project.commit({"f": "theirs"}).git("checkout", "main")
    with pytest.raises(AssertionError):
        project.commit({"f": "ours"}).git("merge", "other")
    return project.path


def through_a_link(project, tmp_path):
    (tmp_path / "alias").symlink_to(project.commit(BUGGY).path)
    return tmp_path / "alias"


def nested_repository(project, tmp_path):
    Project(project.commit(BUGGY) / "cloned").write({"file": ""})
    return project.write({"stray/.git": "gitdir: nowhere"}).path


STATES = [no_commits, detached, worktree, shallow_clone, shared_clone, sparse_checkout, sha256, conflicted_merge]


@pytest.mark.parametrize("state", [*STATES, through_a_link, nested_repository])
@pytest.mark.slow
def test_a_repository_in_any_ordinary_state_works(project, tmp_path, state):
    folder = state(project, tmp_path)
    story = project.run(
        bash(f"git log -p >/dev/null && git status --short && {FIX}"), directory=folder, checks=(IS_FIXED,)
    )
    assert story.results[0] == "[exit code 0]"
    assert story.verdict == "verified"
    assert story.files == ["calc.py"]
    apply_run(story.record)
    assert "a + b" in (folder / "calc.py").read_text()


def test_commands_and_checks_start_in_the_folder_that_the_user_named(project):
    project.commit({f"service/{name}": text for name, text in BUGGY.items()})
    story = project.run(bash(FIX), directory=project / "service", checks=("python3 -m pytest test_calc.py",))
    assert story.verdict == "verified"
    assert story.files == ["service/calc.py"]


def test_a_run_cannot_start_in_an_ignored_folder(project):
    project.commit({".gitignore": "scratch\n"}).write({"scratch/idea/a.py": ""})
    with pytest.raises(UsageError, match="git ignores"):
        project.run(directory=project / "scratch/idea")
