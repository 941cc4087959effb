"""Taking secrets out of anything that is stored, shown or sent to a model."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import Enum
from typing import Any, TypeVar

from autodev.core.exam import Exam
from autodev.core.results import Acceptance, Evidence
from autodev.core.settings import Settings

T = TypeVar("T")
MIN_SECRET_LENGTH = 6  # a value such as "1" or "true" is in every file
# The keys of any other dict are structure. These are the names of tests, whose parameters may hold a secret.
_FIELDS_KEYED_BY_TEST: dict[type, tuple[str, ...]] = {
    Evidence: ("messages",),
    Acceptance: ("messages", "sources", "contradicted"),
    Exam: ("discarded",),
}


@dataclass(frozen=True)
class Mask:
    """Replaces each secret with a label, in a string or at any depth of lists, dicts and dataclasses."""

    labels: Mapping[str, str]  # by secret
    skipped_fields: Collection[str] = ()

    def __call__(self, value: T) -> T:
        if not self.labels:
            return value
        # The longest goes first, as one secret may be a part of another.
        masked: T = self._mask(value, sorted(self.labels, key=len, reverse=True))
        return masked

    def _mask(self, value: Any, secrets: list[str]) -> Any:
        if isinstance(value, str) and not isinstance(value, Enum):
            for secret in secrets:
                value = value.replace(secret, self.labels[secret])
            return value
        if isinstance(value, tuple | list):
            return type(value)(self._mask(item, secrets) for item in value)
        if isinstance(value, dict):
            return self._mask_fields(value, secrets)
        if is_dataclass(value) and not isinstance(value, type):
            by_name = {field.name: getattr(value, field.name) for field in fields(value)}
            for name in _FIELDS_KEYED_BY_TEST.get(type(value), ()):
                by_name[name] = {self._mask(test, secrets): text for test, text in by_name[name].items()}
            return replace(value, **self._mask_fields(by_name, secrets))
        return value

    def _mask_fields(self, by_name: Mapping[str, Any], secrets: list[str]) -> dict[str, Any]:
        return {
            name: value if name in self.skipped_fields else self._mask(value, secrets)
            for name, value in by_name.items()
        }


def secret_values(settings: Settings) -> dict[str, str]:
    """Return the values of the variables that the run passes on, each with its variable's name.

    Each line of a longer value is a secret too, because output is cut and numbered by lines.
    """
    names = list(settings.variables)
    for server in settings.servers:
        names += server.variables
    secrets = {}
    for name in names:
        value = os.environ.get(name, "")
        for part in (value, *value.splitlines()):
            if len(part.strip()) >= MIN_SECRET_LENGTH:
                secrets[part.strip()] = name
    return secrets


def leaked_variables(text: str, secrets: Mapping[str, str]) -> list[str]:
    """Return the names of the variables whose values are in the text. `secrets` comes from `secret_values`."""
    return sorted({name for value, name in secrets.items() if value in text})
