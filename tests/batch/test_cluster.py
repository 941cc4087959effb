"""A real Dask scheduler and two worker processes, on loopback."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from support.machine import eventually
from support.problems import BODY, evaluate, problem, write, write_rows
from support.project import BUGGY, FIX, command, model
from support.script import bash, say
from support.server import Respondent

pytestmark = pytest.mark.slow
CHECK = "grep -q 'a + b' calc.py"


@pytest.fixture
def cluster(tmp_path, project):
    """Each worker has a key and a store of its own, and cannot see the project."""

    def start(*arguments, before=(), **variables):
        dask = [*before, sys.executable, "-m", "dask", *arguments, "--host=127.0.0.1", "--no-dashboard"]
        options = {"env": os.environ | variables, "cwd": tmp_path, "stderr": subprocess.DEVNULL}
        process = stack.enter_context(subprocess.Popen([*dask, "--dashboard-address=127.0.0.1:0"], **options))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        file = tmp_path / "scheduler.json"
        scheduler = start("scheduler", "--port=0", f"--scheduler-file={file}")
        assert eventually(lambda: file.exists() and file.read_text().endswith("}"), 60)
        address = json.loads(file.read_text())["address"]
        bwrap = shutil.which("bwrap")
        without_project = (bwrap, "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", str(project.path))
        workers = {
            key: start(
                *("worker", address, "--nthreads=2", "--no-nanny", f"--local-directory={tmp_path / key}"),
                before=without_project,
                AUTODEV_API_KEY=key,
                AUTODEV_HOME=str(tmp_path / key / "store"),
            )
            for key in ("first-workers-key-1", "second-workers-key-2")
        }
        yield SimpleNamespace(flags=("--cluster", address), workers=workers, scheduler=scheduler)


def batch(project, server, count):
    rows = [{"id": f"t{number}", "objective": f"t{number}", "repo": project.path.name} for number in range(count)]
    file = write_rows(project.path.parent / "batch.jsonl", rows)
    return ["batch", file, *model(server), "--check", CHECK, "--out", project.path.parent / "out", "--json"]


def test_a_batch_loses_nothing_when_a_worker_is_killed(project, cluster, monkeypatch):
    monkeypatch.setenv("AUTODEV_API_KEY", "the-clients-key-3")
    project.commit({"calc.py": "committed"}).write(BUGGY | {".env": "SECRET=decoy"})
    once = threading.Lock()

    class Killing(Respondent):
        """Kills the first worker once, in the middle of a task."""

        def answer(self, request, headers):
            if len(request["messages"]) > 2 and "first" in headers["Authorization"] and once.acquire(blocking=False):
                cluster.workers["first-workers-key-1"].kill()
            return super().answer(request, headers)

    def respond(_, step):
        assert eventually(lambda: len({headers["Authorization"] for headers in list(server.headers)}) == 2, 60)
        return say("Done.") if step else bash(f"cat .env; {FIX}")

    with Killing(respond) as server:
        done = project.cli(*batch(project, server, 8), *cluster.flags)
    report = json.loads(done.out)
    out = project.path.parent / "out"
    assert done.returncode == 0, done.err
    assert report["total"] == 8
    assert report["passed"] == 8
    assert once.locked()
    stored = [json.loads(line)["task"] for line in (out / "results.jsonl").read_text().splitlines()]
    assert sorted(stored) == [f"t{number}" for number in range(8)]
    assert report["usage"]["input_tokens"] > 8 * 200, "the lost work was paid for too"
    assert "clients" not in str(list(map(dict, server.headers)))
    assert "decoy" not in str(server.requests)
    assert not any(b"workers-key" in path.read_bytes() for path in out.glob("*.json*"))
    project.git("apply", out / report["results"][0]["files"]["patch"])


def test_an_evaluation_on_a_cluster_keeps_one_budget_and_survives_its_scheduler(project, cluster):
    def respond(_, step):
        return say("stop") if step else write("solution.py", f"def f(number):\n{BODY}")

    def kill_scheduler_and_respond(task, step):
        cluster.scheduler.kill()
        return respond(task, step)

    rows = [problem("f", task_id=str(number)) for number in range(8)]
    flags = (*cluster.flags, "--no-zero-shot", "--price", "10000,0", "--workers", 2)
    with Respondent(respond) as server:
        done = evaluate(project, "humaneval", rows, *flags, "--max-cost", 5, server=server)
        assert done.returncode == 4, done.err
        assert done.report["cost_usd"] == len(server.requests)
        assert 5 <= len(server.requests) <= 6
        server.respond = kill_scheduler_and_respond
        lost = evaluate(project, "humaneval", rows, *flags, server=server)
    assert lost.returncode == 5
    assert lost.report["passed"] == done.report["passed"]
    assert lost.report["total"] == 8
    assert "scheduler has gone" in lost.err
    absent = subprocess.run(
        command("eval", "humaneval", "--gold", "--data", project.path.parent / "data.jsonl", *cluster.flags),
        capture_output=True,
    )
    assert absent.returncode == 2
    assert b"dask scheduler" in absent.stderr
    assert b"Traceback" not in absent.stderr
