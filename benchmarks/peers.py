"""AutoDev beside mini-swe-agent and a bare loop, interleaved in one run. `make bench` installs both and calls this.

unshare --map-root-user --net python -m benchmarks.peers AUTODEV_VENV PEER_VENV [--plot FILE]
"""

import argparse
import asyncio
import fcntl
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean, median

from benchmarks.contenders import AUTODEV, BARE, PEER, Contenders, Timing
from benchmarks.harness import commit_all, echo_ms

STEPS = 500
ROUNDS = 3
LAUNCHES = 41
EVERYONE = (AUTODEV, PEER, BARE)
Row = tuple[str, ...]


def loopback_up() -> None:
    """A new network namespace has nothing else, so the peer can call nobody."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this under `unshare --net`."
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP


def rounds(contenders: Contenders, repository: Path, command: Callable[[int], str]) -> dict[str, list[Timing]]:
    timings = [(who, contenders.time(who, repository, STEPS, command)) for _ in range(ROUNDS) for who in EVERYONE]
    return {who: [timing for name, timing in timings if name == who] for who in EVERYONE}


def row(name: str, timings: dict[str, list[Timing]], figure: Callable[[Timing], float], form: str) -> Row:
    return name, *(form.format(median(map(figure, timings[who]))) for who in EVERYONE)


def start_up(venv: Path, repository: Path) -> Iterator[Row]:
    commands = {"python -c pass": [], "autodev --help": [], "autodev runs": []}
    with tempfile.TemporaryDirectory() as home:
        for command, times in [*commands.items()] * LAUNCHES:
            program, *arguments = command.split()
            started = time.perf_counter()
            variables = {"HOME": home, "PATH": "/usr/bin"}
            subprocess.run(
                [venv / "bin" / program, *arguments], cwd=repository, env=variables, capture_output=True, check=True
            )
            times.append((time.perf_counter() - started) * 1000)
    floor = median(commands.pop("python -c pass"))
    for command, times in commands.items():
        yield f"`{command}`", f"{median(times):.0f} ms, {median(times) / floor:.1f} times", "", f"{floor:.0f} ms"


def megabytes(venv: Path) -> str:
    (packages,) = venv.glob("lib/*/site-packages")
    files = (path for path in packages.rglob("*") if path.is_file())
    own = (path for path in files if not path.relative_to(packages).parts[0].startswith(("pip", "setuptools", "pkg_")))
    sizes = [(path.suffix == ".pyc", path.stat().st_size / 1e6) for path in own]
    return (
        f"{sum(size for is_cache, size in sizes if not is_cache):.0f} MB, {sum(s for _, s in sizes):.0f} with bytecode"
    )


def plot(timings: dict[str, list[Timing]], path: Path) -> None:
    import matplotlib as mpl
    from matplotlib.figure import Figure

    launch, steps = (figure := Figure((9, 3), layout="constrained")).subplots(1, 2, width_ratios=(2, 3))
    for who, colour in zip(EVERYONE, ("#2563eb", "#d97706", "#6b7280"), strict=True):
        launch.bar_label(launch.barh(who, median(t.launch for t in timings[who]), color=colour), fmt=" %.2f")
        starts = range(0, STEPS, 20)
        times = [median(gap for timing in timings[who] for gap in timing.steps[n : n + 20]) for n in starts]
        steps.plot([n + 10 for n in starts], times, color=colour, label=who)
    launch.set(title="Seconds to the first request", xmargin=0.2)
    launch.invert_yaxis()
    steps.set(title="Milliseconds a step", xlabel="Step", ylim=0)
    steps.legend(frameon=False)
    for axes in (launch, steps):
        axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("autodev", type=Path, help="a virtual environment with only AutoDev's base install")
    parser.add_argument("peer", type=Path, help="one with mini-swe-agent")
    parser.add_argument("--plot", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    contenders = Contenders(options.autodev.absolute(), options.peer.absolute())
    loopback_up()

    with tempfile.TemporaryDirectory() as small:
        repository = Path(small).resolve()
        repository.joinpath("f").write_text("0\n")
        commit_all(repository)
        for who in EVERYONE:  # to warm the caches
            contenders.time(who, repository, 1, lambda _: "true")
        echoing = rounds(contenders, repository, lambda step: f"echo {step}")
        editing = rounds(contenders, repository, lambda step: f"echo {step} > f")
        rows = [
            ("", *EVERYONE),
            ("---",) * 4,
            row("Launch to first request", echoing, lambda t: t.launch, "{:.2f} s"),
            *start_up(contenders.autodev, repository),
            row(f"A step, over {STEPS}", echoing, lambda t: fmean(t.steps), "{:.1f} ms"),
            row("The same, if each edits a file", editing, lambda t: fmean(t.steps), "{:.1f} ms"),
            ("`echo hi` in bubblewrap", f"{asyncio.run(echo_ms(repository)):.2f} ms", "", ""),
            row("Peak memory", editing, lambda t: t.megabytes, "{:.0f} MB"),
            ("Base install", megabytes(contenders.autodev), megabytes(contenders.peer), ""),
            row("First request", echoing, lambda t: t.first_bytes / 1000, "{:.1f} kB"),
        ]
    print("\n".join(f"| {' | '.join(cells)} |" for cells in rows))
    if options.plot:
        plot(echoing, options.plot)


if __name__ == "__main__":
    main()
