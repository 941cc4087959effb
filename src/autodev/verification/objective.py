"""What ties a verdict to the objective without a model: the tests that the objective names."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from autodev.core.concurrency import run_in_thread
from autodev.core.results import UNTIED_NOTE, Evidence, Verdict, VerdictResult
from autodev.core.text import truncate_middle
from autodev.languages import registry
from autodev.languages.base import Files
from autodev.verification.evidence import MAX_MESSAGE_LENGTH
from autodev.verification.facts import Facts
from autodev.verification.file_checks import checks_for_files, with_builds
from autodev.verification.plan import file_of_test
from autodev.verification.reports.names import split_name, without_parameters
from autodev.verification.reports.report import WHOLE_CHECK, TestReport
from autodev.verification.runner import PATCH_LABEL, CheckRunner

_WORD = re.compile(r"\w+")
_PATH = re.compile(r"[\w./-]+")
_TEST_IDENTIFIER = re.compile(r"test_\w+|[Tt]est[A-Z0-9]\w*|[A-Z]\w+Test(s|Case)?")
_DECLARATION = re.compile(r"\b(?:def|class|func|fn|fun|void)\s+(\w+)")
_MIN_WORDS_IN_TITLE = 3  # a shorter title could be in the objective by chance, unless it is in quotes
_MAX_FILES_FOR_ONE_NAME = 3  # a name that more files define does not say which test is meant
_MAX_NAMED_FILES = 20


class Objective:
    """The text of an objective, in which to look for the names of tests and of their files."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._identifiers = {word for word in _WORD.findall(text) if _TEST_IDENTIFIER.fullmatch(word)}
        self._words = set(_WORD.findall(text))
        self._paths = {path.rstrip(".").removeprefix("./") for path in _PATH.findall(text)}

    def named_among(self, tests: Iterable[tuple[str, str]], files: Files | None = None) -> list[str]:
        """Return the tests, each given with its file, that the objective names.

        Naming a class or a file names all of its tests, unless the objective also names single tests in it.
        """
        named = []
        for name, path in tests:
            parent, short_name = split_name(without_parameters(name))
            if self._names_test(short_name):
                named.append(name)
            elif self._names_group(parent, path):
                declared = set(_DECLARATION.findall(files.read(path))) if files and path in files.paths else set()
                if not any(word.startswith("test") for word in self._identifiers & declared):
                    named.append(name)
        return named

    def test_files(self, files: Files) -> list[str]:
        """Return the test files that the objective names, or that define a test that it names. This blocks."""
        if not self._identifiers and not any(map(registry.is_test_file, self._paths)):
            return []
        paths = [path for path in files.paths if registry.is_test_file(path)]
        found = [path for path in paths if self._names_file(path)]
        defined_in: dict[str, list[str]] = {}
        for path, text in files.read_all(paths if self._identifiers else []):
            for word in self._identifiers.intersection(_DECLARATION.findall(text)):
                defined_in.setdefault(word, []).append(path)
        for definitions in defined_in.values():
            if len(definitions) <= _MAX_FILES_FOR_ONE_NAME:
                found += definitions
        return list(dict.fromkeys(found))[:_MAX_NAMED_FILES]

    def _names_test(self, short_name: str) -> bool:
        if _WORD.fullmatch(short_name) and ("_" in short_name or short_name in self._identifiers):
            return short_name in self._words
        if len(short_name.split()) >= _MIN_WORDS_IN_TITLE:
            return short_name in self.text
        return any(f"{quote}{short_name}{quote}" in self.text for quote in "\"'`") and " " in short_name

    def _names_group(self, parent: str, path: str) -> bool:
        class_name = re.split(r"::|\.", parent)[-1]
        is_class = class_name[:1].isupper() and class_name in self._identifiers
        return is_class or self._names_file(path)

    def _names_file(self, path: str) -> bool:
        """Whether the objective has the path or its end. A name such as tests.py says nothing without its folder."""
        if not registry.is_test_file(path):
            return False
        parts = path.split("/")
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        if len(parts) > 1 and posixpath.splitext(parts[-1])[0] in ("test", "tests"):
            endings.pop()
        return not self._paths.isdisjoint(endings)


def declared_tests(source: str) -> list[str]:
    """Return the functions and classes in a file's text whose names are those of tests."""
    return [name for name in dict.fromkeys(_DECLARATION.findall(source)) if _TEST_IDENTIFIER.fullmatch(name)]


async def find_named_failures(
    objective: Objective, facts: Facts, tree: str, runner: CheckRunner, files_of: Callable[[str], Files]
) -> dict[str, str]:
    """Return the message of each test that the objective names and that fails with the patch.

    A named test that the detected checks left out, for their budget or as it is in another package, is run here.
    """
    files = await run_in_thread(files_of, tree)
    reports = [comparison.reports.after for comparison in facts.comparisons]
    messages = {}
    if not any(check.named for check in facts.chosen.tests):
        ran = {file_of_test(report, name) for report in reports if not report.running for name in _answered(report)}
        left_out = [path for path in await run_in_thread(objective.test_files, files) if path not in ran]
        # Each runs by itself, as one that cannot be imported would keep the others from running.
        for path in left_out:
            for found in await run_in_thread(checks_for_files, files, runner.workspace.folder, [path], ()):
                command = with_builds(found.check.command, found.check.package_folder, facts.chosen.tests)
                report = await runner.run(found.check.with_command(command), tree, PATCH_LABEL)
                reports.append(report)
                if report.failing and (report.run.status != "failed" or not _answered(report)):
                    messages[path] = truncate_middle(report.run.output.strip(), MAX_MESSAGE_LENGTH)

    for report in reports:
        failing = [name for name in report.failing if name != WHOLE_CHECK and name not in facts.evidence.flaky]
        with_files = [(name, file_of_test(report, name)) for name in failing]
        for name in await run_in_thread(objective.named_among, with_files, files):
            messages[name] = truncate_middle(report.cases[name].message.strip(), MAX_MESSAGE_LENGTH)
    return messages


def _answered(report: TestReport) -> list[str]:
    return [name for name, result in report.cases.items() if result.status in ("passed", "failed")]


def with_note_if_untied(result: VerdictResult, objective: Objective, *, is_conversation: bool) -> VerdictResult:
    """Put a note first in the evidence if a change is accepted, and no test shows that it meets the objective."""
    evidence = result.evidence
    if not objective.text.strip() or result.verdict not in (Verdict.VERIFIED, Verdict.PASSING):
        return result
    if _is_tied(evidence, objective):
        return result
    if not evidence.fixed:
        reason = "no test depends on it"
    elif set(evidence.fixed) <= set(evidence.new_tests):
        reason = "only its own new tests depend on it"
    else:
        reason = "the objective names none of the tests that it fixes"
    note = f"{UNTIED_NOTE}: {reason}."
    if not evidence.acceptance and not is_conversation:  # a conversation has no examiner
        note += " With --acceptance, a second agent tests the objective."
    return replace(result, evidence=replace(evidence, notes=(note, *evidence.notes)))


def _is_tied(evidence: Evidence, objective: Objective) -> bool:
    """Whether the patch changes the result of a test that the user, the objective or the examiner chose."""
    if evidence.acceptance and evidence.acceptance.fixed:
        return True
    if any(check.named and not check.before.passed for check in evidence.checks):
        return True
    if any(entry.status == "accepted" for entry in evidence.rewritten):
        return True
    return bool(objective.named_among((name, name.partition("::")[0]) for name in evidence.fixed))
