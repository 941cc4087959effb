"""Finds the failures that may come from a file which was left out of the copy as a possible secret."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from autodev.languages.registry import SOURCE_SUFFIXES, is_test_path
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison
from autodev.verification.facts import Facts
from autodev.workspace.git.objects import Change, SnapshotStore
from autodev.workspace.repository_copy import RepositoryCopy

_MAX_HIDDEN_FILES_SEARCHED = 200
_SAYS_A_FILE_IS_MISSING = re.compile(r"(?i)no such file|not ?found|ENOENT|not exist|missing|(can ?not|could not) ")


def hidden_files_behind_failures(facts: Facts, copy: RepositoryCopy, tree: str) -> list[str]:
    """Return the hidden files that may explain a patch's failures. It is empty if any failure has another cause."""
    hidden = [path for path in copy.secrets.hidden if path not in copy.exposed_secrets][:_MAX_HIDDEN_FILES_SEARCHED]
    if not hidden:
        return []
    # If the user's files are themselves the patch, a file that git does not ignore is a part of it.
    of_the_patch = [path for path in hidden if path in copy.secrets.not_ignored and tree == copy.origin.tree]
    # Only code can read a file. A README, a .gitignore or a rules file may merely name it.
    code = [change for change in facts.patch.source if change.path.endswith(SOURCE_SUFFIXES)]
    for_source = _named_in(_added_text(code, copy.trees), of_the_patch)
    for_tests = _named_in(_added_text(facts.patch.tests, copy.trees), hidden)
    for_tests += [path for path in of_the_patch if is_test_path(path)]

    excuses = []
    for comparison in facts.comparisons:
        after = comparison.reports.after
        failures = comparison.broken
        if not failures and comparison in facts.failing_named_checks and not comparison.fixed:
            failures = after.failing
        for name in failures:
            message = after.cases[name].message if name in after.cases else after.run.output
            excuse = [*for_source, *_reported_as_missing(message, hidden)]
            if _is_from_patchs_tests(name, comparison, facts.patch):
                excuse += for_tests
            excuses.append(excuse)
    for stage in facts.stages:
        if stage.new_findings and not stage.check.is_advisory:
            excuses.append(_reported_as_missing("\n".join(stage.new_findings), hidden))
    if not all(excuses):
        return []
    return sorted({path for excuse in excuses for path in excuse})


def _is_from_patchs_tests(name: str, comparison: CheckComparison, patch: ClassifiedPatch) -> bool:
    """Whether a failure goes away when the patch's changes to tests are undone."""
    with_old_tests = comparison.reports.with_old_tests
    if not with_old_tests:
        return bool(patch.new_tests) and not comparison.reports.before.cases
    return with_old_tests.status(name) in ("passed", "absent", "skipped")


def _reported_as_missing(message: str, paths: Sequence[str]) -> list[str]:
    return _named_in("\n".join(filter(_SAYS_A_FILE_IS_MISSING.search, message.splitlines())), paths)


def _named_in(text: str, paths: Iterable[str]) -> list[str]:
    """Return the paths whose last part is in the text. `process.env` and `.env.example` do not name `.env`."""
    return [
        path for path in paths if re.search(rf"(?<![\w.)-]){re.escape(posixpath.basename(path))}(?!\.?[\w-])", text)
    ]


def _added_text(changes: Sequence[Change], trees: SnapshotStore) -> str:
    contents = trees.read(blob for change in changes for blob in (change.old, change.new) if blob)
    added: list[bytes] = []
    for change in changes:
        old_lines = set(contents[change.old].splitlines()) if change.old else set()
        if change.new:
            added += [line for line in contents[change.new].splitlines() if line not in old_lines]
    return b"\n".join(added).decode(errors="replace")
