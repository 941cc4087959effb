"""A check: one command that says whether the project works."""

import subprocess
from dataclasses import dataclass

from autodev.core.errors import UsageError


@dataclass(frozen=True)
class Check:
    command: str
    named: bool  # by the user, rather than detected


def validate_check(command: str) -> None:
    if not command.strip():
        raise UsageError("A check is empty, and would always pass. Give it a command.")
    parsed = subprocess.run(["bash", "--norc", "-O", "extglob", "-n", "-c", command], env={}, capture_output=True)
    if parsed.returncode:
        cause = parsed.stderr.decode(errors="replace").partition("\n")[0].split(": ", 3)[-1]
        raise UsageError(f"`{command}` is not valid bash: {cause}. Look at its quoting.")
