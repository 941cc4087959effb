"""How soon Escape ends a running command, in tmux. The model is scripted.

python -m benchmarks.interrupt
"""

import os
import select
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import commit_all
from support.machine import eventually, processes_named
from support.project import command, model
from support.script import bash
from support.server import ModelServer
from support.tmux import Terminal, terminal

PRESSES = 20
FIRST_SLEEP = 86_311  # each `sleep` has a length of its own, by which its process is found


def milliseconds_to_end(window: Terminal, seconds: int) -> float:
    """Press Escape during a `sleep`. Return the time from asking tmux to press it until the process has gone."""
    name = f"sleep\0{seconds}"
    assert eventually(lambda: processes_named(name), 60), window.screen()
    time.sleep(0.5)
    with open(os.pidfd_open(int(*processes_named(name)))) as process:
        started = time.perf_counter()
        window.press("Escape")
        assert select.select([process], [], [], 60)[0]
        return (time.perf_counter() - started) * 1000


def main() -> None:
    pauses = range(FIRST_SLEEP, FIRST_SLEEP + PRESSES)
    with tempfile.TemporaryDirectory() as folder, ModelServer([bash(f"sleep {n}") for n in pauses]) as server:
        repository = Path(folder, "repository")
        repository.mkdir()
        (repository / "README").write_text("Work.\n")
        commit_all(repository)
        os.environ |= {"AUTODEV_HOME": f"{folder}/store", "AUTODEV_API_KEY": "dummy"}
        with terminal(command(*model(server)), repository) as window:
            window.wait_for("Say what to do")
            window.enter("Wait.")
            times = [milliseconds_to_end(window, seconds) for seconds in pauses]
    print(f"Escape ends a command: median {median(times):.0f} ms, worst {max(times):.0f} ms of {PRESSES} (target 200)")


if __name__ == "__main__":
    main()
