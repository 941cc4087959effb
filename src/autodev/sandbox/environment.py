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
# Without a network, package managers should use their caches or fail at once.
OFFLINE = {
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "MAVEN_ARGS": "--offline",
    "PIP_RETRIES": "0",
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
}


def export_script(variables: Mapping[str, str]) -> str:
    """Return a script that exports `variables`. On a command line, the host's other users could see the values."""
    return "".join(f"export {name}={quote(value)}\n" for name, value in variables.items())


def activation_script(root: str, folder: str) -> str:
    """Return a script that puts the project's programs first on PATH. Those nearest to `folder` take precedence."""
    start = PurePosixPath(folder)
    nearest_first = [path for path in (start, *start.parents) if path.is_relative_to(root)]
    node_folders = " ".join(quote(f"{path}/node_modules/.bin") for path in reversed(nearest_first))
    venvs = " ".join(quote(f"{path}/{name}") for path in nearest_first for name in VIRTUAL_ENVIRONMENTS)
    # `bin/python` is tested, because in a container an environment from the host may have lost its interpreter.
    return f"""
for found in {node_folders}; do
    if [ -d "$found" ]; then PATH=$found:$PATH; fi
done
for found in {venvs}; do
    if [ -f "$found/pyvenv.cfg" ] && [ -x "$found/bin/python" ]; then
        export VIRTUAL_ENV=$found PATH=$found/bin:$PATH
        break
    fi
done
"""
