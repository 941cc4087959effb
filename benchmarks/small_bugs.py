"""How many small bugs a real model fixes, and whether each verdict holds when the patch is tested again.

python -m benchmarks.small_bugs [--set held_out|tuning] [--model PROVIDER:NAME]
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
from pathlib import Path
from typing import Any

import yaml

from benchmarks.harness import commit_all, run_sandboxed

CHECK = "python3 -m pytest -q --tb=short"


def make_repository(folder: Path, bug: dict[str, Any]) -> None:
    folder.mkdir()
    functions = ", ".join(re.findall(r"^def (\w+)", bug["source"], re.MULTILINE))
    tests = "".join(f"\n\ndef test_{n}():\n    assert {claim}\n" for n, claim in enumerate(bug["asserts"], 1))
    (folder / f"{bug['name']}.py").write_text(bug["source"])
    (folder / f"test_{bug['name']}.py").write_text(f"from {bug['name']} import {functions}\n{tests}")
    commit_all(folder)


def attempt(folder: Path, bug: dict[str, Any], model: str) -> tuple[dict[str, Any], bool]:
    """The run's result, and whether the original tests pass on its patch."""
    command = ["run", bug["objective"], "-C", str(folder), "--model", model, "--check", CHECK, "--max-steps", "12"]
    done = subprocess.run([sys.executable, "-m", "autodev", *command, "--json"], capture_output=True, text=True)
    result = json.loads(done.stdout)
    subprocess.run(["git", "apply", "--allow-empty"], cwd=folder, input=result["patch"], text=True, check=True)
    retest = asyncio.run(run_sandboxed(folder, f"git checkout HEAD~ -- 'test_*' 2>/dev/null; {CHECK}"))
    return result, retest.exit_code == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="held_out", choices=("held_out", "tuning"))
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    options = parser.parse_args()
    bugs = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())[options.set]
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for pytest

    fixed = wrongly_accepted = 0
    with tempfile.TemporaryDirectory() as scratch:
        for bug in bugs:
            make_repository(folder := Path(scratch, bug["name"]), bug)
            started = time.monotonic()
            result, passes = attempt(folder, bug, options.model)
            fixed += passes
            wrongly_accepted += result["verdict"] in ("verified", "passing") and not passes
            print(
                f"{bug['name']:12} {result['verdict']:10} retest {'passes' if passes else 'fails':6} "
                f"{result['steps']:2} steps {time.monotonic() - started:4.0f} s  {result['run_id']}",
                flush=True,
            )
    print(f"{options.model}: {fixed} of {len(bugs)} fixed, {wrongly_accepted} wrong fixes accepted")
    sys.exit(wrongly_accepted > 0)


if __name__ == "__main__":
    main()
