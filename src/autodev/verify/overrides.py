"""The commands that the rules give in place of the detected ones."""

import re

_PLACEHOLDER = re.compile(r"""(?<!\$)(["']?)\{(path|args|target)\}\1""")


def filled(template: str, **quoted: str) -> str:
    """The values are already quoted for the shell, so any quotes around a placeholder go."""
    return _PLACEHOLDER.sub(lambda match: quoted.get(match[2], ""), template).strip()


def takes(template: str, name: str) -> bool:
    return any(match[2] == name for match in _PLACEHOLDER.finditer(template))
