"""What is synced and when, and how a run opens from what a power cut can leave.

No test cuts the power. They watch the calls of `fsync`, and damage files in the ways that a power cut does.
"""

import asyncio
import json
import os
import threading
from pathlib import Path

import pytest

from autodev.batch.dispatch import BatchOptions
from autodev.batch.tasks import run_batch
from autodev.core import events
from autodev.core.errors import UsageError
from autodev.runs.attempts import run_attempts
from autodev.runs.request import Observer, RunRequest
from autodev.runs.rewind import rewind
from autodev.runs.start import run
from autodev.store.log_file import read_log
from autodev.ui.cli.stored import open_record
from autodev.ui.render.batch_progress import BatchProgress
from autodev.ui.web.tail import LogTail
from support.project import CHAT
from support.script import bash, say
from support.scripted_model import ScriptedModel


class Disk(Observer):
    """Stands in for `fsync`, and remembers what each file and folder held when it was last synced."""

    def __init__(self, store):
        self.calls = 0
        self.threads = set()
        self.unsynced_when_reported = {}
        self._store = store
        self._synced = {}

    def fsync(self, descriptor):
        path = Path(os.readlink(f"/proc/self/fd/{descriptor}"))
        self.calls += 1
        if path.is_relative_to(self._store / "runs") or path.name == "results.jsonl":
            self.threads.add(threading.current_thread())
        self._synced[path] = _content(path)

    def unsynced(self, top):
        """List the paths at and under `top` that a power cut could still change."""
        paths = (top.parent, top, *top.rglob("*"))
        return [path for path in paths if self._synced.get(path) != _content(path)]

    def event(self, event):
        if isinstance(event, events.Feedback | events.RunFinished):
            self.unsynced_when_reported[event.type] = self.unsynced(self._store / "runs")


def _content(path):
    return sorted(os.listdir(path)) if path.is_dir() else path.read_bytes()


@pytest.fixture
def disk(tmp_path, monkeypatch):
    disk = Disk(tmp_path / "store")
    monkeypatch.setattr(os, "fsync", disk.fsync)
    return disk


def request_for(model, **settings):
    return RunRequest("Work.", overrides={"model": CHAT, "base_url": model.url_for(CHAT), **settings})


def test_a_verdict_and_an_ending_are_synced_before_they_are_reported_and_no_step_is(project, disk):
    calls_before_steps = []

    def step():
        calls_before_steps.append(disk.calls)
        return bash("echo more >> a")

    with ScriptedModel([step, step, step, say("Done."), bash("touch b")]) as model:
        record = asyncio.run(run(project.path, request_for(model, checks=("test -e b",)), disk))
    assert calls_before_steps == [0, 0, 0]
    assert disk.unsynced_when_reported == {"feedback": [], "run_finished": []}
    assert threading.main_thread() not in disk.threads
    assert disk.unsynced(rewind(record, 2).directory.folder) == []


def test_attempts_and_the_choice_of_the_best_are_synced(project, disk, tmp_path):
    with ScriptedModel([]) as model:
        asyncio.run(run_attempts(project.path, request_for(model), 2, [], Observer()))
    assert disk.unsynced(tmp_path / "store/runs") == []


def test_a_batchs_result_is_synced_off_the_event_loop_before_it_is_reported(project, disk, tmp_path):
    class Progress(BatchProgress):
        """Notes what is not synced when a result is reported."""

        def finished(self, result):
            unsynced.append([path.name for path in disk.unsynced(out)])

    unsynced = []
    out = tmp_path / "results/out"
    tasks = tmp_path / "tasks.jsonl"
    tasks.write_text(json.dumps({"objective": "Work.", "repository": str(project.commit().path)}))
    options = BatchOptions(out=out)
    with ScriptedModel([bash("touch a")]) as model:
        asyncio.run(run_batch(tasks, request_for(model), options, Progress(options)))
    assert unsynced == [[]]
    assert threading.main_thread() not in disk.threads


