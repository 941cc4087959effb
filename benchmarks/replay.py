"""Plays recorded tool calls through each API, AutoDev's real tools and its sandbox, and grades each patch.

This tests AutoDev, and scores no model. docs/performance.md describes the data.

python -m benchmarks.replay DATA [--only TEXT]
"""

import argparse
import json
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from subprocess import PIPE
from typing import Any

from autodev.evals.swebench.instance import Instance
from benchmarks.harness import start_autodev
from benchmarks.tasks import built_tasks, is_resolved
from support.project import MODELS, model
from support.script import calls
from support.server import ModelServer

LONG = 30  # steps


def replay(
    recording: dict[str, Any], task: Instance, repository: Path, name: str, check: str, *flags: str
) -> dict[str, Any]:
    def relocated(arguments: dict[str, Any]) -> str:
        return json.dumps(arguments).replace(recording["workdir"], str(repository))

    steps = [step for step in recording["steps"] if step["tool"] != "finish"]
    script = [calls((step["tool"], relocated(step["args"])), text=step["thought"] or "") for step in steps]
    with ModelServer(script, window=10**6) as server, tempfile.TemporaryDirectory() as store:
        options = ["-C", repository, *model(server, name), "--check", check, "--json", *flags]
        process = start_autodev(store, "run", "-", *options, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        printed, progress = process.communicate(task.problem_statement)
    result: dict[str, Any] = json.loads(printed)
    if result["stop_reason"] != "finished" or result["steps"] <= len(script) or server.refusals:
        raise SystemExit(f"{task.name} did not play to its end: {server.refusals}\n{progress[-2000:]}")
    return result


def reusable(usages: list[dict[str, int]]) -> float:
    """The mock counts a request's start as read from its cache only where it is the whole last request, unchanged."""
    return sum(usage["cache_read_tokens"] for usage in usages) / sum(usage["input_tokens"] for usage in usages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds tasks.jsonl and recordings/")
    parser.add_argument("--only", action="append", help="tasks whose id holds this text")
    options = parser.parse_args()

    agreed = total = 0
    long_runs: dict[str, list[dict[str, int]]] = {name: [] for name in MODELS}
    for task, repository in built_tasks(options.data, options.only):
        for path, name in product(sorted(options.data.glob(f"recordings/*/{task.name}.json")), MODELS):
            recording = json.loads(path.read_text())
            started = time.monotonic()
            result = replay(recording, task, repository, name, task.test_command)
            seconds = time.monotonic() - started
            resolved = is_resolved(task, repository, result["patch"])
            total += 1
            agreed += resolved == recording["resolved"]
            if len(recording["steps"]) >= LONG:
                long_runs[name].append(result["usage"])
            print(
                f"{task.name:24} {path.parent.name:18} {name.partition(':')[0]:9} recorded {recording['resolved']!s:5} "
                f"replayed {resolved!s:5} {result['steps']:2} steps {seconds:3.0f} s "
                f"{reusable([result['usage']]):4.0%} reusable  {result['verdict']}",
                flush=True,
            )
    print(f"{agreed} of {total} replays give the recorded result, and no request was refused")
    for name, usages in long_runs.items():
        if usages:
            least = min(reusable([usage]) for usage in usages)
            print(f"{name}: {reusable(usages):.1%} reusable input over {len(usages)} long runs, at least {least:.1%}")
    sys.exit(not total or agreed < total)


if __name__ == "__main__":
    main()
