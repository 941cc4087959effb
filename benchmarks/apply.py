"""The time that `apply` and `apply --undo` take for many files, beside `git apply` on the same patch.

The user has changed another line of every file, so `apply` has to merge each one. `git apply` only has to find the
hunk's context, and it neither syncs nor keeps what it replaces. CPU time includes that of child processes.

    python -m benchmarks.apply [FILES]...
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from autodev.workspace.apply.patch import apply_patch, undo_patch
from autodev.workspace.git.client import Git
from autodev.workspace.git.objects import SnapshotStore

FILES_PER_FOLDER = 100
LINES = 40


def contents(count: int, *changed_lines: int) -> dict[str, bytes]:
    """Return `count` files that all differ, by path, with the given lines changed."""
    files = {}
    for number in range(count):
        lines = [f"value_{line} = {number}\n" for line in range(LINES)]
        for line in changed_lines:
            lines[line] = f"changed_{line} = {number}\n"
        files[f"package_{number // FILES_PER_FOLDER}/module_{number}.py"] = "".join(lines).encode()
    return files


def store_tree(trees: SnapshotStore, branch: str, files: dict[str, bytes]) -> str:
    stream = [b"commit refs/heads/%b\ncommitter a <a> 0 +0000\ndata 0\n" % branch.encode()]
    stream += [b"M 100644 inline %b\ndata %d\n%b\n" % (path.encode(), len(data), data) for path, data in files.items()]
    trees.git("fast-import", "--quiet", stdin=b"".join(stream))
    return trees.tree_of(branch)


def assert_holds(repository: Path, files: dict[str, bytes]) -> None:
    assert all((repository / path).read_bytes() == content for path, content in files.items())


def report(count: int, name: str, action: Callable[[], object]) -> None:
    cpu_before = sum(os.times()[:4])
    started = time.perf_counter()
    action()
    seconds = time.perf_counter() - started
    print(f"{count:>7,} files  {name:<13}{sum(os.times()[:4]) - cpu_before:6.2f} s of CPU {seconds:7.2f} s", flush=True)


def measure(folder: Path, count: int) -> None:
    repository = folder / "repository"
    journal = folder / "run/applied.json"
    journal.parent.mkdir()
    Git.isolated(folder)("init", "--quiet", "--bare", "trees")
    Git.isolated(folder)("init", "--quiet", "repository")
    trees = SnapshotStore(folder / "trees")
    old = store_tree(trees, "old", contents(count))
    new = store_tree(trees, "new", contents(count, 5))
    patch = trees.patch(old, new)
    users = contents(count, 30)
    merged = contents(count, 5, 30)
    for path, content in users.items():
        (repository / path).parent.mkdir(exist_ok=True)
        (repository / path).write_bytes(content)
    os.sync()

    report(count, "apply", lambda: apply_patch(repository, trees, old, new, journal))
    assert_holds(repository, merged)
    report(count, "apply --undo", lambda: undo_patch(repository, journal))
    assert_holds(repository, users)
    report(count, "git apply", lambda: subprocess.run(["git", "apply"], cwd=repository, input=patch, check=True))
    assert_holds(repository, merged)


def main() -> None:
    for count in map(int, sys.argv[1:] or (5_000, 50_000)):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder).resolve(), count)


if __name__ == "__main__":
    main()
