"""The targets that `make bench` and `benchmarks.scale` leave out, beside a floor or a peer from the same run.

python -m benchmarks.speed --tree LARGE_REPOSITORY [--peer PYTHON_WITH_MINI_SWE_AGENT]
"""

import argparse
import asyncio
import itertools
import json
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from timeit import timeit
from xml.etree import ElementTree

from autodev.verification.instrument import run_instrumented
from benchmarks.harness import commit_all, echo_ms, sandbox_on, start_autodev
from support.project import MODELS, model
from support.script import Turn, bash
from support.server import ModelServer

STEPS = 500
RESUMES = 5
TESTS = 50_000
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
FLOOD = "head -c 200M /dev/zero | tr '\\0' x | fold -w 99"
PEER = """
import json, resource, statistics, sys, timeit
from minisweagent.environments.extra.bubblewrap import BubblewrapEnvironment
sandbox = BubblewrapEnvironment(cwd=sys.argv[1], timeout=300)
assert sandbox.execute({"command": "echo hi"})["output"] == "hi\\n"
echo = statistics.median(timeit.repeat(lambda: sandbox.execute({"command": "echo hi"}), number=1, repeat=100))
sandbox.execute({"command": sys.argv[2]})
print(json.dumps([echo * 1000, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))
"""


def flood_megabytes(repository: Path) -> float:
    """The peak memory of the largest process, in a run whose command prints 200 MB."""
    with ModelServer([bash(FLOOD)], strict=False) as server, tempfile.TemporaryDirectory() as store:
        process = start_autodev(store, "run", "Work", "-C", repository, *model(server), "--check", "true", **QUIET)
        usage = os.wait4(process.pid, 0)[2]
    assert len(server.times) > 1
    return usage.ru_maxrss / 1024


def resume_figures(repository: Path, name: str) -> tuple[int, float]:
    """The bytes of a run's first request, and the seconds from `resume` of its 500 steps to the next request."""
    script = (bash(f"echo {n} > f; seq {n} {n + 250}") for n in itertools.count())
    with ModelServer(script) as server, tempfile.TemporaryDirectory() as store:
        start_autodev(
            store, "run", "Work", "-C", repository, *model(server, name), "--max-steps", STEPS, **QUIET
        ).wait()
        seconds = []
        for _ in range(RESUMES):
            started = time.perf_counter()
            start_autodev(store, "resume", "-C", repository, "--max-steps", 1, **QUIET).wait()
            seconds.append(server.times[-1] - started)
    assert len(server.times) == STEPS + RESUMES
    assert server.refusals == []
    return int(server.headers[0]["Content-Length"]), median(seconds)


def verdict_seconds(tree: Path) -> float:
    """From the request to stop until the verdict, with source and tests to split, and a check that takes no time."""
    name = subprocess.check_output(["git", "ls-files", "*.py"], cwd=tree, text=True).splitlines()[0]

    def think() -> Turn:
        time.sleep(5)
        return bash(f"echo 'fixed = 1' >> {shlex.quote(name)}; echo '#' | tee -a conftest.py test_new.py")

    with ModelServer([think]) as server, tempfile.TemporaryDirectory() as store:
        options = ["-C", tree, *model(server), "--check", f"grep -q fixed {shlex.quote(name)}", "--events"]
        printed = start_autodev(store, "run", "Work", *options, **QUIET | {"stdout": subprocess.PIPE}).communicate()[0]
    events = [json.loads(line) for line in printed.splitlines()]
    assert events[-1]["judgement"]["verdict"] == "verified"
    assert sum(event["type"] == "check_started" for event in events) == 6  # four versions, and two again
    asked = [event["time"] for event in events if event["type"] == "replied"][1]
    return next(event["time"] for event in events if event["type"] in ("feedback", "run_finished")) - asked


async def report_seconds(repository: Path) -> tuple[float, float]:
    """To fetch and read a JUnit report, and for ElementTree just to parse it."""
    cases = (
        f'<testcase classname="t.test_{n // 50}" name="test_{n}" file="t/test_{n // 50}.py"/>' for n in range(TESTS)
    )
    report = f"<testsuite>{''.join(cases)}</testsuite>".encode()
    async with sandbox_on(repository) as sandbox:
        await sandbox.write("/tmp/made", report)
        started = time.perf_counter()
        assert len((await run_instrumented(sandbox, "cp /tmp/made junit.xml", 60, 1000))[0].cases) == TESTS
    return time.perf_counter() - started, timeit(lambda: ElementTree.fromstring(report), number=1)


def peer_figures(python: str, repository: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as home:
        environment = {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home, "MSWEA_SILENT_STARTUP": "1"}
        without_network = ["unshare", "--map-root-user", "--net"]
        printed = subprocess.check_output([*without_network, python, "-c", PEER, repository, FLOOD], env=environment)
    echo, megabytes = json.loads(printed)
    return echo, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tree", type=Path, required=True, help="a large git repository, such as Django's")
    parser.add_argument("--peer", help="a Python that has mini-swe-agent")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        repository = Path(folder).resolve()
        repository.joinpath("f").write_text("0\n")
        commit_all(repository)
        echo = asyncio.run(echo_ms(repository))
        flood_mb = flood_megabytes(repository)
        report = asyncio.run(report_seconds(repository))
        peer = peer_figures(options.peer, repository) if options.peer else None
        resumes = {name: resume_figures(repository, name) for name in MODELS}
    tree = options.tree.resolve()

    print(f"echo hi          {echo:.2f} ms (target 2)" + (f"; mini-swe-agent {peer[0]:.1f} ms" if peer else ""))
    print(f"200 MB of output {flood_mb:.0f} MB (target 200)" + (f"; mini-swe-agent {peer[1]:.0f} MB" if peer else ""))
    print(f"a verdict        {median(verdict_seconds(tree) for _ in range(3)):.2f} s (target 2)")
    print(f"{TESTS:,} tests     {report[0]:.2f} s (target 2); ElementTree alone {report[1]:.2f} s")
    for name, (size, seconds) in resumes.items():
        print(f"{name}: first request {size:,} bytes (target 6,000); resume {seconds:.2f} s (target 2)")


if __name__ == "__main__":
    main()
