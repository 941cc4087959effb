"""Finds a test's definition, and the lines of it that a patch changed.

A definition is found by the test's name and by indentation, so this works alike for every language.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from textwrap import dedent

from autodev.core.text import truncate_end
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.reports.names import without_parameters
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

_MAX_LINES = 12
_MAX_LINE_LENGTH = 200
_CONTINUES_A_DEFINITION = (")", "]", "}", "{")
_ANNOTATION = re.compile(r"\s*(@|#\[)")


@dataclass(frozen=True)
class ChangedLines:
    """The lines of a file that a patch removed and added, as two short texts."""

    path: str = ""
    old: str = ""
    new: str = ""


@dataclass(frozen=True)
class DefinitionLocation:
    """The file and the line at which a test is defined."""

    path: str
    line: int


class ChangedTestFiles:
    """The existing test files and runner settings that a patch changes. Every method blocks."""

    def __init__(self, patch: ClassifiedPatch, trees: SnapshotStore) -> None:
        self.edited_paths = patch.edited_test_files
        self._changes = patch.changed_tests
        self._trees = trees
        self._changed_numbers: dict[tuple[Blob, Blob], set[int]] = {}

    def path_of(self, test: str) -> str | None:
        """Return the changed file that defined the test before the patch, if there is one."""
        change = self._change_of(test)
        return change.path if change else None

    def changed_lines(self, test: str, new_form: str) -> ChangedLines:
        """Return what the patch changed in a test's definition.

        If that is nothing, the cause is a fixture or an expected result elsewhere. This then returns the changes to the
        test's file, or else to the patch's first changed test file.
        """
        change = self._change_of(test)
        if change:
            old = find_definition(self._lines(change.old), test)
            new = find_definition(self._lines(change.new), new_form)
            found = self._changed_within(change, old, new)
            if found.old or found.new:
                return found
        elif self._changes:
            change = self._changes[0]
        else:
            return ChangedLines()
        return self._changed_within(change, range(len(self._lines(change.old))), range(len(self._lines(change.new))))

    def _change_of(self, test: str) -> Change | None:
        candidates = [change for change in self._changes if _may_hold(change.path, test)]
        return next((change for change in candidates if find_definition(self._lines(change.old), test)), None)

    def _changed_within(self, change: Change, old: range, new: range) -> ChangedLines:
        return ChangedLines(
            change.path,
            old=self._excerpt(change.old, other=change.new, within=old),
            new=self._excerpt(change.new, other=change.old, within=new),
        )

    def _excerpt(self, blob: Blob | None, other: Blob | None, within: range) -> str:
        """Return the lines of one version of a file that are `within` a range, and that the other version lacks."""
        lines = self._lines(blob)
        indexes = list(within)
        if blob and other:
            if (blob, other) not in self._changed_numbers:
                hunks = self._trees.changed_lines(other, blob)
                self._changed_numbers[blob, other] = {number for hunk in hunks for number in hunk}
            indexes = [index for index in within if index + 1 in self._changed_numbers[blob, other]]
        changed = [lines[index].rstrip().expandtabs(4) for index in indexes if lines[index].strip()]
        shown = dedent("\n".join(changed[:_MAX_LINES])).split("\n")
        if len(changed) > _MAX_LINES:
            shown.append(f"... and {len(changed) - _MAX_LINES:,} more")
        return "\n".join(truncate_end(line, _MAX_LINE_LENGTH) for line in shown)

    def _lines(self, blob: Blob | None) -> list[str]:
        return self._lines_by_blob[blob] if blob else []

    @cached_property
    def _lines_by_blob(self) -> dict[Blob, list[str]]:
        blobs = {blob for change in self._changes for blob in (change.old, change.new) if blob}
        return {blob: text.decode(errors="replace").split("\n") for blob, text in self._trees.read(blobs).items()}


def locate_tests(tests: Sequence[str], trees: SnapshotStore, tree: str) -> dict[str, DefinitionLocation]:
    """Return where each test is defined. One is left out if no file defines it, or if several may. This blocks."""
    if not tests:
        return {}
    blobs = {path: Blob(0, content_id) for path, content_id in trees.blobs(tree).items()}
    candidates = {test: [path for path in blobs if _may_hold(path, test)] for test in tests}
    contents = trees.read({blobs[path] for paths in candidates.values() for path in paths})
    locations = {}
    for test, paths in candidates.items():
        found = [
            DefinitionLocation(path, definition.start + 1)
            for path in paths
            if (definition := find_definition(contents[blobs[path]].decode(errors="replace").split("\n"), test))
        ]
        if len(found) == 1:
            locations[test] = found[0]
    return locations


def find_definition(lines: Sequence[str], test: str) -> range:
    """Return the indexes of the lines that define a test, with its decorators. The range is empty if none does."""
    *parents, short_name = _name_parts(test)
    start = 0
    for parent in parents:
        # Two classes may each have a test of this name.
        found = _line_that_declares(lines, parent, start)
        if found is not None and _line_that_declares(lines, short_name, found) is not None:
            start = found
    first = _line_that_declares(lines, short_name, start)
    if first is None:
        return range(0)

    indent = _indent(lines[first])
    end = first + 1
    while end < len(lines) and _is_inside(lines[end], indent):
        end += 1
    # A decorator may take several lines, and no blank line comes between it and its function.
    above = first - 1
    while above >= 0 and lines[above].strip() and _indent(lines[above]) >= indent:
        if _ANNOTATION.match(lines[above]):
            first = above
        elif not _is_inside(lines[above], indent):
            break
        above -= 1
    return range(first, end)


def _may_hold(path: str, test: str) -> bool:
    """Whether a test's name allows that it is in this file. Go and Cargo name no file, so any may hold their tests."""
    if path.endswith(("_test.go", ".rs")):
        return "::" in test
    module = str(PurePosixPath(path).with_suffix(""))
    if "::" in test:
        file_or_class = test.partition("::")[0]
        return f"/{path}".endswith(f"/{file_or_class}") or f"/{module}".endswith(f"/{file_or_class.replace('.', '/')}")
    return f"/{module}".endswith(f"/{test.rsplit('.', 2)[0].replace('.', '/')}")


def _name_parts(test: str) -> list[str]:
    plain = without_parameters(test)
    return plain.split("::" if "::" in plain else ".")


def _line_that_declares(lines: Sequence[str], name: str, start: int) -> int | None:
    """Return the first line from `start` on that declares a function or class of this name, or has it as a title."""
    word = re.escape(name)
    declaration = re.compile(rf"""\b(def|class|func|fn|fun|void|mod)\s+{word}\b|\(\s*["'`]{word}["'`]""")
    return next((index for index in range(start, len(lines)) if name and declaration.search(lines[index])), None)


def _is_inside(line: str, indent: int) -> bool:
    """Whether a line goes on with a definition that starts at this indentation."""
    if not line.strip() or _indent(line) > indent:
        return True
    return _indent(line) == indent and line.lstrip().startswith(_CONTINUES_A_DEFINITION)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
