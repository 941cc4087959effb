"""Finds keys and server addresses, and keeps keys out of everything that is stored or shown."""

import os
import re
from urllib.parse import urlsplit

from autodev.core.errors import UsageError
from autodev.core.masking import Mask
from autodev.models.providers import PROVIDERS

KEY_PLACEHOLDER = "[key]"
NO_KEY = "no-key-was-set"  # the SDKs refuse an empty key
# A placeholder such as "ollama" or "EMPTY" is also a word in the project's files, which must reach the model whole.
_REAL_KEY = re.compile(r"sk-.{4,}|(?=.*\d).{8,}|.{16,}")


def find_key(*variables: str) -> str:
    """Return the value of the first of `variables` that is set, or an empty string."""
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise UsageError(f"{variable} holds a line break or a non-ASCII character. Copy the key again.")
            return key
    return ""


def find_address(given: str | None, variable: str = "") -> str | None:
    """Return the base URL that was given, or else the one in `variable`. Raise `UsageError` if it is not valid."""
    url = given or os.environ.get(variable)
    if not url:
        return None
    if not is_web_address(url):
        subject = "The base URL" if given else f"The base URL in {variable}"
        raise UsageError(f"{subject} is not valid. It should look like http://localhost:8000/v1.")
    return url


def is_web_address(url: str) -> bool:
    """Tell whether `url` is an HTTP or HTTPS address with a host and a usable port."""
    try:
        parts = urlsplit(url)
        return url.isprintable() and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def without_credentials(url: str) -> str:
    """Hide a URL's user name, password and query, any of which may hold a key."""
    url = re.sub(r"//[^/]*@", f"//{KEY_PLACEHOLDER}@", url)
    return re.sub(r"\?.+", f"?{KEY_PLACEHOLDER}", url)


def key_mask() -> Mask:
    """Return a mask that hides every provider's keys that are set in the environment."""
    replacements = {}
    for provider in PROVIDERS.values():
        for variable in provider.key_variables:
            key = os.environ.get(variable, "").strip()
            if _REAL_KEY.fullmatch(key):
                replacements[key] = KEY_PLACEHOLDER
    return Mask(replacements)
