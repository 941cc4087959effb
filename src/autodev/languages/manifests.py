"""The files that say which dependencies a project has."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from autodev.languages.base import Files
from autodev.languages.parts import format_of

_LOCK_FILE = r"[^/]+\.lock|package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|pylock[^/]*\.toml|go\.(?:work\.)?sum"
_MANIFEST = re.compile(
    rf"(?:^|/)(?:{_LOCK_FILE}|pyproject\.toml|setup\.(?:py|cfg)|Pipfile|environment\.ya?ml|\.python-version"
    r"|[^/]*(?:requirements|constraints)[^/]*\.(?:txt|in)|requirements/[^/]+\.(?:txt|in)|package\.json"
    r"|pnpm-workspace\.yaml|Cargo\.toml|go\.(?:mod|work)|pom\.xml|(?:build|settings)\.gradle(?:\.kts)?|Gemfile"
    r"|composer\.json)$"
)
_NOT_AN_ENTRY = re.compile(r"^\s*#|^\W*$|[=:]\s*$|^\s*</?(?!artifactId)\w|^[\w.-]*dependencies$|^require\s*$", re.I)
_INCLUDED = re.compile(r"^ *(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", re.MULTILINE)
LISTS = (".txt", ".in", ".pip")
_ENTRY_LENGTH = 80


def is_manifest(path: str) -> bool:
    return bool(_MANIFEST.search(path))


def inputs_of_setup(files: Files, commands: Sequence[str]) -> list[str]:
    """Manifests, lock files, and whatever else the commands name, such as a script."""
    named = {posixpath.normpath(word) for command in commands for word in re.findall(r"""[^\s"';&|()<>=]+""", command)}
    named |= {"Makefile"} if "make" in named else set()
    found = [path for path in files.paths if path in named or is_manifest(path)]
    for path in found:  # which grows
        for name in _INCLUDED.findall(files.read(path)) if path.endswith(LISTS) else ():
            included = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            found += [included] * (included in files.paths and included not in found)
    return sorted(found)


def dependency_section(path: str, content: bytes) -> str:
    """Without a test runner's settings, which give no cause to install anything again."""
    if content and (format := format_of(path)) and not path.endswith(".rs"):
        with suppress(ValueError, RecursionError):
            return repr(format.divide(content)[0])
    return repr(content)


def new_entries(path: str, old: bytes, new: bytes) -> list[str]:
    """What a manifest has gained, in its own words, such as `requests>=2`."""
    if re.search(rf"(?:^|/)(?:{_LOCK_FILE})$", path) or dependency_section(path, old) == dependency_section(path, new):
        return []
    before = set(_entries(old))
    return [entry[:_ENTRY_LENGTH] for entry in dict.fromkeys(_entries(new)) if entry not in before]


def _entries(content: bytes) -> Iterator[str]:
    text = content.decode("utf-8-sig", errors="replace")
    for piece in re.split(r"""[\n\[\]{}()]|(?<=["']),|(?=<[a-z])""", text):
        if not _NOT_AN_ENTRY.search(piece):
            yield re.sub(r"""^\s*(<artifactId>|require )|</\w+>|["']""", "", piece).strip(" ,\t\r")
