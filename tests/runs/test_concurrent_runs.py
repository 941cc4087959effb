"""Many runs on one repository and one store, while its owner works in it."""

import json
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from autodev.store.apply import apply_run
from autodev.store.log_file import read_log
from autodev.store.record import RunRecord
from autodev.store.store import Store
from autodev.workspace.git.objects import SnapshotStore
from support.forks import Fork
from support.machine import eventually, processes_named
from support.project import model
from support.script import bash, say
from support.server import Respondent

LARGE_TREE = 1000  # files
RUNS = 32
ON_THE_SMALL_TREE = 20
IN_A_COMMAND = {0: signal.SIGKILL, 1: signal.SIGINT, 29: signal.SIGKILL, 30: signal.SIGINT}
WHILE_COPYING = 31


def keep_working(project, done):
    """Returns the number of commits. A lock that a run took would fail one of these commands."""
    version = 0
    while not done.wait(0.1):
        version += 1
        project.write({"lib/saving": f"version {version}\n", f"lib/draft-{version}/a": "a"})
        (project / "lib/saving").replace(project / "lib/version")
        project.git("rm", "-rq", "--ignore-unmatch", f"lib/draft-{version - 1}")
        project.git("add", "lib")
        project.git("commit", "-qm", "Mine")
        if version % 20 == 0:
            project.git("repack", "-adq")
    return version


def processes_within(folder):
    found = processes_named(str(folder))
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "cwd").startswith(str(folder)):
                found.append(process.name)
    return found


@pytest.mark.slow
def test_32_runs_at_once_mix_up_nothing_and_leave_nothing(project, tmp_path, monkeypatch):
    def respond(task, replies):
        number = int(re.search(r"Task (\d+)", task)[1])
        if replies == 0:
            asked.add(number)
            if number == WHILE_COPYING:
                runs[number].process.kill()
            return bash(f"sleep 600 & cat lib/version > run-{number}; git status --short >> run-{number}")
        if replies == 1:
            all_live.wait(120)
            last_words = f"cat lib/version >> run-{number}"
            if number in IN_A_COMMAND:
                last_words += f"; touch {number}.pyc; sleep 600"
            return bash(last_words)
        return say("Done.")

    def start(numbers):
        for number in numbers:
            arguments = ["run", f"Task {number}", *model(server), "--check", f"test -f run-{number}"]
            runs[number] = Fork(arguments, project.path, tmp_path / f"streams-{number}")
            stack.callback(runs[number].process.kill)
        assert eventually(lambda: asked >= {*numbers}, 120), [runs[n].wait() for n in {*numbers} - asked]

    project.commit({"lib/version": "version 0\n"})
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    runs = {}
    asked = set()
    all_live = threading.Event()
    done = threading.Event()
    with Respondent(respond, keeps_requests=False) as server, ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(all_live.set)
        stack.callback(done.set)
        user = pool.submit(keep_working, project, done)
        start(range(ON_THE_SMALL_TREE))
        project.write({f"bulk/{n // 100}/{n}": str(n) for n in range(LARGE_TREE)})
        (project / "bulk").rename(project / "lib/bulk")
        assert eventually(lambda: project.git("ls-files").count("\n") > LARGE_TREE, 60)
        start(range(ON_THE_SMALL_TREE, RUNS))
        all_live.set()
        for number, sent in IN_A_COMMAND.items():
            assert eventually(lambda number=number: any(tmp_path.glob(f"store/scratch/*/agent/*/{number}.pyc")), 120)
            os.kill(runs[number].process.pid, sent)
        endings = {number: run.wait() for number, run in runs.items()}

    signalled = {number: 130 if sent == signal.SIGINT else -sent for number, sent in IN_A_COMMAND.items()}
    for number, (code, _, said) in endings.items():
        assert code == {**signalled, WHILE_COPYING: -signal.SIGKILL}.get(number, 0), said
    rows = {int(row["objective"].split()[1]): row for row in json.loads(project.cli("runs", "--json").out)}
    assert sorted(rows) == list(range(RUNS))
    assert project.git("rev-list", "--count", "HEAD") == f"{user.result() + 1}\n"

    versions = set()
    for number, row in rows.items():
        if row["stop_reason"] == "killed":
            project.cli("diff", row["run_id"])  # which saves its last work, and removes its copy
        record = RunRecord(stored := Store.from_environment().find(row["run_id"]), read_log(stored.log))
        assert list(apply_run(record)) == [f"run-{number}"] * (number != WHILE_COPYING)
        if number != WHILE_COPYING:
            # From first to last it saw the files that it started with, and no change but its own.
            versions.add(version := SnapshotStore(stored.trees).git.line("show", f"{record.base}:lib/version"))
            assert (project / f"run-{number}").read_text() == f"{version}\n?? run-{number}\n{version}\n"
    assert len(versions) > 1
    assert project.git("status", "--short").count("\n") == RUNS - 1
    project.git("fsck", "--strict")

    assert eventually(lambda: not processes_within(tmp_path)), processes_within(tmp_path)
    assert str(tmp_path) not in Path("/proc/self/mountinfo").read_text()
    assert [*temporary.iterdir(), *tmp_path.glob("store/scratch/*")] == []
    leftovers = (path for pattern in ("*.lock", "*.part", "tmp*") for path in tmp_path.rglob(pattern))
    assert [path for path in leftovers if path != temporary] == []
