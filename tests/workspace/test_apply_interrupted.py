"""Apply and undo end wholly or not at all, wherever they are killed or run out of space.

strace does the killing and the failing, at the real system calls. The everyday tests take every seventh call.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from autodev.core.errors import AutoDevError, ConflictError
from autodev.store.apply import apply_run, undo_run
from autodev.workspace.apply import writer
from autodev.workspace.apply.replacement import Replacement
from support.applying import LINES, Patch, traced, without_rename_flags
from support.machine import files_in, require
from support.script import bash

FILES = {"edited": LINES, "old/name": "renamed\n", "to-folder": "deleted\n"}
WORK = "sed -i 's/^line 2$/agent/' edited; mkdir new; mv old/name new; rm -r old to-folder; mkdir to-folder; "
WORK += "ln -s ../edited to-folder/link"
EVERY_CALL = pytest.param(1, marks=pytest.mark.slow, id="every call")
SOME_CALLS = pytest.param(7, id="some calls")


@pytest.fixture
def patch(tmp_path):
    return Patch(tmp_path, FILES, WORK)


def settle(patch):
    """Do what every apply and undo does first."""
    with writer.locked(patch.repository):
        return writer.settle_interrupted(patch.repository)


class Sweep:
    """Runs `apply` or `undo` again and again from one start, with a fault at another system call each time."""

    def __init__(self, patch, action, folder):
        require(shutil.which("strace"), "strace")
        self.patch = patch
        self.folder = folder
        self.function = getattr(patch, action)
        if action == "undo":
            patch.apply()
        self.before = self.snapshot()
        self.reset = patch.checkpoint()
        self.function()  # so that both trees are compared, and cached, before any call is counted
        self.after = self.snapshot()
        self.reset()
        self.calls = traced(self.function, folder).writing_calls()

    def snapshot(self):
        journal = self.patch.journal.read_bytes() if self.patch.journal.exists() else None
        return {"files": self.patch.state(), "stored": self.patch.stored_names(), "journal": journal}

    def each(self, fault, stride):
        for name, number in self.calls[::stride]:
            self.reset()
            yield traced(self.function, self.folder, inject=f"{name}:{fault}:when={number}")


def assert_whole_after_every_kill(sweep, stride):
    endings = []
    for result in sweep.each("signal=KILL", stride):
        assert result.exit_code == -signal.SIGKILL
        settle(sweep.patch)
        assert sweep.snapshot() in (sweep.before, sweep.after), result.trace[-1]
        endings.append(sweep.snapshot() == sweep.after)
    assert set(endings) == {False, True}


@pytest.mark.parametrize("stride", [SOME_CALLS, EVERY_CALL])
@pytest.mark.parametrize("action", ["apply", "undo"])
def test_after_a_kill_the_next_command_leaves_all_or_nothing(patch, tmp_path, action, stride):
    assert_whole_after_every_kill(Sweep(patch, action, tmp_path), stride)


@pytest.mark.slow
@pytest.mark.parametrize("action", ["apply", "undo"])
def test_a_kill_is_as_safe_where_files_cannot_be_exchanged(patch, tmp_path, monkeypatch, action):
    without_rename_flags(monkeypatch)
    assert_whole_after_every_kill(Sweep(patch, action, tmp_path), stride=1)


@pytest.mark.slow
def test_a_kill_of_a_second_apply_keeps_the_first(patch, tmp_path):
    patch.apply()
    patch.go_on("sed -i s/agent/again/ edited; rm -r new; echo more > more")
    assert_whole_after_every_kill(Sweep(patch, "apply", tmp_path), stride=1)


@pytest.mark.parametrize("stride", [SOME_CALLS, EVERY_CALL])
@pytest.mark.parametrize("action", ["apply", "undo"])
def test_a_full_disk_leaves_all_or_nothing_and_the_error_says_which(patch, tmp_path, action, stride):
    sweep = Sweep(patch, action, tmp_path)
    for result in sweep.each("error=ENOSPC", stride):
        assert any("(INJECTED)" in line for line in result.trace)
        if result.exit_code == 0:  # there was another way to move a backup
            assert sweep.snapshot() == sweep.after
            continue
        assert "is full" in result.error
        if "Nothing was changed" in result.error:
            assert sweep.snapshot() == sweep.before
        else:
            assert "The next `autodev apply` or `autodev apply --undo` finishes it" in result.error
            settle(patch)
            assert sweep.snapshot() == sweep.after


@pytest.mark.slow
@pytest.mark.parametrize("can_exchange", [True, False])
def test_rolling_back_can_itself_be_killed(patch, tmp_path, monkeypatch, can_exchange):
    require(shutil.which("strace"), "strace")
    if not can_exchange:
        without_rename_flags(monkeypatch)
    before = patch.state()
    kill_before_commit(patch.apply)
    patch.settle = lambda: settle(patch)
    sweep = Sweep(patch, "settle", tmp_path)
    for result in sweep.each("signal=KILL", stride=1):
        settle(patch)
        assert patch.state() == before, result.trace[-1]


def test_all_new_content_is_synced_before_the_first_file_is_replaced(patch, tmp_path):
    require(shutil.which("strace"), "strace")
    trace = traced(patch.apply, tmp_path).trace
    first = next(index for index, line in enumerate(trace) if line.startswith("rename") and "/.autodev-" in line)

    def files_of(call, lines):
        return {line.split("<")[1].split(">")[0] for line in lines if line.startswith(call) and "<pipe:" not in line}

    assert len(files_of("write(", trace)) == 6  # the plan, the journal, two files and two .gitignore
    assert files_of("write(", trace) <= files_of("fsync(", trace[:first])


def kill_before_commit(function):
    """Kill a forked process once it has replaced every file."""
    pid = os.fork()
    if not pid:
        try:
            Replacement.check_displaced = lambda _: os.kill(os.getpid(), signal.SIGKILL)
            function()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL


def test_after_a_kill_undo_rolls_back_and_apply_starts_again(patch):
    before = patch.state()
    kill_before_commit(patch.apply)
    assert patch.undo() == {}
    assert patch.state() == before
    kill_before_commit(patch.apply)
    assert "edited" in patch.apply()
    patch.undo()
    assert patch.state() == before


@pytest.mark.parametrize("apply_first", [False, True])
def test_a_killed_second_apply_can_be_undone_or_applied_with_later_work(patch, apply_first):
    before = patch.state()
    patch.apply()
    patch.go_on("sed -i s/agent/second/ edited")
    kill_before_commit(patch.apply)
    patch.go_on("sed -i s/second/third/ edited")
    if apply_first:
        patch.apply()
        assert "third" in (patch / "edited").read_text()
    patch.undo()
    assert patch.state() == before


@pytest.mark.parametrize("is_run_deleted", [False, True])
def test_a_run_from_another_store_rolls_back_the_killed_one(patch, tmp_path, is_run_deleted):
    other = Patch(tmp_path / "other", FILES, "touch other", patch.repository)
    before = patch.state()
    kill_before_commit(patch.apply)
    if is_run_deleted:
        shutil.rmtree(patch.journal.parent)
    other.apply()
    (patch / "other").unlink()
    assert patch.state() == before


def test_an_edit_made_after_the_kill_is_kept_when_rolling_back(patch):
    kill_before_commit(patch.apply)
    with (patch / "edited").open("a") as file:
        file.write("mine\n")
    settle(patch)
    assert (patch / "edited").read_text() == LINES + "mine\n"
    assert not list(patch.repository.rglob("*autodev*"))


def test_an_edit_that_cannot_be_separated_from_the_patch_is_left_and_named(patch):
    kill_before_commit(patch.apply)
    (patch / "edited").write_text(LINES.replace("line 2\n", "agent and I\n"))
    with pytest.raises(ConflictError, match="may hold the apply's change: edited") as raised:
        settle(patch)
    assert "agent and I" in (patch / "edited").read_text()
    (backup,) = patch.journal.parent.glob("replaced/*/edited")
    assert backup.read_text() == LINES
    assert str(backup.parent) in str(raised.value)
    assert settle(patch) is None


def test_rolling_back_works_after_the_temporary_files_were_cleaned_away(patch):
    before = patch.state()
    kill_before_commit(patch.apply)
    for path in list(patch.repository.rglob(".autodev-*")):
        shutil.rmtree(path)
    settle(patch)
    assert patch.state() == before


def test_a_damaged_plan_is_named_and_no_file_is_touched(patch):
    kill_before_commit(patch.apply)
    (patch / ".git/autodev-apply.replacing").write_text("{")
    before = patch.state()
    with pytest.raises(AutoDevError, match=r"autodev-apply\.replacing, is damaged"):
        patch.apply()
    assert patch.state() == before


def test_undo_with_no_run_named_takes_the_interrupted_one_and_says_so(project):
    earlier = project.commit({"a": LINES}).run(bash("touch earlier")).record
    apply_run(earlier)
    before = files_in(project.path)
    record = project.run(bash("echo more >> a")).record
    kill_before_commit(lambda: apply_run(record))
    process = project.cli("apply", "--undo")
    assert process.returncode == 0
    assert f"Rolled back an interrupted apply of run {record.id}." in process.out
    assert files_in(project.path) == before
    assert list(undo_run(earlier)) == ["earlier"]


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def test_git_sees_no_temporary_file_after_a_kill(patch):
    git(patch.repository, "init", "--quiet")
    (patch / ".gitignore").write_text("!*\n")
    kill_before_commit(patch.apply)
    git(patch.repository, "add", "--all")
    assert git(patch.repository, "ls-files").split() == [".gitignore", "edited", "new/name", "to-folder/link"]


def test_prune_keeps_an_interrupted_run_and_nothing_starts_until_it_is_settled(project):
    record = project.commit({"a": LINES}).run(bash("echo more >> a")).record
    kill_before_commit(lambda: apply_run(record))
    assert f"Kept run {record.id}" in project.cli("runs", "--prune", "--older-than", "0").err
    for command in (["run", "objective"], ["review"]):
        assert f"autodev apply --undo {record.id}" in project.cli(*command).err
    assert project.cli("apply").returncode == 0
    assert (project.path / "a").read_text() == LINES + "more\n"
    assert "deleted 1 run" in project.cli("runs", "--prune", "--older-than", "0").out


@pytest.mark.parametrize(("flags", "exit_code"), [(["--undo"], 0), ([], 2)])
def test_an_interrupted_apply_is_rolled_back_when_its_run_is_gone(project, flags, exit_code):
    record = project.commit({"a": LINES}).run(bash("echo more >> a")).record
    before = files_in(project.path)
    kill_before_commit(lambda: apply_run(record))
    shutil.rmtree(record.directory.folder)
    process = project.cli("apply", *flags)
    assert "Rolled back an interrupted apply" in process.out
    assert process.returncode == exit_code
    assert files_in(project.path) == before


def test_a_linked_worktree_has_its_own_plan_and_backups_that_outlast_it(project, tmp_path):
    project.commit({"a": LINES})
    git(project.path, "worktree", "add", "--quiet", tmp_path / "linked")
    require(Path("/dev/shm").is_dir() and os.stat("/dev/shm").st_dev != tmp_path.stat().st_dev, "a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as store:
        patch = Patch(Path(store), {"a": LINES}, "echo more >> a", tmp_path / "unused")
        patch.repository = tmp_path / "linked"
        kill_before_commit(patch.apply)
        writer.refuse_if_half_patched(project.path)
        with pytest.raises(AutoDevError, match="was interrupted"):
            writer.refuse_if_half_patched(patch.repository)
        patch.apply()
    git(project.path, "worktree", "remove", "--force", patch.repository)
    (backup,) = project.path.glob(".git/autodev-replaced/*/a")
    assert backup.read_text() == LINES


def test_a_name_with_a_line_break_stays_on_one_line_and_undo_has_its_own_advice(project):
    project.commit({"a": LINES}).run(bash("echo 1 > $'b\\nc'"))
    assert "b\\nc" in project.cli("apply").out
    (project.path / "b\nc").write_text("mine\n")
    error = project.cli("apply", "--undo").err
    assert "b\\nc" in error
    assert "take out by hand" in error


ON_A_SMALL_DISK = """
import os, sys
from contextlib import suppress
from pathlib import Path
from autodev.core.errors import AutoDevError, to_user_error
from autodev.workspace.apply.replacement import Replacement
from support.applying import Patch

