"""Finding keys and addresses, and keeping keys out of everything that is stored or shown."""

import os
import re
from urllib.parse import urlsplit

from autodev.core.errors import UsageError
from autodev.core.masking import Mask
from autodev.models.providers import PROVIDERS

HIDDEN = "[key]"
NO_KEY = "no-key-was-set"  # the SDKs refuse an empty one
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


def key_mask() -> Mask:
    values = (os.environ.get(variable, "").strip() for provider in PROVIDERS.values() for variable in provider.keys)
    return Mask(dict.fromkeys(filter(_REAL_LOOKING.fullmatch, values), HIDDEN))
