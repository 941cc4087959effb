"""The targets of `autodev eval`, against a mock that writes each reference solution, tests it and stops.

This times AutoDev, and scores no model.

python -m benchmarks.batches HUMANEVAL.jsonl.gz [--only instant|slow|memory] [--tasks N]
"""

import argparse
import json
import os
import re
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, NamedTuple

from autodev.batch.task_file import read_rows
from benchmarks.harness import start_autodev
from support.problems import write, write_rows
from support.project import model
from support.script import say
from support.server import Respondent

SLOW_SECONDS = 10
WORKERS = 32
Row = dict[str, Any]


class Measured(NamedTuple):
    """The time and the peak memory of one evaluation."""

    seconds: float
    megabytes: float
    replies: int
    report: Row


def evaluate(rows: list[Row], count: int, delay: float, *flags: object, zero_shot: bool = True) -> Measured:
    solutions = {row["prompt"].strip(): row["prompt"] + row["canonical_solution"] for row in rows}

    def respond(task: str, step: int) -> object:
        time.sleep(delay)
        solution = solutions[re.split(r"```\w*\n", task, maxsplit=1)[1].rpartition("\n```")[0]]
        if not task.startswith("Objective"):
            return say(f"```python\n{solution}```")
        return [write("solution.py", solution), say("test"), say("stop")][min(step, 2)]

    chosen = [row | {"task_id": str(number)} for number, row in enumerate(islice(cycle(rows), count))]
    with Respondent(respond, keeps_requests=False) as server, tempfile.TemporaryDirectory() as store:
        data = write_rows(Path(store, "data.jsonl"), chosen)
        started = time.perf_counter()
        arguments = ("--data", data, *model(server), "--json", *flags, *([] if zero_shot else ["--no-zero-shot"]))
        process = start_autodev(store, "eval", "humaneval", *arguments, stdout=PIPE, stderr=DEVNULL)
        assert process.stdout
        report = json.loads(process.stdout.read())
        used = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - started
    assert report["passed"] == count, {key: report[key] for key in ("passed", "errors", "error")}
    return Measured(seconds, used.ru_maxrss / 1024, len(server.times), report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=("instant", "slow", "memory"))
    parser.add_argument("--tasks", type=int, help="in place of the usual number")
    options = parser.parse_args()
    rows = [row.data for row in read_rows(options.data)]

    if options.only in (None, "instant"):
        found = evaluate(rows, count := options.tasks or len(rows), 0)
        print(
            f"{count} tasks, with zero-shot: {found.seconds:.0f} s (target 120), {found.megabytes:.0f} MB", flush=True
        )
    if options.only in (None, "slow"):
        found = evaluate(rows, count := options.tasks or len(rows), SLOW_SECONDS, "--workers", WORKERS)
        ideal = found.replies * SLOW_SECONDS / WORKERS
        share = f"{ideal / found.seconds:.0%} of the ideal throughput (target 80%)"
        print(
            f"{count} tasks, {WORKERS} at a time: {found.seconds:.0f} s, {share}, {found.megabytes:.0f} MB", flush=True
        )
    if options.only in (None, "memory"):
        most = options.tasks or 10 * len(rows)
        for count in (most // 10, most):
            found = evaluate(rows, count, 0, "--max-steps", 1, zero_shot=False)
            print(f"{count:,} tasks of one step: {found.megabytes:.0f} MB, {found.seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
