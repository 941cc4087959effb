"""CPU time and peak memory at a usual size and at ten times that, beyond what the smallest such job takes.

python -m benchmarks.growth [NAME...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import commit_all
from support.project import model
from support.script import Turn, bash, editor
from support.server import ModelServer

# The process measures itself, as the peak that `wait4` gives is at least its parent's.
_MEASURED = """
import atexit, re, resource, sys
def report():
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print("\\n", sum(use.ru_utime + use.ru_stime for use in uses), int(peak) / 1024, file=sys.stderr)
atexit.register(report)
from autodev.__main__ import main
main()
"""
# One test in ten fails, and the patch fixes half of those.
_JUNIT = """awk -v n=%d -v every="$(cat every)" 'BEGIN { print "<testsuite>"; for (i = 0; i < n; i++)
printf "<testcase classname=\\"t%%d\\" name=\\"test_%%d\\">%%s</testcase>\\n", i / 50, i,
    i %% every == 1 ? "<failure>assert 1 == 2</failure>" : ""; print "</testsuite>" }' > junit.xml"""
_NOISE = {"seconds": 0.05, "megabytes": 1}


class Cost(NamedTuple):
    """The CPU time and the peak memory of one job."""

    seconds: float
    megabytes: float


def autodev(repository: Path, *arguments: object) -> tuple[Cost, str]:
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment |= {"HOME": str(repository.parent), "AUTODEV_HOME": f"{repository}.store", "AUTODEV_API_KEY": "dummy"}
    command = [sys.executable, "-Pc", _MEASURED, *map(str, arguments)]
    done = subprocess.run(command, cwd=repository, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 1, 3), done.stderr[-2000:]
    return Cost(*map(float, done.stderr.split()[-2:])), done.stdout


def run(repository: Path, script: Iterable[Turn], check: str = "true") -> tuple[Cost, dict]:
    if not (repository / ".git").exists():
        (repository / "every").write_text("10")
        commit_all(repository)
    with ModelServer(script, strict=False) as server:
        options = [*model(server), "--check", check, "--max-steps", 10_000, "--json"]
        cost, printed = autodev(repository, "run", "Work", *options)
    return cost, json.loads(printed)


def steps(repository: Path, count: int) -> dict[str, Cost]:
    """Showing a stored run. `benchmarks.scale` measures the run itself."""
    _, result = run(repository, (bash(f"echo {n} > f" if n % 10 == 0 else f"echo {n}") for n in range(count)))
    assert result["steps"] > count
    return {"show": autodev(repository, "show")[0]}


def file_kb(repository: Path, size: int) -> dict[str, Cost]:
    """With CRLF line ends, which take the editor's slower path."""
    path = repository / "data.txt"
    path.write_bytes(b"".join(b"line %33d\r\n" % n for n in range(size * 25)))
    edits = (editor("str_replace", path, old_str=f"line {7:33}{end}\n", new_str="new\n") for end in ("?", ""))
    cost, result = run(repository, [editor("view", path), *edits])
    assert result["files"] == ["data.txt"]
    return {"view, miss, edit": cost}


def output_mb(repository: Path, size: int) -> dict[str, Cost]:
    return {"run": run(repository, [bash(f"yes 'one more line of output' | head -c {size}M")])[0]}


def tests(repository: Path, count: int) -> dict[str, Cost]:
    cost, result = run(repository, [bash("echo 20 > every")], _JUNIT % count)
    assert sum(result["evidence"]["checks"][0]["after"]["tests"].values()) == count
    return {"verdict": cost}


def stored_runs(repository: Path, count: int) -> dict[str, Cost]:
    run(repository, [])
    (log,) = Path(f"{repository}.store").glob("runs/*/events.jsonl")
    for number in range(count - 1):
        folder = log.parent.with_name(f"20200101-000000-{number:06}")
        folder.mkdir()
        os.link(log, folder / log.name)
    listing, printed = autodev(repository, "runs")
    assert len(printed.splitlines()) == count + 1
    costs = {
        "runs": listing,
        "start of a run": run(repository, [])[0],
        "diff of latest": autodev(repository, "diff")[0],
    }
    return costs | {"prune of all": autodev(repository, "runs", "--prune", "--older-than", 0)[0]}


Measure = Callable[[Path, int], dict[str, Cost]]
USUAL: dict[Measure, int] = {steps: 500, file_kb: 1000, output_mb: 100, tests: 10_000, stored_runs: 1000}


def measured(measure: Measure, size: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        repository = Path(folder).resolve() / "repository"
        repository.mkdir()
        return measure(repository, size)


def growth(costs: list[Cost], unit: str) -> str:
    least, usual, tenfold = (getattr(cost, unit) for cost in costs)
    ratio = f"{(tenfold - least) / (usual - least):.1f}" if usual - least > _NOISE[unit] else "-"
    places = 2 if unit == "seconds" else 0
    return f"{least:.{places}f}, {usual:.{places}f}, {tenfold:.{places}f} | {ratio}"


def main() -> None:
    measures = {measure.__name__: measure for measure in USUAL}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(measures)}")
    if set(names := parser.parse_args().names or measures) - set(measures):
        parser.error(f"choose among {', '.join(measures)}")
    print("| Size | Job | CPU seconds: least, 1x, 10x | Ratio | Peak MB: least, 1x, 10x | Ratio |")
    for name in names:
        usual = USUAL[measures[name]]
        results = [measured(measures[name], size) for size in (1, usual, 10 * usual)]
        for job in results[0]:
            cells = (growth([result[job] for result in results], unit) for unit in Cost._fields)
            print(f"| {name} {usual:,} | {job} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
