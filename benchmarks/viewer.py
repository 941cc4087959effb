"""How soon the viewer shows a long run and a new event, in headless Chromium. The model is scripted.

python -m benchmarks.viewer
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.harness import commit_all, start_autodev
from support.browser import Browser, Tab, chromium
from support.project import model
from support.script import Turn, bash
from support.server import ModelServer

STEPS = 1000
OPENINGS = 5
LIVE_STEPS = 40
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# The time of the first frame that was painted with each number of steps in it.
WATCH = """
window.painted = {};
new MutationObserver(() => {
  const steps = document.querySelectorAll(".step").length;
  requestAnimationFrame(() => setTimeout(() => { painted[steps] ??= Date.now(); }));
}).observe(document, {childList: true, subtree: true});
"""


def work(numbers: range, pause: float = 0) -> Iterator[Turn]:
    """Make the model's script. Each step prints 4 kB, and one in five edits a file."""
    for number in numbers:
        time.sleep(pause)
        edit = f"echo {number} >> file{number % 7}.txt; " if number % 5 == 0 else ""
        command = bash(f"{edit}seq -f 'line %g of the output of step {number}' 120")
        yield Turn(f"Step {number}: I will look at the next part of the `work`.", command.calls)


def painted(tab: Tab, steps: int) -> float:
    """Wait until the page shows at least this many steps, and return the time at which it first did."""
    for _ in range(240):
        if times := [when for shown, when in (tab.evaluate("window.painted") or {}).items() if int(shown) >= steps]:
            return min(times) / 1000
        time.sleep(0.25)
    raise SystemExit(f"The page never showed step {steps}.")


@contextmanager
def opened(browser: Browser, url: str) -> Iterator[tuple[Tab, list[float]]]:
    """Open a tab. Give it, with the seconds until the first frame that has a step, and the first that has all."""
    tab = Tab(browser)
    tab.call("Page.addScriptToEvaluateOnNewDocument", source=WATCH)
    painted(tab.open(url), STEPS)
    yield tab, [painted(tab, steps) - tab.evaluate("performance.timeOrigin") / 1000 for steps in (1, STEPS)]
    tab.close()


@contextmanager
def viewer(store: str) -> Iterator[str]:
    """Start `autodev view`, and give its address."""
    with start_autodev(store, "view", "--all", "--no-open", **QUIET | {"stdout": subprocess.PIPE}) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def report(what: str, seconds: list[float], target: str = "") -> None:
    print(
        f"{what}: median {median(seconds) * 1000:.0f} ms, worst {max(seconds) * 1000:.0f} ms of {len(seconds)}{target}"
    )


def measure(folder: Path, browser: Browser) -> None:
    store = str(folder / "store")
    repository = folder / "repository"
    page = folder / "run.html"
    repository.mkdir()
    (repository / "README").write_text("Work.\n")
    commit_all(repository)

    def run_with_script(script: Iterator[Turn], steps: int, *arguments: str) -> None:
        with ModelServer(script, strict=False) as server:
            limits = ("--max-steps", steps, "--context-window", 10**7)
            start_autodev(store, *arguments, "-C", repository, *limits, *model(server), **QUIET).wait()

    run_with_script(work(range(STEPS)), STEPS, "run", "Work for a long time.")
    (log,) = Path(store).glob("runs/*/events.jsonl")
    if (steps := log.read_text().count('{"type": "replied"')) != STEPS:
        raise SystemExit(f"The run ended after {steps} steps. Try `autodev doctor`.")
    print(f"A run of {STEPS:,} steps, with a log of {log.stat().st_size / 1e6:.1f} MB")

    openings = []
    for _ in range(OPENINGS):
        with viewer(store) as url, opened(browser, url) as (_, seconds):
            openings.append(seconds)
    report("Opening it in a new viewer", [first for first, _ in openings], " (target 1,000 ms)")
    report("  until its last step is drawn too", [last for _, last in openings])

    started = time.perf_counter()
    with page.open("w") as file:
        start_autodev(store, "show", "--html", "-C", repository, stdout=file).wait()
    print(f"show --html: {page.stat().st_size / 1e6:.1f} MB in {time.perf_counter() - started:.1f} s")
    with opened(browser, page.as_uri()) as (_, seconds):
        print(f"Opening that page: {seconds[0] * 1000:.0f} ms, and {seconds[1] * 1000:.0f} ms to its last step")

    with viewer(store) as url, opened(browser, url) as (tab, _):
        run_with_script(work(range(STEPS, STEPS + LIVE_STEPS), pause=0.53), STEPS + LIVE_STEPS, "resume")
        replies = [event for event in map(json.loads, log.read_text().splitlines()) if event["type"] == "replied"]
        delays = [painted(tab, reply["step"]) - reply["time"] for reply in replies[STEPS:]]
    report("From an event to the screen, once it is resumed", delays, " (target 300 ms)")
    print(f"Load average {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, chromium() as chrome:
        measure(Path(name), chrome)
