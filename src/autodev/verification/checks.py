"""The commands that a user gives: checks, and the commands in the rules that replace detected ones."""

import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from autodev.core.errors import UsageError

_PLACEHOLDER = re.compile(r"""(?<!\$)(["']?)\{(?P<name>path|args|target)\}\1""")
# These commands make no sense without their arguments, so a template with no placeholder gets them at its end.
_DEFAULT_PLACEHOLDERS = {"run": " {path} {args}", "syntax": " {path}"}


@dataclass(frozen=True)
class Check:
    """A shell command that says whether the project works."""

    command: str
    named: bool  # the user gave it; otherwise it was detected


def validate_check(command: str) -> None:
    """Raise `UsageError` if a check is empty or is not valid bash. The command is parsed, and never run."""
    if not command.strip():
        raise UsageError("A check is empty, and would always pass. Give it a command.")
    parsed = subprocess.run(["bash", "--norc", "-O", "extglob", "-n", "-c", command], env={}, capture_output=True)
    if parsed.returncode:
        first_line = parsed.stderr.decode(errors="replace").partition("\n")[0]
        cause = first_line.split(": ", 3)[-1]  # it follows "bash: -c: line 1: "
        raise UsageError(f"`{command}` is not valid bash: {cause}. Look at its quoting.")


@dataclass(frozen=True)
class CommandOverrides:
    """The `commands` of the rules: templates that replace the detected build, run, test, syntax and lint commands."""

    templates: Mapping[str, str]

    def command(self, name: str, **quoted_values: str) -> str | None:
        """Fill in the named template, or return None if the rules have none.

        The values are already quoted for the shell, so any quotes around a placeholder are removed.
        """
        template = self.templates.get(name)
        if not template:
            return None
        if not _PLACEHOLDER.search(template):
            template += _DEFAULT_PLACEHOLDERS.get(name, "")
        return _PLACEHOLDER.sub(lambda match: quoted_values.get(match["name"], ""), template).strip()
