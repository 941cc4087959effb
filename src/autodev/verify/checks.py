"""A check: one command whose exit code says whether the project works."""

import re
import subprocess
import time
from dataclasses import dataclass

from autodev.core.errors import UsageError
from autodev.core.outcome import CheckRun, CheckStatus
from autodev.sandbox.protocol import Sandbox
from autodev.sandbox.shell import Result
from autodev.verify.organizer import organize, readable

_NOT_EXECUTABLE, _NOT_FOUND, _PYTEST_FOUND_NOTHING = 126, 127, 5
# How `python -m` and Cargo say it, as opposed to an import that fails in the project's code.
_NOT_INSTALLED = re.compile(
    r"\A\S*python[\d.]*: No module named \S+\s*\Z|\Aerror: (no such command|'cargo-\w+' is not installed)"
)
# Cargo, Go, Node, Jest and Mocha exit 0 when nothing ran.
_NONE_RAN = re.compile(
    r"^(running 0 tests|[#ℹ] pass 0|Tests: +\d+ skipped, \d+ total| +0 passing.*)$|\[no test(s to run| files)\]$",  # noqa: RUF001
    re.MULTILINE,
)
_SOME_RAN = re.compile(r"^running [1-9]|^ok .*[s)]$|\b[1-9]\d* passed|^[#ℹ] pass [1-9]", re.MULTILINE)  # noqa: RUF001


@dataclass(frozen=True)
class Check:
    command: str
    named: bool  # by the user, rather than detected

    async def run(self, sandbox: Sandbox, timeout: float, output_bytes: int) -> CheckRun:
        started = time.monotonic()
        result = await sandbox.execute(self.command, timeout)
        seconds, status = round(time.monotonic() - started, 3), status_of(self.command, result)
        output = organize(result.output, output_bytes, failed=status != "passed")
        return CheckRun(status, result.exit_code, seconds, output)


def status_of(command: str, result: Result) -> CheckStatus:
    exit_code, output = result.exit_code, readable(result.output)
    if exit_code is None:
        return "timed_out"
    if exit_code == 0:
        return "no_tests" if _NONE_RAN.search(output) and not _SOME_RAN.search(output) else "passed"
    if exit_code in (_NOT_EXECUTABLE, _NOT_FOUND) or _NOT_INSTALLED.match(output):
        return "not_runnable"
    found_nothing = (exit_code == _PYTEST_FOUND_NOTHING and "pytest" in command) or "No tests were found!!!" in output
    return "no_tests" if found_nothing else "failed"


def validate_check(command: str) -> None:
    if not command.strip():
        raise UsageError("A check is empty, and would always pass. Give it a command.")
    parsed = subprocess.run(["bash", "--norc", "-O", "extglob", "-n", "-c", command], env={}, capture_output=True)
    if parsed.returncode:
        cause = parsed.stderr.decode(errors="replace").partition("\n")[0].split(": ", 3)[-1]
        raise UsageError(f"`{command}` is not valid bash: {cause}. Look at its quoting.")


def describe(run: CheckRun) -> str:
    """Words that follow the command."""
    return {
        "passed": "passes",
        "failed": f"fails (exit code {run.exit_code})",
        "timed_out": "times out",
        "not_runnable": "cannot start",
        "no_tests": "finds no tests",
    }[run.status]
