"""The variables that commands start with. None of the user's pass through, unless the rules name them."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from shlex import quote

VIRTUAL_ENVIRONMENTS = (".venv", "venv", "env", ".env")
# Nobody is at the keyboard, so nothing should wait for them.
UNATTENDED = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "PAGER": "cat",
    "EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "UV_NO_SYNC": "1",
    "npm_config_update_notifier": "false",
}
OFFLINE = {
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "MAVEN_ARGS": "--offline",
    "PIP_RETRIES": "0",
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
}


def exporting(variables: Mapping[str, str]) -> str:
    """As a script. On a command line, values would show to the host's other users."""
    return "".join(f"export {name}={quote(value)}\n" for name, value in variables.items())


def activation(root: str, folder: str) -> str:
    """A script that puts the project's own programs first on PATH, the nearest to `folder` foremost."""
    places = [place for place in PurePosixPath(folder, "_").parents if place.is_relative_to(root)]
    modules = " ".join(quote(f"{place}/node_modules/.bin") for place in reversed(places))
    venvs = " ".join(quote(f"{place}/{name}") for place in places for name in VIRTUAL_ENVIRONMENTS)
    # In a container, an environment of the host's may have lost its interpreter.
    return f"""
for found in {modules}; do if [ -d "$found" ]; then PATH=$found:$PATH; fi; done
for found in {venvs}; do
    if [ -f "$found/pyvenv.cfg" ] && [ -x "$found/bin/python" ]; then
        export VIRTUAL_ENV=$found PATH=$found/bin:$PATH; break
    fi
done
"""
