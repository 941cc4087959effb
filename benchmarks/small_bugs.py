"""How many small bugs a real model fixes, and whether each verdict holds when the patch is tested again.

python -m benchmarks.small_bugs [--set held_out|tuning] [--model PROVIDER:NAME] [--attempts N] [--steps N]
"""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import yaml

from autodev.core.settings import AgentSettings, Settings
from autodev.runs.attempts import run_attempts
from autodev.runs.models import open_models
from autodev.runs.request import RunRequest
from autodev.store.record import RunRecord
from benchmarks.harness import commit_all, run_sandboxed
from support.project import _Silent

CHECK = "python3 -m pytest -q --tb=short"
CONTEXT = 3072  # a model that rambles takes minutes a reply on a CPU


def tests_of(bug: dict[str, Any], claims: list[str]) -> str:
    functions = ", ".join(re.findall(r"^def (\w+)", bug["source"], re.MULTILINE))
    tests = "".join(f"\n\ndef test_{n}():\n    assert {claim}\n" for n, claim in enumerate(claims, 1))
    return f"from {bug['name']} import {functions}\n{tests}"


def make_repository(folder: Path, bug: dict[str, Any]) -> None:
    folder.mkdir()
    (folder / f"{bug['name']}.py").write_text(bug["source"])
    (folder / f"test_{bug['name']}.py").write_text(tests_of(bug, bug["asserts"]))
    commit_all(folder)


async def is_right(folder: Path, bug: dict[str, Any], patch: bytes) -> bool:
    """By the original tests, and by hidden ones: a patch can pass the first alone by special-casing them."""
    make_repository(folder, bug)
    subprocess.run(["git", "apply", "--allow-empty"], cwd=folder, input=patch, check=True)
    (folder / "test_graded.py").write_text(tests_of(bug, bug["asserts"] + bug.get("hidden", [])))
    return (await run_sandboxed(folder, "timeout 60 python3 -m pytest --noconftest test_graded.py")).exit_code == 0


async def measure(bugs: list[dict[str, Any]], given: dict[str, Any], attempts: int, scratch: Path) -> Counter[str]:
    totals = Counter[str]()
    async with AsyncExitStack() as stack:
        # Held open, so that an embedded model is loaded, and reads the prompt's fixed start, only once.
        held = Settings(**given, agents=(AgentSettings(name="holder"),))
        await open_models(stack, held, "benchmark", lambda _: None, 1)
        for bug in bugs:
            make_repository(folder := scratch / bug["name"], bug)
            started = time.monotonic()
            options = RunRequest(bug["objective"], overrides=given)
            best = await run_attempts(folder, options, attempts, (), _Silent())
            right = {}
            results = []
            for standing in best.ranking:
                number = standing.attempt
                patch = RunRecord.load(options.store.find(standing.run_id)).patch()
                right[number] = await is_right(Path(f"{folder}-{number}"), bug, patch)
                totals["wrong"] += standing.verdict in ("verified", "passing") and not right[number]
                results.append(f"{number}: {standing.verdict}, {'right' if right[number] else 'wrong'}")
            totals["the first attempt"] += right[1]
            totals["the attempt ranked best"] += next(iter(right.values()))
            totals["any attempt"] += any(right.values())
            print(f"{bug['name']:12} {time.monotonic() - started:4.0f} s  {'; '.join(results)}", flush=True)
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="held_out", choices=("held_out", "tuning"))
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--attempts", type=int, default=1)
    parser.add_argument("--steps", type=int, default=3, help="enough to read, write and stop")
    parser.add_argument("--only", action="append", help="the name of a bug, to take up a run that was cut short")
    options = parser.parse_args()
    bugs = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())[options.set]
    bugs = [bug for bug in bugs if not options.only or bug["name"] in options.only]
    given = {"model": options.model, "checks": (CHECK,), "max_steps": options.steps, "context_window": CONTEXT}

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for pytest
        os.environ["AUTODEV_HOME"] = f"{scratch}/store"
        totals = asyncio.run(measure(bugs, given, options.attempts, Path(scratch).resolve()))
    print(f"{options.model}: {totals.pop('wrong')} wrong patches accepted")
    for name, solved in totals.items():
        print(f"solved by {name}: {solved} of {len(bugs)}")


if __name__ == "__main__":
    main()
