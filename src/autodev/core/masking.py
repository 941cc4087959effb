"""Taking secrets out of anything that is stored, shown or sent to a model."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import Enum
from typing import Any, TypeVar

from autodev.core.settings import Settings

T = TypeVar("T")
MIN_SECRET_LENGTH = 6  # a value such as "1" or "true" is in every file


@dataclass(frozen=True)
class Mask:
    labels: Mapping[str, str]  # what stands for each secret
    spared: Collection[str] = ()  # the names of fields to leave alone

    def __call__(self, value: T) -> T:
        masked: T = self._mask(value, sorted(self.labels, key=len, reverse=True)) if self.labels else value
        return masked

    def _mask(self, value: Any, secrets: list[str]) -> Any:
        def masked(parts: Mapping[str, Any]) -> dict[str, Any]:
            return {name: part if name in self.spared else self._mask(part, secrets) for name, part in parts.items()}

        if isinstance(value, str) and not isinstance(value, Enum):
            for secret in secrets:
                value = value.replace(secret, self.labels[secret]) if secret in value else value
        elif isinstance(value, tuple | list):
            return type(value)(self._mask(item, secrets) for item in value)
        elif isinstance(value, dict):
            return masked(value)
        elif is_dataclass(value) and not isinstance(value, type):
            return replace(value, **masked({field.name: getattr(value, field.name) for field in fields(value)}))
        return value


def secret_values(settings: Settings) -> dict[str, str]:
    """The name of each. A line of a longer value counts too, as output is cut and numbered by lines."""
    names = (*settings.variables, *(name for server in settings.servers for name in server.variables))
    values = {name: os.environ.get(name, "") for name in names}
    parts = ((part.strip(), name) for name, value in values.items() for part in (value, *value.splitlines()))
    return {part: name for part, name in parts if len(part) >= MIN_SECRET_LENGTH}
