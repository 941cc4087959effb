"""AutoDev on a large tree and in a long run, each figure beside a reference that is measured in the same run.

The model answers at once, and the sandbox is bubblewrap. Counting git's processes needs strace. The large tree is
made in TMPDIR, and takes about 3 GB there.

    python -m benchmarks.scale [--tree DJANGO] [--files N]
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.harness import commit_all
from benchmarks.instant_model import InstantModel

FILES = 100_000
IGNORED_FILES = 10_000
IGNORED_BYTES = 2**30
EDITS = 100
SHORT_RUN = 500
LONG_RUN = 5_000
SHORT_RUNS = 3

Script = Callable[[int], str]  # gives the shell command of each step
Launcher = Callable[[Path, str], subprocess.Popen[bytes]]  # starts an agent in a repository, with a model's URL


def git(repository: Path, *arguments: str | Path, stdin: bytes = b"") -> bytes:
    return subprocess.run(["git", *arguments], cwd=repository, input=stdin, check=True, capture_output=True).stdout


def seconds_of_git(repository: Path, *arguments: str | Path) -> float:
    started = time.perf_counter()
    git(repository, *arguments)
    return time.perf_counter() - started


def start(command: Sequence[str | Path], repository: Path) -> subprocess.Popen[bytes]:
    """Start a program in a repository, with a new home folder beside it, so that nothing is cached."""
    environment = {"PATH": os.environ["PATH"], "HOME": tempfile.mkdtemp(dir=repository.parent)}
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, cwd=repository, env=environment, stdin=quiet, stdout=quiet, stderr=quiet)


def autodev_command(url: str, check: str = "true") -> list[str]:
    flags = f"--model chat:mock --base-url {url} --sandbox bwrap --max-steps 100000"
    return [sys.executable, "-P", "-m", "autodev", "run", "Work", *flags.split(), "--check", check]


def start_autodev(repository: Path, url: str) -> subprocess.Popen[bytes]:
    return start(autodev_command(url), repository)


def start_bare_loop(repository: Path, url: str) -> subprocess.Popen[bytes]:
    return start([sys.executable, "-I", Path(__file__).with_name("bare_loop.py"), url], repository)


def request_times(launch: Launcher, repository: Path, steps: int, script: Script) -> list[float]:
    """Return the seconds from the launch to each request, up to the one that follows the last step.

    The agent is then stopped, as its verdict is not measured here.
    """
    has_finished = threading.Event()

    def next_command(step: int) -> str:
        if step < steps:
            return script(step)
        has_finished.set()
        return "sleep 1"

    with InstantModel(next_command) as model:
        started = time.perf_counter()
        with launch(repository, model.url) as process:
            while not has_finished.wait(1):
                assert process.poll() is None, f"The agent stopped after {len(model.times)} requests."
            process.terminate()
    return [moment - started for moment in model.times[: steps + 1]]


def make_small_repository(folder: Path) -> Path:
    folder.mkdir()
    (folder / "calc.py").write_text("total = 0\n")
    commit_all(folder)
    return folder


def make_large_repository(folder: Path, files: int) -> Path:
    """Make a packed repository of small Python files, with a build's ignored output in proportion to their number."""
    contents = {".gitignore": "build/\n"}
    for number in range(files):
        path = f"package{number // 1000}/part{number // 20}/module{number}.py"
        contents[path] = f"def function{number}():\n    return {number}\n" * 20
    stream = ["commit refs/heads/main\ncommitter Benchmark <benchmark@example.com> 0 +0000\ndata 5\nStart\n"]
    stream += [f"M 644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in contents.items()]
    folder.mkdir()
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "fast-import", "--quiet", "--depth=0", stdin="".join(stream).encode())
    git(folder, "reset", "--quiet", "--hard")
    for number in range(IGNORED_FILES * files // FILES):
        output = folder / f"build/{number // 100}/{number}.o"
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(b"o" * (IGNORED_BYTES // IGNORED_FILES))
    return folder


def count_git_processes(folder: Path) -> str:
    """Count them on the host and in the sandboxes, in a run that edits a file, stops, and is verified."""
    repository = make_small_repository(folder / "counted")
    trace = folder / "trace"
    strace = ["strace", "--follow-forks", "--trace=execve", "--successful-only", f"--output={trace}"]
    with InstantModel(lambda step: "echo 'total = 1' > calc.py" if step == 0 else None) as model:
        exit_code = start([*strace, *autodev_command(model.url, "grep -q 1 calc.py")], repository).wait()
    assert exit_code == 0
    assert len(model.times) == 2
    count = len(re.findall(r'execve\("[^"]*/git(?:-[\w-]+)?"', trace.read_text()))
    return f"| Git processes in a run of two steps | {count} | | | 20 |"


def compare_long_with_short_run(folder: Path) -> str:
    """One step in ten edits a file. Nothing is compacted, so each request carries the whole history."""
    repository = make_small_repository(folder / "long")

    def script(step: int) -> str:
        return f"echo {step} > notes" if step % 10 == 0 else f"echo {step}"

    def seconds(launch: Launcher, steps: int) -> float:
        times = request_times(launch, repository, steps, script)
        return times[-1] - times[0]

    cells = []
    for launch in (start_autodev, start_bare_loop):
        short = median(seconds(launch, SHORT_RUN) for _ in range(SHORT_RUNS))
        long = seconds(launch, LONG_RUN)
        cells.append(f"{long / short:.1f} times ({long:.1f} s against {short:.2f} s)")
    return f"| {LONG_RUN:,} steps against {SHORT_RUN} | {cells[0]} | Bare loop: {cells[1]} | | 11 times |"


def time_editing_step(folder: Path, tree: Path) -> str:
    """Each step adds a line to a Python file, and so waits for that file's lint and for a snapshot."""
    repository = folder / "clone"
    git(folder, "clone", "--quiet", tree, repository)
    name = os.fsdecode(git(repository, "ls-files", "-z", "*.py").split(b"\0")[0])
    time.sleep(1)  # git rereads every file that is as new as its index
    git(repository, "status")
    status = median(seconds_of_git(repository, "status") for _ in range(EDITS))
    times = request_times(start_autodev, repository, EDITS, lambda step: f"echo '# {step}' >> {shlex.quote(name)}")
    step = median(later - earlier for earlier, later in pairwise(times))
    reference = f"`git status`: {status * 1000:.0f} ms"
    return f"| An editing step on {tree.name} | {step * 1000:.0f} ms | {reference} | {step / status:.2f} | 1.5 |"


def time_first_step(folder: Path, files: int) -> str:
    """The first step has ended when the second request arrives. The user's files are in the page cache."""
    repository = make_large_repository(folder / "large", files)
    os.sync()  # so that neither contender waits for the other's files to be written
    worktree = seconds_of_git(repository, "worktree", "add", "--detach", folder / "worktree")
    os.sync()
    # git reads one pack and AutoDev reads every file, so a disk's latency would count against AutoDev alone.
    git(repository, "grep", "--files-without-match", "def")
    first_request, first_step = request_times(start_autodev, repository, 1, lambda _: "ls")
    figure = f"{first_step:.1f} s (first request at {first_request:.1f} s)"
    reference = f"`git worktree add`: {worktree:.1f} s"
    name = f"Launch to the end of the first step, with {files:,} files"
    return f"| {name} | {figure} | {reference} | {first_step / worktree:.2f} | 1 |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tree", type=Path, help="a git repository such as Django's, which is cloned to be edited")
    parser.add_argument("--files", type=int, default=FILES, help="the size of the large tree")
    options = parser.parse_args()
    print("| | AutoDev | Reference | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        print(count_git_processes(folder), flush=True)
        print(compare_long_with_short_run(folder), flush=True)
        if options.tree:
            print(time_editing_step(folder, options.tree.resolve()), flush=True)
        # This comes last, as a disk can stay slow for a while after so many files.
        print(time_first_step(folder, options.files), flush=True)


if __name__ == "__main__":
    main()
