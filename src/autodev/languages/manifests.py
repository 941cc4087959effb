"""Reads manifests, the files that declare a project's dependencies, in any language."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from autodev.languages.base import Files
from autodev.languages.registry import PROJECT_TYPES, belongs_to_tests, is_lock_file, is_manifest, splitter_for

_MAX_ENTRY_LENGTH = 80
_FIXTURE_FOLDER = re.compile(r"fixtures?_*/|(^|/)(test)?data/")
# An entry is only ever shown in a message, so one rough reading serves TOML, JSON, XML and plain lists alike.
_ENTRY_SEPARATOR = re.compile(r"""[\n\[\]{}()]|(?<=["']),|(?=<[a-z])""")
_ENTRY_SYNTAX = re.compile(r"""^\s*(<artifactId>|require )|</\w+>|["']""")
_METADATA = re.compile(
    r'\s*"?(name|version|private|description|license|main|module|types?|readme|edition)"?\s*[=:](?!=)'
)
_NOT_AN_ENTRY = re.compile(
    r"^\s*#|^\W*$|[=:]\s*$|^\s*</?(?!artifactId)\w|^[\w.-]*dependencies$|^require\s*$", re.IGNORECASE
)


def inputs_of_setup(files: Files, commands: Sequence[str]) -> list[str]:
    """Return the files that the setup commands may read: manifests, lock files, and any file that a command names."""
    words = {posixpath.normpath(word) for command in commands for word in re.findall(r"""[^\s"';&|()<>=]+""", command)}
    if "make" in words:
        words.add("Makefile")
    found = set()
    pending = [path for path in files.paths if path in words or _declares_dependencies(path, files)]
    while pending:
        path = pending.pop()
        if path in files.paths and path not in found:
            found.add(path)
            pending += _included_by(path, files)
    return sorted(found)


def may_be_included(path: str) -> bool:
    """Whether a manifest could include this file, as one requirements file includes another."""
    return any(path.endswith(kind.includable_suffixes) for kind in PROJECT_TYPES)


def dependency_section(path: str, content: bytes) -> str:
    """Return a file's content for comparison, without any test runner's settings. Those call for no new install."""
    splitter = splitter_for(path)
    if content and splitter and is_manifest(path):
        with suppress(ValueError, RecursionError):
            dependencies, _ = splitter.split(content)
            return repr(dependencies)
    return repr(content)


def new_entries(path: str, old: bytes, new: bytes) -> list[str]:
    """Return the entries that a manifest has gained, as it spells them, such as `requests>=2`."""
    if is_lock_file(path) or dependency_section(path, old) == dependency_section(path, new):
        return []
    if splitter := splitter_for(path):
        with suppress(ValueError, RecursionError):
            new = splitter.join(splitter.split(new)[0], splitter.split(old)[1])  # a new script is no dependency
    old_entries = set(_entries(old))
    return [entry[:_MAX_ENTRY_LENGTH] for entry in dict.fromkeys(_entries(new)) if entry not in old_entries]


def _declares_dependencies(path: str, files: Files) -> bool:
    """Whether a file is a manifest of the project, and not one among a test's data."""
    return is_manifest(path) and not (_FIXTURE_FOLDER.search(path) and belongs_to_tests(path, files))


def _included_by(path: str, files: Files) -> Iterator[str]:
    for kind in PROJECT_TYPES:
        if path.endswith(kind.includable_suffixes):
            for name in kind.included_manifests(files.read(path)):
                yield posixpath.normpath(posixpath.join(posixpath.dirname(path), name))


def _entries(content: bytes) -> Iterator[str]:
    for piece in _ENTRY_SEPARATOR.split(content.decode("utf-8-sig", errors="replace")):
        if not _NOT_AN_ENTRY.search(piece) and not _METADATA.match(piece):
            yield _ENTRY_SYNTAX.sub("", piece).strip(" ,\t\r")
