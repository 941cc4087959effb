"""The words of code and of prose, in a form that lets the two meet."""

import re
from functools import lru_cache

_IDENTIFIER = re.compile(r"[^\W\d]\w{1,60}")
_PART = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[^\W\dA-Z_]+\d*")


def identifiers(text: str) -> list[str]:
    return _IDENTIFIER.findall(text)


def words(text: str) -> str:
    """get_user and getUser both give "getuser get user"."""
    return " ".join(map(_spelled_out, identifiers(text)))


def is_compound(identifier: str) -> bool:
    """So it is a name in the code, and no word of prose."""
    return " " in _spelled_out(identifier)


@lru_cache(maxsize=2**16)
def _spelled_out(identifier: str) -> str:
    parts = [part.lower() for part in _PART.findall(identifier)]
    return " ".join(["".join(parts), *parts] if len(parts) > 1 else parts)
