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
        scheduler = start("scheduler", "--port=0", f"--scheduler-file={(file := tmp_path / 'scheduler.json')}")
        assert eventually(lambda: file.exists() and file.read_text().endswith("}"), 60)
        address = json.loads(file.read_text())["address"]
        blind = (shutil.which("bwrap"), "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", str(project.path))
        workers = {
            key: start(
                *("worker", address, "--nthreads=2", "--no-nanny", f"--local-directory={tmp_path / key}"),
                before=blind,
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
        def answer(self, request, headers):
            if len(request["messages"]) > 2 and "first" in headers["Authorization"] and once.acquire(blocking=False):
                cluster.workers["first-workers-key-1"].kill()
            return super().answer(request, headers)

    def respond(_, step):
        assert eventually(lambda: len({headers["Authorization"] for headers in list(server.headers)}) == 2, 60)
        return say("Done.") if step else bash(f"cat .env; {FIX}")

    with Killing(respond) as server:
        done = project.cli(*batch(project, server, 8), *cluster.flags)
    report, out = json.loads(done.out), project.path.parent / "out"
    assert (done.returncode, report["total"], report["passed"], once.locked()) == (0, 8, 8, True), done.err
    stored = [json.loads(line)["task"] for line in (out / "results.jsonl").read_text().splitlines()]
    assert sorted(stored) == [f"t{number}" for number in range(8)]
    assert report["usage"]["input_tokens"] > 8 * 200, "the lost work was paid for too"
    assert ("clients" in str(list(map(dict, server.headers))), "decoy" in str(server.requests)) == (False, False)
    assert not any(b"workers-key" in path.read_bytes() for path in out.glob("*.json*"))
    project.git("apply", out / report["results"][0]["files"]["patch"])


def test_an_evaluation_on_a_cluster_keeps_one_budget_and_survives_its_scheduler(project, cluster):
    def respond(_, step):
        return say("stop") if step else write("solution.py", f"def f(number):\n{BODY}")

    rows = [problem("f", task_id=str(number)) for number in range(8)]
    flags = (*cluster.flags, "--no-zero-shot", "--price", "10000,0", "--workers", 2)
    with Respondent(respond) as server:
        done = evaluate(project, "humaneval", rows, *flags, "--max-cost", 5, server=server)
        assert (done.returncode, done.report["cost_usd"]) == (4, len(server.requests)), done.err
        assert 5 <= len(server.requests) <= 6
        server.respond = lambda *arguments: cluster.scheduler.kill() or respond(*arguments)
        lost = evaluate(project, "humaneval", rows, *flags, server=server)
    assert (lost.returncode, lost.report["passed"], lost.report["total"]) == (5, done.report["passed"], 8)
    assert "scheduler has gone" in lost.err
    absent = subprocess.run(
        command("eval", "humaneval", "--gold", "--data", project.path.parent / "data.jsonl", *cluster.flags),
        capture_output=True,
    )
    assert (absent.returncode, b"dask scheduler" in absent.stderr, b"Traceback" in absent.stderr) == (2, True, False)
