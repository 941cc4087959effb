"""One timed run of AutoDev, mini-swe-agent or the bare loop, against a model of its own."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from benchmarks.instant_model import InstantModel

AUTODEV = "AutoDev"
PEER = "mini-swe-agent"
BARE = "Bare loop"
# Without these, the peer asks other hosts for its price list and more, and waits for them.
_PEER_VARIABLES = {
    "MSWEA_CONFIGURED": "true",
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",
    **{
        f"LITELLM_LOCAL_{name}": "True"
        for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    },
}


@dataclass(frozen=True)
class Timing:
    """The measurements of one agent's run."""

    launch: float  # seconds to the first request
    steps: list[float]  # milliseconds from each request to the next
    megabytes: float  # at its peak, of the largest process
    first_bytes: int


@dataclass(frozen=True)
class Contenders:
    """The agents that are compared, and the way to time each."""

    autodev: Path  # a virtual environment, like `peer`
    peer: Path

    def time(self, who: str, repository: Path, steps: int, command: Callable[[int], str]) -> Timing:
        last = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" if who == PEER else None
        with (
            InstantModel(lambda step: command(step) if step < steps else last) as model,
            tempfile.TemporaryDirectory() as home,
        ):
            variables = {"PATH": os.defpath + ":/usr/local/bin", "HOME": home, **_PEER_VARIABLES}
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            started = time.perf_counter()
            process = subprocess.Popen(self._command(who, model.url, home), cwd=repository, env=variables, **quiet)
            usage = os.wait4(process.pid, 0)[2]
        assert len(model.times) > steps, f"{who} stopped after {len(model.times)} requests"
        gaps = [(later - earlier) * 1000 for earlier, later in pairwise(model.times[: steps + 1])]
        return Timing(model.times[0] - started, gaps, usage.ru_maxrss / 1024, model.sizes[0])

    def _command(self, who: str, url: str, home: str) -> list[str | Path]:
        if who == BARE:
            return [sys.executable, "-I", Path(__file__).with_name("bare_loop.py"), url]
        if who == AUTODEV:
            flags = f"--model chat:mock --base-url {url} --sandbox bwrap --check true --max-steps 100000"
            return [self.autodev / "bin/autodev", "run", "Work", *flags.split()]
        flags = f"-y --exit-immediately -l 0 -m openai/mock -t Work -c mini.yaml -o {home}/trajectory.json"
        server = f"-c model.model_kwargs.api_base={url} -c model.model_kwargs.api_key=dummy"
        return [self.peer / "bin/mini", *flags.split(), *server.split()]
