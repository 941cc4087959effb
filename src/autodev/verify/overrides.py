"""The commands that the rules give in place of the detected ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_PLACEHOLDER = re.compile(r"""(?<!\$)(["']?)\{(path|args|target)\}\1""")
# These make no sense without their arguments, so a command that has no place for them gets them at its end.
_APPENDED = {"run": " {path} {args}", "syntax": " {path}"}


@dataclass(frozen=True)
class Overrides:
    templates: Mapping[str, str]

    def command(self, name: str, **quoted: str) -> str | None:
        """The values are already quoted for the shell, so any quotes around a placeholder go."""
        if not (template := self.templates.get(name)):
            return None
        template += "" if _PLACEHOLDER.search(template) else _APPENDED.get(name, "")
        return _PLACEHOLDER.sub(lambda match: quoted.get(match[2], ""), template).strip()
