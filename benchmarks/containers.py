"""The container targets, each beside its floor in the same run. With --data, also whether recordings give the same
patch as under bubblewrap; the image must then have the tasks' Pythons, at the host's paths.

python -m benchmarks.containers IMAGE [--engine docker|podman] [--data DATA [--only TEXT]...]
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.harness import commit_all, echo_ms, sandbox_on, start_autodev
from benchmarks.replay import replay
from benchmarks.speed import QUIET
from benchmarks.tasks import built_tasks
from support.project import model
from support.server import ModelServer

ROUNDS = 7
# About as much as pytest and a few libraries, and just short of being mounted instead of copied.
SETUP = "mkdir node_modules; cd node_modules; for n in {1..4000}; do printf %10000s > $n; done"


async def ready_seconds(tree: Path, *where: str) -> float:
    started = time.perf_counter()
    async with sandbox_on(tree, *where) as sandbox:
        assert (await sandbox.execute("true", timeout=10)).exit_code == 0
        return time.perf_counter() - started


def bare_seconds(engine: str, image: str) -> float:
    started = time.perf_counter()
    subprocess.run([engine, "run", "--rm", "--network=none", "--entrypoint=bash", image, "-c", ":"], check=True)
    return time.perf_counter() - started


def first_request_seconds(repository: Path, store: str, sandbox: dict[str, object]) -> float:
    rules = Path(store, "rules.yaml")
    rules.write_text(json.dumps({"sandbox": sandbox}))
    with ModelServer() as server:
        started = time.perf_counter()
        start_autodev(store, "run", "Work", "-C", repository, *model(server), "--config", rules, **QUIET).wait()
    return server.times[0] - started


def same_patches(options: argparse.Namespace) -> Iterator[bool]:
    for task, repository in built_tasks(options.data, options.only):
        for path in sorted(options.data.glob(f"recordings/*/{task.name}.json")):
            given = json.loads(path.read_text()), task, repository, "chat:mock", task.test_command
            ours = replay(*given, "--sandbox", options.engine, "--image", options.image)
            theirs = replay(*given, "--sandbox", "bwrap")
            yield (same := ours["patch"] == theirs["patch"])
            verdicts = f"{ours['verdict']} and {theirs['verdict']}"
            print(f"{path.stem} {path.parent.name}: {'the same' if same else 'ANOTHER'} patch, {verdicts}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image")
    parser.add_argument("--engine", default="docker", choices=("docker", "podman"))
    parser.add_argument("--data", type=Path, help="holds tasks.jsonl and recordings/")
    parser.add_argument("--only", action="append", help="tasks whose id holds this text")
    options = parser.parse_args()
    engine = options.engine
    image = options.image
    if options.data:
        results = list(same_patches(options))
        sys.exit(not (results and all(results)))

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as store:
        repository = Path(folder).resolve()
        repository.joinpath("f").write_text("0\n")
        commit_all(repository)
        echoes = [asyncio.run(echo_ms(repository, *where)) for where in ((engine, image), ())]
        print(f"echo hi         {echoes[0]:.2f} ms (target 2); bubblewrap {echoes[1]:.2f} ms")
        pairs = [
            (asyncio.run(ready_seconds(repository, engine, image)), bare_seconds(engine, image)) for _ in range(ROUNDS)
        ]
        ready, bare = map(median, zip(*pairs, strict=True))
        print(f"ready           {ready:.2f} s; a bare run {bare:.2f} s; {ready / bare:.2f} times (target 1.5)")
        for plain in ({"kind": engine, "image": image}, {"kind": "bwrap"}):
            variants = (plain | {"setup": [SETUP]}, plain)
            times = [[first_request_seconds(repository, store, rules) for rules in variants] for _ in range(4)][1:]
            cached, without = map(median, zip(*times, strict=True))
            print(f"a cached setup  {cached - without:.2f} s more than {without:.2f} s, in {plain['kind']} (target 1)")


if __name__ == "__main__":
    main()
