"""Finding keys and addresses, and keeping keys out of everything that is stored or shown."""

import os
import re
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

from autodev.core.errors import UsageError

T = TypeVar("T")

HIDDEN = "[key]"
NO_KEY = "no-key-was-set"  # the SDKs refuse an empty one
_VARIABLES = (
    *("AUTODEV_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "OPENAI_API_KEY"),
    *("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    *("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
)
# A stand-in such as "ollama" or "EMPTY" is also a word in the project's files, which must reach the model whole.
_REAL_LOOKING = re.compile(r"sk-.{4,}|(?=.*\d).{8,}|.{16,}")


def find_key(*variables: str) -> str:
    """From the first variable that is set, or nothing."""
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise UsageError(f"{variable} holds a line break or a non-ASCII character. Copy the key again.")
            return key
    return ""


def find_address(given: str | None, variable: str = "") -> str | None:
    url = given or os.environ.get(variable) or None
    if url and not is_web_address(url):
        raise UsageError(
            f"The base URL{'' if given else f' in {variable}'} is not valid. It should look like http://localhost:8000/v1."
        )
    return url


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return url.isprintable() and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def without_credentials(url: str) -> str:
    return re.sub(r"\?.+", f"?{HIDDEN}", re.sub(r"//[^/]*@", f"//{HIDDEN}@", url))


class KeyHider:
    def __init__(self) -> None:
        values = (os.environ.get(variable, "").strip() for variable in _VARIABLES)
        self._keys = sorted(filter(_REAL_LOOKING.fullmatch, values), key=len, reverse=True)

    def __call__(self, value: T) -> T:
        hidden: T = self._hide(value) if self._keys else value
        return hidden

    def _hide(self, value: Any) -> Any:
        if isinstance(value, str):
            for key in self._keys:
                value = value.replace(key, HIDDEN) if key in value else value
        elif isinstance(value, tuple | list):
            return type(value)(map(self._hide, value))
        elif isinstance(value, dict):
            return {name: self._hide(item) for name, item in value.items()}
        elif is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{field.name: self._hide(getattr(value, field.name)) for field in fields(value)})
        return value
