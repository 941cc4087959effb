"""Plays recorded tool calls through AutoDev's real tools and sandbox, and grades each patch by the task's tests.

This tests AutoDev, and scores no model. docs/performance.md describes the data.

python -m benchmarks.replay DATA --trees FOLDER [--only TEXT]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.tasks import Task, build, is_resolved
from tests.support.script import calls
from tests.support.server import ModelServer


def replay(recording: dict[str, Any], task: Task, repository: Path) -> dict[str, Any]:
    def relocated(arguments: dict[str, Any]) -> str:
        return json.dumps(arguments).replace(recording["workdir"], str(repository))

    script = [calls((step["tool"], relocated(step["args"]))) for step in recording["steps"] if step["tool"] != "finish"]
    with ModelServer(script) as server, tempfile.TemporaryDirectory() as store:
        options = ["--model", "chat:replay", "--base-url", server.url, "--check", task["test_command"], "--json"]
        done = subprocess.run(
            [sys.executable, "-m", "autodev", "run", "-", "-C", str(repository), *options],
            input=task["problem_statement"],
            env=os.environ | {"AUTODEV_HOME": store, "AUTODEV_API_KEY": "dummy"},
            capture_output=True,
            text=True,
        )
    result: dict[str, Any] = json.loads(done.stdout)
    if result["stop_reason"] != "finished" or result["steps"] <= len(script):
        raise SystemExit(f"{task['instance_id']} did not play to its end:\n{done.stderr[-2000:]}")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds tasks.jsonl and recordings/")
    parser.add_argument("--trees", type=Path, required=True, help="where the tasks are built, and kept for next time")
    parser.add_argument("--only", default="", help="tasks whose id holds this text")
    options = parser.parse_args()

    agreed = total = 0
    for task in map(json.loads, (options.data / "tasks.jsonl").read_text().splitlines()):
        if options.only not in (name := task["instance_id"]):
            continue
        build(task, repository := options.trees.resolve() / name)
        if is_resolved(task, repository, "") or not is_resolved(task, repository, task["patch"]):
            raise SystemExit(f"{name} is built wrongly: it must fail as it is, and pass with its reference patch.")
        for path in sorted(options.data.glob(f"recordings/*/{name}.json")):
            recording, started = json.loads(path.read_text()), time.monotonic()
            result = replay(recording, task, repository)
            seconds = time.monotonic() - started
            resolved = is_resolved(task, repository, result["patch"])
            total += 1
            agreed += resolved == recording["resolved"]
            print(
                f"{name:26} {path.parent.name:18} recorded {recording['resolved']!s:5} replayed {resolved!s:5} "
                f"{result['steps']:2} steps {seconds:3.0f} s  {result['verdict']:10} {' '.join(result['files'])}",
                flush=True,
            )
    print(f"{agreed} of {total} replays give the recorded result")
    sys.exit(not total or agreed < total)


if __name__ == "__main__":
    main()
