"""How many small bugs a real model fixes, and whether each verdict holds when the patch is tested again.

python -m benchmarks.small_bugs [--set held_out|tuning] [--model PROVIDER:NAME] [--attempts N]
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from benchmarks.harness import commit_all, run_sandboxed

CHECK = "python3 -m pytest -q --tb=short"
LIMITS = ("--max-steps", 4, "--context-window", 3072)  # a model that rambles takes minutes a reply on a CPU


def tests_of(bug: dict[str, Any], claims: list[str]) -> str:
    functions = ", ".join(re.findall(r"^def (\w+)", bug["source"], re.MULTILINE))
    tests = "".join(f"\n\ndef test_{n}():\n    assert {claim}\n" for n, claim in enumerate(claims, 1))
    return f"from {bug['name']} import {functions}\n{tests}"


def make_repository(folder: Path, bug: dict[str, Any]) -> None:
    folder.mkdir()
    (folder / f"{bug['name']}.py").write_text(bug["source"])
    (folder / f"test_{bug['name']}.py").write_text(tests_of(bug, bug["asserts"]))
    commit_all(folder)


def autodev(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "autodev", *map(str, arguments), "--json"]
    return dict(json.loads(subprocess.run(command, capture_output=True, text=True).stdout))


def is_right(folder: Path, bug: dict[str, Any], patch: str) -> bool:
    """By the original tests, and by hidden ones: a patch can pass the first alone by special-casing them."""
    make_repository(folder, bug)
    subprocess.run(["git", "apply", "--allow-empty"], cwd=folder, input=patch, text=True, check=True)
    (folder / "test_graded.py").write_text(tests_of(bug, bug["asserts"] + bug.get("hidden", [])))
    return asyncio.run(run_sandboxed(folder, "timeout 60 python3 -m pytest --noconftest test_graded.py")).exit_code == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="held_out", choices=("held_out", "tuning"))
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--attempts", type=int, default=1)
    options = parser.parse_args()
    bugs = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())[options.set]
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for pytest

    totals = Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        for bug in bugs:
            make_repository(folder := Path(scratch, bug["name"]), bug)
            started, flags = time.monotonic(), ("--model", options.model, "--attempts", options.attempts)
            best = autodev("run", bug["objective"], "-C", folder, *flags, "--check", CHECK, *LIMITS)
            ranking = {s["attempt"]: autodev("show", s["run_id"]) for s in best["attempts"]} or {1: best}
            right = {n: is_right(Path(f"{folder}-{n}"), bug, result["patch"]) for n, result in ranking.items()}
            totals["the first attempt"] += right[1]
            totals["the attempt ranked best"] += next(iter(right.values()))
            totals["any attempt"] += any(right.values())
            accepted = [n for n, result in ranking.items() if result["verdict"] in ("verified", "passing")]
            totals["wrong"] += sum(not right[n] for n in accepted)
            results = (f"{n}: {r['verdict']}, {'right' if right[n] else 'wrong'}" for n, r in ranking.items())
            print(f"{bug['name']:12} {time.monotonic() - started:4.0f} s  {'; '.join(results)}", flush=True)
    print(f"{options.model}: {totals.pop('wrong')} wrong patches accepted")
    for name, solved in totals.items():
        print(f"solved by {name}: {solved} of {len(bugs)}")


if __name__ == "__main__":
    main()
