"""`autodev batch` on this machine."""

import json
import os
import re
import signal
import subprocess
import threading

import pytest

from support.machine import eventually, files_in
from support.problems import write_rows
from support.project import BUGGY, FIX, Project, command, model
from support.script import Error, bash, say
from support.server import ModelServer, Respondent

CHECK = "grep -q 'a + b' calc.py"


def fixing(task, step):
    """Fixes the bug if the objective says "fix". A task that says "refused" gets an error from the API."""
    if "refused" in task:
        return Error("invalid")
    return say("Done.") if step else bash(FIX if "fix" in task else "echo >> calc.py")


def batch(project, server, objectives, *flags):
    """Writes a file of tasks, and returns the arguments that run it."""
    rows = [{"id": text, "objective": text, "repo": project.path.name, "checks": CHECK} for text in objectives]
    file = write_rows(project.path.parent / "batch.jsonl", rows)
    return ["batch", file, *model(server), "--out", project.path.parent / "out", "--json", *flags]


def report_of(done):
    return json.loads(done.stdout)


def statuses_of(done):
    return [row["status"] for row in report_of(done)["results"]]


@pytest.mark.slow
def test_a_batch_ends_with_one_table_and_patches_that_apply(project, tmp_path):
    other = Project(tmp_path / "other").commit(BUGGY | {"autodev.yaml": f"checks: [{CHECK}]"})
    before = files_in(project.commit(BUGGY).path)
    file = tmp_path / "batch.yaml"
    file.write_bytes(
        f"\ufeff- objective: fix it\r\n  repo: other\r\n\r\n- id: 2\r\n  objective: |\r\n    idle\r\n    more\r\n"
        f"  repo: {project.path}\r\n  checks: {CHECK}\r\n".encode()
    )
    with Respondent(fixing) as server:
        done = project.cli("batch", file, *model(server))
    _, first, second = (line.split() for line in done.out.strip().splitlines()[:3])
    assert done.returncode == 1
    assert first[1:3] == ["verified", "finished"]
    assert second[:3] == ["2", "failed", "finished"]
    assert "1 of 2 tasks exited 0" in done.out
    assert "50% pass" in done.err
    assert other.cli("apply", first[3]).returncode == 0
    assert "a + b" in (other / "calc.py").read_text()
    assert files_in(project.path) == before


@pytest.mark.slow
def test_one_tasks_error_ends_nothing_and_a_rerun_does_only_what_is_left(project):
    project.commit(BUGGY)
    with Respondent(fixing) as server:
        done = project.cli(*batch(project, server, ["refused", "fix"]))
    assert done.returncode == 5
    assert statuses_of(done) == ["error", "passed"]
    with (project.path.parent / "out/results.jsonl").open("a") as results:
        results.write('{"task": "cut off by a cra')
    with ModelServer([bash(FIX)]) as server:
        done = project.cli(*batch(project, server, ["refused", "fix"]))
    report = report_of(done)
    assert done.returncode == 0
    assert statuses_of(done) == ["passed"] * 2
    assert report["total"] == 2
    assert len(server.requests) == 2


@pytest.mark.slow
def test_one_budget_covers_all_tasks_and_reruns(project):
    project.commit(BUGGY)
    priced = ("--price", "10000,0", "--workers", 1)  # a dollar a reply
    with Respondent(fixing) as server:
        arguments = batch(project, server, ["fix a", "fix b", "fix c"], *priced, "--max-cost")
        done = project.cli(*arguments, 3)
        assert done.returncode == 4
        assert statuses_of(done) == ["passed", "stopped", "not_run"]
        assert report_of(done)["cost_usd"] == 3
        assert re.search(r"\[1/3, 100% pass, \$2\.00, (\d+m )?\d+s left\] fix a passed", done.err)
        assert project.cli(*arguments, 3).returncode == 4
        assert len(server.requests) == 3
        done = project.cli(*arguments, 7)
    assert done.returncode == 0
    assert statuses_of(done) == ["passed"] * 3
    assert report_of(done)["cost_usd"] == 7


@pytest.mark.slow
def test_a_budget_of_tokens_stops_the_batch(project):
    with Respondent(fixing) as server:
        done = project.cli(*batch(project.commit(BUGGY), server, ["fix a", "fix b"], "--workers", 1, "--max-tokens", 1))
    assert report_of(done)["stop_reason"] == "token_limit"
    assert statuses_of(done) == ["stopped", "not_run"]


