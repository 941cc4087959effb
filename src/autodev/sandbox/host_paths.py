"""Where tools keep their files on the host, and reading the user's settings for those tools."""

import os
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
_XDG_VARIABLES = {".cache": "XDG_CACHE_HOME", ".config": "XDG_CONFIG_HOME", ".local/share": "XDG_DATA_HOME"}
_MACOS_FOLDERS = {".cache": "Library/Caches", ".config": "Library/Application Support"}
_MACOS_FOLDERS[".local/share"] = _MACOS_FOLDERS[".config"]
_MAX_SETTINGS_BYTES = 2**20


def user_path(default: str, variable: str = "") -> Path:
    """Return the path that `variable` names, or else `default` in the home folder, which an XDG variable may move."""
    if value := os.environ.get(variable):
        return Path(os.path.expanduser(value))
    for folder, xdg_variable in _XDG_VARIABLES.items():
        if not default.startswith(f"{folder}/"):
            continue
        rest = default.removeprefix(f"{folder}/")
        if value := os.environ.get(xdg_variable):
            return Path(value, rest)
        if sys.platform == "darwin" and (Path.home() / _MACOS_FOLDERS[folder] / rest).exists():
            return Path.home() / _MACOS_FOLDERS[folder] / rest
    return Path.home() / default


def read_text(path: Path) -> str:
    """Return the start of a regular file, or nothing if it cannot be read."""
    if not os.path.isfile(path):
        return ""
    try:
        with path.open("rb") as file:
            return file.read(_MAX_SETTINGS_BYTES).decode(errors="replace")
    except OSError:
        return ""


def read_table(path: Path, *keys: str) -> dict[str, Any]:
    """Return the table at `keys` in a TOML file. It is empty if there is none, or the file is invalid."""
    try:
        table = tomllib.loads(read_text(path))
    except (ValueError, RecursionError):
        return {}
    for key in keys:
        table = table.get(key, {})
        if not isinstance(table, dict):
            return {}
    return table


def is_within(path: Path | str, folders: Iterable[Path | str]) -> bool:
    """Tell whether `path` is in any of `folders`. Comparing text is much quicker than `Path.is_relative_to`."""
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders))
