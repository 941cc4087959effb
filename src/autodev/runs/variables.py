"""The variables that `sandbox.env` passes in, and the masking of their values."""

import os
from collections.abc import Callable, Iterator
from typing import TypeVar

from autodev.core.masking import Mask
from autodev.core.settings import Settings
from autodev.models.keys import key_mask

T = TypeVar("T")
_SHORTEST = 6  # a value such as "1" or "true" is in every file
# A value may be an ordinary word, and a run could not be read back with these changed.
_STRUCTURE = (
    *("type", "settings", "origin", "run_id", "repository", "folder", "tree", "head", "source", "model", "agent"),
    *("id", "call_id", "name", "role", "status", "ending", "signature", "tools", "images", "requests"),
)


def passed_in(settings: Settings) -> dict[str, str]:
    given = (entry.partition("=") for entry in settings.variables)
    return {name: value if sign else os.environ[name] for name, sign, value in given if sign or name in os.environ}


def secret_values(settings: Settings) -> dict[str, str]:
    """The name of each. A line of a longer value counts too, as output is cut and numbered by lines."""
    names = (*settings.variables, *(name for server in settings.servers for name in server.variables))
    values = {name: os.environ.get(name, "") for name in names}
    parts = ((part.strip(), name) for name, value in values.items() for part in (value, *value.splitlines()))
    return {part: name for part, name in parts if len(part) >= _SHORTEST}


def masking(settings: Settings) -> Callable[[T], T]:
    keys, variables = key_mask(), Mask({v: f"[${name}]" for v, name in secret_values(settings).items()}, _STRUCTURE)
    return lambda value: variables(keys(value))


def warnings(settings: Settings) -> Iterator[str]:
    for name in (entry for entry in settings.variables if "=" not in entry):
        if name not in os.environ:
            yield f"sandbox.env names {name}, which is not set."
        elif name not in secret_values(settings).values():
            yield f"{name} is not masked, as it has under {_SHORTEST} characters."
