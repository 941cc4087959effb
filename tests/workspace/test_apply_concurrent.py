"""No save is lost while a patch is applied, and two applies do not lose each other's work."""

import os
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import pytest

from autodev.core.errors import ConflictError
from autodev.workspace.apply import files, replacement, writer
from autodev.workspace.apply.replacement import Replacement
from support.applying import LINES, Patch, without_rename_flags

WORK = "sed -i 's/^line 2$/agent/' a b; rm gone; echo new > new"
PATCHED = LINES.replace("line 2\n", "agent\n")


@pytest.fixture
def patch(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "RETRY_SECONDS", (0, 0, 0, 0))
    return Patch(tmp_path, {"a": LINES, "b": LINES, "gone": LINES}, WORK)


@pytest.fixture(params=["with exchange", "without exchange"])
def either_file_system(request, monkeypatch):
    if request.param == "without exchange":
        without_rename_flags(monkeypatch)


def append(path, text, seconds=0):
    with path.open("a") as file:
        time.sleep(seconds)
        file.write(text)


def save_in_place(path, text):
    with path.open("r+") as file:
        content = file.read() + text
        file.seek(0)
        file.truncate()
        for part in (content[:50], content[50:]):
            time.sleep(0)  # lets another thread see half of it
            file.write(part)
            file.flush()


def save_by_rename(path, text):
    temporary = path.with_name("editor.tmp")
    temporary.write_text(path.read_text() + text)
    temporary.replace(path)


SAVES = [append, save_in_place, save_by_rename]


def once_before(monkeypatch, method, path, action):
    """Do `action` just before the first call of a method of `Replacement` for `path`."""
    real = getattr(Replacement, method)
    actions = [action]

    def wrapper(self, *arguments):
        if self.path == path and actions:
            actions.pop()()
        return real(self, *arguments)

    monkeypatch.setattr(Replacement, method, wrapper)


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("moment", ["stage", "perform"])
def test_a_save_after_the_file_was_read_is_merged(patch, monkeypatch, either_file_system, moment, save):
    once_before(monkeypatch, moment, "b", lambda: save(patch / "b", "mine\n"))
    patch.apply()
    assert (patch / "b").read_text() == PATCHED + "mine\n"
    patch.undo()
    assert (patch / "b").read_text() == LINES + "mine\n"
    assert not list(patch.repository.rglob("*autodev*"))


def test_a_save_of_a_replaced_file_survives_starting_again(patch, monkeypatch):
    once_before(monkeypatch, "perform", "b", lambda: [append(patch / name, "mine\n") for name in "ab"])
    patch.apply()
    patch.undo()
    assert (patch / "a").read_text() == LINES + "mine\n"
    assert (patch / "b").read_text() == LINES + "mine\n"


@pytest.mark.parametrize(("path", "message"), [("gone", "gone was changed"), ("new", "new already exists")])
def test_a_last_moment_save_of_a_deleted_or_new_file_conflicts(patch, monkeypatch, either_file_system, path, message):
    once_before(monkeypatch, "perform", path, lambda: (patch / path).write_text("mine\n"))
    with pytest.raises(ConflictError, match=message):
        patch.apply()
    assert (patch / path).read_text() == "mine\n"
    assert (patch / "a").read_text() == LINES


def test_a_file_that_is_opened_for_writing_at_the_last_moment_stays_in_place(patch, monkeypatch):
    opened = []
    with ExitStack() as stack:
        once_before(monkeypatch, "perform", "b", lambda: opened.append(stack.enter_context((patch / "b").open("a"))))
        with pytest.raises(ConflictError, match="keeps changing b, or has it open for writing"):
            patch.apply()
        opened[0].write("mine\n")
    assert (patch / "b").read_text() == LINES + "mine\n"
    assert (patch / "a").read_text() == LINES


