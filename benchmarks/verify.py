"""What `autodev verify` and `autodev hook` cost beyond the time of the tests, on a small and a large repository.

The check is a `grep` that only the change passes. It takes no time itself, and runs without the change, with it, and
again without it. Each figure is the median of several launches. Memory is the peak of the largest process.

    python -m benchmarks.verify [--tree DJANGO] [--launches N]
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.harness import commit_all, start_autodev


@dataclass(frozen=True)
class Launch:
    """What one command used. Its CPU time includes that of its child processes."""

    seconds: float
    cpu_seconds: float
    megabytes: float


def launch(store: Path, *arguments: object, stdin: str = "", expected: str) -> Launch:
    started = time.perf_counter()
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with start_autodev(str(store), *arguments, **streams) as process:
        process.stdin.write(stdin)
        process.stdin.close()
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    assert output.startswith(expected), output
    return Launch(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def report(name: str, measure: Callable[[int], Launch], launches: int) -> None:
    results = [measure(number) for number in range(launches)]
    seconds = median(result.seconds for result in results)
    cpu_seconds = median(result.cpu_seconds for result in results)
    megabytes = max(result.megabytes for result in results)
    print(f"  {name:<32}{seconds:6.2f} s {cpu_seconds:6.2f} s of CPU {megabytes:5.0f} MB", flush=True)


def measure_repository(repository: Path, store: Path, launches: int) -> None:
    def hook(event: str, session: int) -> Launch:
        fields = {"hook_event_name": event, "session_id": str(session), "cwd": str(repository)}
        return launch(store, "hook", stdin=json.dumps(fields), expected="{}")

    def verify(number: int) -> Launch:
        # Each launch has another check, so that none finds a cached baseline.
        check = f"grep -q changed benchmark.txt # {number}"
        return launch(store, "verify", "HEAD", "-C", repository, "--check", check, expected="\nVERIFIED")

    (repository / "benchmark.txt").write_text("original\n")
    commit_all(repository)
    time.sleep(1)  # git rereads every file that is as new as its index
    subprocess.run(["git", "status"], cwd=repository, check=True, capture_output=True)
    (repository / "benchmark.txt").write_text("changed\n")
    files = subprocess.check_output(["git", "ls-files"], cwd=repository).count(b"\n")
    print(f"{repository.name}, {files:,} files")
    report("hook, recording the tree", lambda session: hook("UserPromptSubmit", session), launches)
    report("hook, a stop with no change", lambda session: hook("Stop", session), launches)
    report("verify", verify, launches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tree", type=Path, help="a large git repository, which is cloned and left as it is")
    parser.add_argument("--launches", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "small").mkdir()
        measure_repository(folder / "small", folder / "store", options.launches)
        if options.tree:
            clone = folder / options.tree.name
            subprocess.run(["git", "clone", "--quiet", options.tree, clone], check=True)
            measure_repository(clone, folder / "store", options.launches)


if __name__ == "__main__":
    main()
