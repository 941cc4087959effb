"""SWE-bench tasks, built from a source archive and a recipe, and graded by their own tests."""

import asyncio
import hashlib
import json
import re
import shlex
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.harness import commit_all, run_sandboxed

Task = dict[str, Any]
# How pytest, Django's runner and SymPy's each report a test that passed.
_PASSED = (r"^PASSED (\S+)", r"^(.+?) \.\.\. ok$", r"^(test_\w+) ok\b")


def build(task: Task, repository: Path) -> None:
    """A git repository with the project installed, editable, in its own ignored `.venv`."""
    if (repository / ".git/built").exists():
        return
    repository.mkdir(parents=True, exist_ok=True)

    def shell(command: str) -> None:
        done = subprocess.run(["bash", "-ec", command], cwd=repository, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{task['instance_id']}: `{command}` failed:\n{done.stderr[-2000:]}")

    activate = "source .venv/bin/activate"
    shell(f"python{task['python']} -m venv .venv; {activate}; pip install {shlex.join(task['pip'])}")
    with tempfile.TemporaryDirectory() as downloads:
        only_source = "--no-deps --no-binary :all: --no-build-isolation"
        shell(f"{activate}; pip download {only_source} -d {downloads} {shlex.quote(task['sdist'])}")
        (archive,) = Path(downloads).iterdir()
        if hashlib.sha256(archive.read_bytes()).hexdigest() != task["sdist_sha256"]:
            raise SystemExit(f"{archive.name} does not have the recipe's checksum.")
        with tarfile.open(archive) as sources:
            sources.extractall(Path(downloads, "tree"), filter="data")
        shell(f"cp -a {downloads}/tree/*/. .")
    shell(f"{activate}; {task['install']}; git init -q; echo .venv >> .git/info/exclude")
    commit_all(repository)
    (repository / ".git/built").touch()


def is_resolved(task: Task, repository: Path, patch: str) -> bool:
    """Leaves the repository as it found it."""

    def git(*arguments: str, stdin: str = "", check: bool = True) -> None:
        subprocess.run(["git", *arguments], cwd=repository, input=stdin, text=True, check=check, capture_output=True)

    try:
        git("apply", "--allow-empty", stdin=patch)
        for path in re.findall(r"^\+\+\+ b/(.+)$", task["test_patch"], re.MULTILINE):
            (repository / path).unlink(missing_ok=True)
            git("checkout", "--", path, check=False)
        git("apply", stdin=task["test_patch"])
        report = asyncio.run(run_sandboxed(repository, task["test_command"])).output.head.decode(errors="replace")
    finally:
        git("reset", "--hard")
        git("clean", "-fd")
    passed = {name for pattern in _PASSED for name in re.findall(pattern, report, re.MULTILINE)}
    return passed >= {*json.loads(task["FAIL_TO_PASS"]), *json.loads(task["PASS_TO_PASS"])}