def test_a_save_that_cannot_be_put_back_is_kept_and_named(patch, monkeypatch):
    once_before(monkeypatch, "perform", "b", lambda: append(patch / "b", "first\n"))
    once_before(monkeypatch, "check_displaced", "b", lambda: append(patch / "b", "second\n"))
    with pytest.raises(ConflictError, match="Another version of b is in") as raised:
        patch.apply()
    assert (patch / "b").read_text() == LINES + "second\n"
    assert named_saves(str(raised.value)) == LINES + "first\n"


def test_without_leases_a_late_write_reaches_the_backup(patch, monkeypatch):
    for module in (files, replacement):
        monkeypatch.setattr(module, "is_open_for_writing", lambda _: None)
    with (patch / "b").open("a") as file:
        patch.apply()
        file.write("mine\n")
    (backup,) = patch.journal.parent.glob("replaced/*/b")
    assert backup.read_text() == LINES + "mine\n"


def test_two_runs_that_are_applied_at_once_both_get_in(patch, tmp_path, monkeypatch):
    other = Patch(tmp_path / "other", {"a": LINES}, "echo other >> a", patch.repository)
    is_waiting = threading.Event()
    real_try_lock = writer._try_lock

    def try_lock(descriptor):
        is_locked = real_try_lock(descriptor)
        if not is_locked:
            is_waiting.set()
        return is_locked

    monkeypatch.setattr(writer, "_try_lock", try_lock)
    futures = []
    with ThreadPoolExecutor() as pool:

        def start_other():
            futures.append(pool.submit(other.apply))
            assert is_waiting.wait(20)

        once_before(monkeypatch, "perform", "a", start_other)
        patch.apply()
    assert list(futures[0].result()) == ["a"]
    assert (patch / "a").read_text() == PATCHED + "other\n"


def test_an_apply_that_waits_too_long_is_refused(patch, monkeypatch):
    monkeypatch.setattr(writer, "LOCK_WAIT_SECONDS", 0)
    with writer.locked(patch.repository), pytest.raises(ConflictError, match="Another apply or undo is at work"):
        patch.apply()


def named_saves(message):
    """The text of the files in which an error says that other versions are."""
    return "".join(Path(path).read_text() for path in re.findall(r"Another version of \S+ is in (\S+)\.", message))


def save_at_random(repository, generator, seconds, saved):
    """Save four times, each at some moment within about `seconds`, and list the lines that were saved."""
    for number in range(4):
        time.sleep(generator.uniform(0, seconds / 2))
        name = generator.choice(["a", "a", "b", "b", "c"] if number else ["a", "gone", "new"])
        save = append if name in ("gone", "new") else generator.choice(SAVES)
        if generator.random() < 0.25:
            save = partial(append, seconds=generator.uniform(0, seconds))
        with suppress(FileNotFoundError):  # without exchange there is briefly no file, and the editor says so
            save(repository / name, f"save {number}\n")
            saved.append(f"save {number}\n")


@pytest.mark.parametrize("count", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_every_random_save_is_in_the_tree_or_where_the_error_says(patch, monkeypatch, either_file_system, count):
    real_perform = Replacement.perform

    def perform_after_a_pause(self):
        time.sleep(0.001)  # few saves would otherwise fall between the last check and the replacement
        real_perform(self)

    monkeypatch.setattr(Replacement, "perform", perform_after_a_pause)
    (patch / "c").write_text("not in the patch\n")
    reset = patch.checkpoint()
    started = time.monotonic()
    patch.apply()
    seconds = time.monotonic() - started
    successes = 0
    for seed in range(count):
        reset()
        saved = []
        message = ""
        with ThreadPoolExecutor() as pool:
            saver = pool.submit(save_at_random, patch.repository, random.Random(seed), seconds, saved)
            try:
                patch.apply()
                successes += 1
            except ConflictError as error:
                message = str(error)
        saver.result()
        names = set(os.listdir(patch.repository)) & {"a", "b", "c", "gone", "new"}
        found = "".join((patch / name).read_text() for name in names) + named_saves(message)
        assert [line for line in saved if line not in found] == [], f"seed {seed}: {message}"
        assert not list(patch.repository.rglob(".autodev-*"))
    assert successes
