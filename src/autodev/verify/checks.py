"""A check: one command whose exit code says whether the project works."""

import re
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from autodev.core.errors import UsageError
from autodev.core.outcome import CheckRun, CheckStatus
from autodev.sandbox.protocol import Sandbox

_PYTEST = "python3 -m pytest -q --tb=short"
_PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*\.py|[^/]*_test\.py|conftest\.py|pytest\.ini)$")
_PYTHON_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini")
_NOT_EXECUTABLE, _NOT_FOUND, _PYTEST_FOUND_NOTHING = 126, 127, 5
# How `python -m` says it, as opposed to an import that fails in the project's code.
_NO_SUCH_MODULE = re.compile(r"\A\S*python[\d.]*: No module named \S+\s*\Z")


@dataclass(frozen=True)
class Check:
    command: str
    named: bool  # by the user, rather than detected

    async def run(self, sandbox: Sandbox, timeout: float, output_bytes: int) -> CheckRun:
        started = time.monotonic()
        result = await sandbox.execute(self.command, timeout)
        output = result.output.excerpt(output_bytes)
        seconds = round(time.monotonic() - started, 3)
        return CheckRun(self._status(result.exit_code, output), result.exit_code, seconds, output)

    def _status(self, exit_code: int | None, output: str) -> CheckStatus:
        if exit_code is None:
            return "timed_out"
        if exit_code == 0:
            return "passed"
        if exit_code in (_NOT_EXECUTABLE, _NOT_FOUND) or _NO_SUCH_MODULE.match(output):
            return "not_runnable"
        return "no_tests" if exit_code == _PYTEST_FOUND_NOTHING and "pytest" in self.command else "failed"


def validate_check(command: str) -> None:
    if not command.strip():
        raise UsageError("--check is empty, and would always pass. Give it a command.")
    parsed = subprocess.run(["bash", "--norc", "-O", "extglob", "-n", "-c", command], env={}, capture_output=True)
    if parsed.returncode:
        cause = parsed.stderr.decode(errors="replace").partition("\n")[0].split(": ", 3)[-1]
        raise UsageError(f"The check `{command}` is not valid bash: {cause}. Look at its quoting.")


def detect_checks(files: Iterable[str], folder: str) -> tuple[Check, ...]:
    """pytest, from the nearest project at or above `folder` that has tests. Paths are relative to the repository."""
    paths = set(files)
    tests = [PurePosixPath(path) for path in paths if _PYTEST_FILE.search(path)]
    for levels, place in enumerate(PurePosixPath(folder, "_").parents):
        is_project = not place.name or any(str(place / name) in paths for name in _PYTHON_PROJECT_FILES)
        if is_project and any(test.is_relative_to(place) for test in tests):
            return (Check(f"cd {'../' * levels} && {_PYTEST}" if levels else _PYTEST, named=False),)
    return ()


def describe(run: CheckRun) -> str:
    """Words that follow the check's command."""
    return {
        "passed": "passes",
        "failed": f"fails (exit code {run.exit_code})",
        "timed_out": "times out",
        "not_runnable": "cannot start",
        "no_tests": "finds no tests",
    }[run.status]