def test_the_work_of_a_killed_run_is_synced_when_it_is_recovered_and_what_it_leaves_out_is_named(
    project, disk, monkeypatch
):
    with monkeypatch.context() as crash:
        crash.setattr("autodev.runs.recorder.WorkRecorder.save_work", None)
        crash.setattr("autodev.store.scratch.finalize_scratch", lambda _: None)
        directory = project.run(bash("touch a")).record.directory
    (directory.scratch / "agent" / project.path.name / "b").touch()
    (directory.scratch / "agent" / project.path.name / "program").write_bytes(b"\x7fELF")
    record = open_record(None, project.path)
    assert [change.path for change in record.changes()] == ["a", "b"]
    assert record.events[-2].text.endswith(": program.")
    assert disk.unsynced(directory.folder) == []


@pytest.fixture
def story(project):
    return project.run(bash("echo one > a"), bash("echo two > b"), say("Done."))


def lines_before_the_ending(story):
    return story.record.directory.log.read_bytes().splitlines(keepends=True)[:-1]


def test_a_log_with_zeros_in_its_tail_opens_and_resumes_from_before_them(story, project):
    lines = lines_before_the_ending(story)
    hole = next(number for number, line in enumerate(lines) if b"echo two" in line)
    lines[hole] = lines[hole][:20] + bytes(len(lines[hole]) - 20)
    log = story.record.directory.log
    log.write_bytes(b"".join(lines))
    assert LogTail(story.record.directory).record().steps == 1
    assert len(read_log(log)) == hole

    resumed = story.resume(bash("touch c"))
    assert resumed.stop_reason == "finished"
    assert "c" in resumed.files
    assert read_log(log) == resumed.record.events


def test_zeros_before_an_ending_are_not_taken_for_a_power_cut(story):
    log = story.record.directory.log
    log.write_bytes(log.read_bytes().replace(b"briefed", bytes(7)))
    with pytest.raises(UsageError, match=r"events.jsonl:3 is not a valid event"):
        open_record(story.record.id, Path())


@pytest.mark.parametrize("damage", ["missing after an ending", "empty", "zeros at its end"])
def test_a_run_whose_last_snapshot_is_lost_has_no_verdict_and_resumes_from_the_one_before(story, project, damage):
    directory = story.record.directory
    for pack in directory.trees.glob("objects/pack/*"):
        pack.unlink()
    blob = story.record.changes()[-1].new.id
    file = directory.trees / "objects" / blob[:2] / blob[2:]
    content = file.read_bytes()
    file.unlink()
    if damage != "missing after an ending":
        file.write_bytes(b"" if damage == "empty" else content[:-6] + bytes(6))
        directory.log.write_bytes(b"".join(lines_before_the_ending(story)))

    record = open_record(None, project.path)
    assert [change.path for change in record.changes()] == ["a"]
    assert record.ending.stop_reason == "killed"
    assert "after step 1 never reached the disk" in record.events[-1].text
    with pytest.raises(UsageError, match="steps 0 to 1"):
        rewind(record, 2)

    resumed = story.resume(bash("echo two > b"))
    assert "Your last changes were lost" in resumed.server.text()
    assert resumed.json["patch"] == story.json["patch"]


def test_a_repository_that_has_moved_is_not_taken_for_lost_snapshots(project):
    directory = project.commit({"src/a": "one", "src/b": "two"}).run(bash("echo more >> src/a")).record.directory
    for pack in directory.trees.glob("objects/pack/*"):
        pack.unlink()
    log = directory.log.read_bytes()
    project.path.rename(project.path.with_name("moved"))
    open_record(directory.id, Path())
    assert directory.log.read_bytes() == log


def test_a_run_resumes_without_a_damaged_archive_of_the_agents_commits(story):
    story.record.trees.git_state.write_bytes(bytes(100))
    resumed = story.resume(message="Go on.")
    assert resumed.files == ["a", "b"]
    assert any("commits and stashes are lost" in notice.text for notice in resumed.events(events.Notice))
