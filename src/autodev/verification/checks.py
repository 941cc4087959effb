"""A check: one command that says whether the project works.

The commands that the rules give in place of the detected ones.
"""

import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from autodev.core.errors import UsageError

_PLACEHOLDER = re.compile(r"""(?<!\$)(["']?)\{(path|args|target)\}\1""")
# These make no sense without their arguments, so a command that has no place for them gets them at its end.
_APPENDED = {"run": " {path} {args}", "syntax": " {path}"}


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


@dataclass(frozen=True)
class CommandOverrides:
    templates: Mapping[str, str]

    def command(self, name: str, **quoted: str) -> str | None:
        """The values are already quoted for the shell, so any quotes around a placeholder go."""
        if not (template := self.templates.get(name)):
            return None
        template += "" if _PLACEHOLDER.search(template) else _APPENDED.get(name, "")
        return _PLACEHOLDER.sub(lambda match: quoted.get(match[2], ""), template).strip()
