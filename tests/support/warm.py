"""The command line in a process of its own, forked from one that has done the imports, which take most of a test."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_TIMEOUT_SECONDS = 120
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        "autodev.ui.cli.main",
        "autodev.ui.cli.run",
        "openai",
        "anthropic",
        "genai_prices.data",
        "pytest",
        "autodev.ui.cli.batch_actions",
        "autodev.evals.reports.plots",
    ]
)


def run_cli(arguments, folder, stdin):
    """Run `autodev` with these arguments in `folder`, and return a `CompletedProcess`."""
    with tempfile.TemporaryDirectory() as name:
        streams = [Path(name, stream) for stream in ("in", "out", "err")]
        streams[0].write_bytes(stdin)
        process = _forks.Process(target=_main, args=(arguments, folder, dict(os.environ), streams))
        process.start()
        process.join(_TIMEOUT_SECONDS)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, _TIMEOUT_SECONDS)
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_bytes() for path in streams[1:]))


def _main(arguments, folder, environment, streams):
    """Become the command line, in the forked process. `streams` are the paths of its input, output and errors."""
    from autodev.ui.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT if number else os.O_RDONLY), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = ["autodev", *arguments]
    main()