def test_a_budget_needs_a_price(project):
    with ModelServer() as server:
        done = project.cli(*batch(project.commit(BUGGY), server, ["fix"], "--max-cost", 1))
    assert done.returncode == 2
    assert server.requests == []
    assert "--price" in done.err


@pytest.mark.slow
def test_an_error_that_fails_every_task_stops_the_batch(project):
    with ModelServer(fault=lambda: Error("bad_key")) as server:
        done = project.cli(*batch(project.commit(BUGGY), server, map(str, range(13)), "--workers", 2))
    assert done.returncode == 5
    assert "in a row" in report_of(done)["error"]
    assert 10 <= len(server.requests) <= 11


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_batch_that_is_stopped_goes_on_and_leaves_nothing(project, tmp_path, number):
    waiting = threading.Event()
    release = threading.Event()

    def respond(task, step):
        if "second" in task and step and not release.is_set():
            waiting.set()
            release.wait(60)
        return fixing(task, step)

    with Respondent(respond) as server:
        arguments = batch(project.commit(BUGGY), server, ["fix first", "fix second"], "--workers", 1)
        with subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            assert waiting.wait(60)
            assert "Another process" in project.cli(*arguments).err
            os.kill(process.pid, number)
        release.set()
        done = project.cli(*arguments)
    report = report_of(done)
    assert process.returncode == (130 if number == signal.SIGINT else -9)
    assert statuses_of(done) == ["passed"] * 2
    assert len(server.requests) == 6
    assert report["usage"]["input_tokens"] == 500
    assert eventually(lambda: not any((tmp_path / "store/scratch").iterdir()))


def test_a_url_is_cloned_at_its_ref(project, tmp_path):
    project.commit({"other": ""}).git("switch", "-qc", "topic")
    project.commit(BUGGY).git("switch", "-q", "main")
    file = write_rows(tmp_path / "batch.jsonl", [{"objective": "fix", "repo": project.path.as_uri(), "ref": "topic"}])
    with Respondent(fixing) as server:
        assert project.cli("batch", file, *model(server), "--check", CHECK).returncode == 0


def test_results_inside_a_repository_stay_out_of_its_tasks_and_of_git(project):
    with Respondent(fixing) as server:
        done = project.cli(*batch(project.commit(BUGGY), server, ["fix"], "--out", "results"))
    assert done.returncode == 0
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("objectve: x", 'unknown key "objectve". Did you mean "objective"?'),
        ("repo: my project", '"objective" is missing'),
        ("{objective: ' ', repo: my project}", "objective: String should have at least 1 character"),
        ("just words", "a task must be a set of keys"),
        ("{objective: x, repo: absent}", "is not a folder"),
        ("{objective: x, repo: 'file:///absent'}", "`git clone` works"),
        ("{objective: x, repo: my project, ref: main}", '"ref" goes with a URL'),
        ('{objective: x, repo: my project, checks: ["a \'"]}', "not valid bash"),
        ("{objective: fine, repo: my project}", "in the file twice"),
    ],
)
def test_a_malformed_task_is_named_by_its_line_before_any_call(project, tmp_path, task, message):
    file = tmp_path / "batch.yaml"
    file.write_text(f"- objective: fine\n  repo: my project\n- {task}\n")
    with ModelServer() as server:
        done = project.cli("batch", file, *model(server))
    assert done.returncode == 2
    assert server.requests == []
    assert "batch.yaml:3: " in done.err
    assert message in done.err


def test_a_folder_with_someone_elses_report_is_left_alone(project, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.json").write_text("mine")
    with ModelServer() as server:
        done = project.cli(*batch(project.commit(BUGGY), server, ["fix"]))
    assert done.returncode == 2
    assert (tmp_path / "out/report.json").read_text() == "mine"


def test_results_never_go_among_the_users_own_files(project):
    project.commit({".gitignore": "mine\n", "tasks.yaml": "- objective: Work\n"})
    with ModelServer() as server:
        done = project.cli("batch", "tasks.yaml", "--out", ".", *model(server))
    assert done.returncode == 2
    assert "Give --out a new folder" in done.err
    assert project.git("status", "--short") == ""
