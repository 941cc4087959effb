"""Accepts the changes to tests that the user expects, as `--expect-change` names them.

An original test may fail on the new source if it matches a pattern, and if its new form passes there and fails on the
old source. The second condition keeps out a test that was merely weakened, skipped or deleted. Nothing shows
that a new test with another name is the old one renamed, so that counts only if a pattern is the old test's very name.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from autodev.verification.accept_flags import MAX_TESTS_NAMED_IN_FLAGS
from autodev.verification.compare import CheckComparison, Outcome
from autodev.verification.definitions import ChangedTestFiles
from autodev.verification.reports.names import split_name, without_parameters
from autodev.verification.reports.report import WHOLE_CHECK


@dataclass(frozen=True)
class ExpectedChanges:
    """The user's patterns, and the patch's test files in which to find the tests that they name."""

    patterns: Sequence[str]
    files: ChangedTestFiles

    def apply(self, comparison: CheckComparison) -> CheckComparison:
        """Return the comparison with each rewritten test that the user expects marked as such. This blocks."""
        if not self.patterns:
            return comparison
        forms = _find_forms(comparison, may_be_renamed=self._names_exactly)
        accepted = {name for name in forms if self.matches(name, comparison)}
        outcomes = [
            (name, Outcome.EXPECTED_CHANGE if name in accepted else outcome) for name, outcome in comparison.outcomes
        ]
        return replace(comparison, outcomes=outcomes)

    def matches(self, test: str, comparison: CheckComparison) -> bool:
        """Whether a pattern names the test, or a class, file or folder that holds it. This blocks."""
        if test == WHOLE_CHECK:
            # Nothing says which changed file made the difference, so the patterns must cover them all.
            is_named = comparison.check.command in self.patterns
            return is_named or all(self._any_matches(_with_parents(path)) for path in self.files.edited_paths)
        plain = without_parameters(test)
        names = [test, split_name(plain)[1], *_with_parents(plain)]
        if path := self.files.path_of(test):
            names += _with_parents(path)
        return self._any_matches(names)

    def _names_exactly(self, test: str) -> bool:
        """Whether a pattern is the test's full or short name, and not a glob or what holds the test."""
        plain = without_parameters(test)
        return any(pattern.removeprefix("./") in (test, plain, split_name(plain)[1]) for pattern in self.patterns)

    def names_file(self, path: str) -> bool:
        """Whether a pattern names this file, or a folder that holds it."""
        return self._any_matches(_with_parents(path))

    def _any_matches(self, names: Sequence[str]) -> bool:
        patterns = [pattern.removeprefix("./").removesuffix("/") for pattern in self.patterns]
        # A test's name may hold brackets, which a glob would read as a set of characters.
        return any(name == pattern or fnmatchcase(name, pattern) for name in names for pattern in patterns)


def new_forms(comparison: CheckComparison) -> dict[str, str]:
    """Map each rewritten test that is accepted, or that the printed command would accept, to its new form."""
    accepted = set(comparison.names(Outcome.EXPECTED_CHANGE))
    forms = _find_forms(comparison, may_be_renamed=lambda _: True)
    if len(forms.keys() - accepted) > MAX_TESTS_NAMED_IN_FLAGS:
        # The printed command then names the tests' files, and a file's name accepts no renamed test.
        return _find_forms(comparison, may_be_renamed=accepted.__contains__)
    return forms


def _find_forms(comparison: CheckComparison, may_be_renamed: Callable[[str], bool]) -> dict[str, str]:
    """Map each rewritten test to its new form, if it has one that passes on the new source and fails on the old.

    The new form has the same name, or the same name with other parameters. Failing that, for a test that may be
    renamed, it is a new test in the same file or class, and each new test stands for only one old one.
    """
    after = comparison.reports.after
    old_source = comparison.reports.with_old_source
    if not old_source:
        return {}

    def shows_the_change(name: str) -> bool:
        return after.status(name) == "passed" and old_source.status(name) in ("failed", "unbuilt")

    new_tests = [name for name in comparison.new if shows_the_change(name)]
    by_plain_name = {without_parameters(name): name for name in new_tests}
    # The accepted tests come first, so that no other takes their new forms.
    rewritten = [*comparison.names(Outcome.EXPECTED_CHANGE), *comparison.names(Outcome.REWRITTEN)]
    old_plain_names = {without_parameters(name) for name in rewritten}
    unclaimed: dict[str, list[str]] = {}
    for plain, name in by_plain_name.items():
        if plain not in old_plain_names:
            unclaimed.setdefault(split_name(plain)[0], []).append(name)

    forms = {}
    renamed: dict[str, str] = {}
    for name in rewritten:
        plain = without_parameters(name)
        if shows_the_change(name):
            forms[name] = name
        elif after.status(name) == "absent" and name in comparison.reports.before.cases:
            if plain in by_plain_name:
                forms[name] = by_plain_name[plain]
            elif may_be_renamed(name):
                if plain not in renamed and (candidates := unclaimed.get(split_name(plain)[0])):
                    renamed[plain] = candidates.pop(0)
                if plain in renamed:
                    forms[name] = renamed[plain]

    # An original test file that cannot be imported on the new source is listed beside the tests in it.
    if old_tests := comparison.reports.with_old_tests:
        groups = {old_tests.group_of(name) for name in forms}
        forms |= {name: name for name in rewritten if name in groups}
    return forms


def _with_parents(name: str) -> list[str]:
    """Return a test's name or a path, after those of the folders, the file and the classes around it."""
    is_dotted_name = "::" not in name and "/" not in name and not re.search(r"\.[a-z]{1,4}$", name)
    separators = re.finditer(r"\." if is_dotted_name else "::|/", name)
    return [*(name[: separator.start()] for separator in separators), name]