folder, small, case = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
files = {"notes": "note\\n" * 5000, "edited": "1\\n"}
if case == "store":
    patch = Patch(small, files, "mv notes renamed; echo 2 > edited", repository=folder / "repository")
else:
    patch = Patch(folder, files, "mv notes renamed; echo 2 > edited", repository=small / "repository")
before = patch.state()

def fill():
    with suppress(OSError), open(small / "filler", "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))

def fill_and_fail(_):
    fill()
    raise OSError(28, os.strerror(28), str(patch / "edited"))

if case == "midway":
    Replacement.check_displaced = fill_and_fail
else:
    fill()
with open(patch / "notes"):  # deleting a file that is open frees no space
    try:
        patch.apply()
    except AutoDevError as error:
        print(error.reason.name, to_user_error(error))
assert patch.state() == before
assert os.listdir(patch.journal.parent) == []
"""


@pytest.mark.parametrize(
    ("case", "disk"), [("repository", "the repository"), ("midway", "the repository"), ("store", "AutoDev's runs")]
)
def test_a_disk_that_is_really_full_is_named_and_nothing_changes(tmp_path, case, disk):
    require(shutil.which("bwrap"), "bubblewrap")
    small = tmp_path / "small"
    small.mkdir()
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", str(2**20), "--tmpfs", small]
    command = [*mount, sys.executable, "-c", ON_A_SMALL_DISK, tmp_path, small, case]
    process = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith(f"SYSTEM_ERROR The disk that holds {disk}")
    assert "Nothing was changed" in process.stdout
