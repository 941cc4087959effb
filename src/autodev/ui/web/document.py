"""The page itself: one file with its styles and scripts inside, whether it is served or shared."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

_SCRIPTS = "dom words source diff entries follow timeline changes evidence attempts usage run runs app"


def document(data: str | None = None) -> str:
    """With `data`, which is JSON that is safe in a script element, the page needs no server."""
    return _asset("page.html").format(
        policy=policy(served=data is None), style=_asset("style.css"), script=_script(), data=data or "null"
    )


def policy(served: bool) -> str:
    """Only this very script and style apply, and no string can become markup."""
    return (
        f"default-src 'none'; script-src {_hash(_script())}; style-src {_hash(_asset('style.css'))}; img-src data:; "
        f"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'" + "; connect-src 'self'" * served
    )


def _script() -> str:
    return "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS.split())])


@cache
def _asset(name: str) -> str:
    # ASCII, so that the hashes hold whatever the encoding of standard output is.
    return (files("autodev.ui.web") / "assets" / name).read_text("ascii")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
