"""Runs one attempt's new tests on another attempt's patch, to break a tie between them."""

from dataclasses import dataclass

from autodev.core.concurrency import run_in_thread
from autodev.verification.checks import Check
from autodev.verification.classify import ClassifiedPatch, combine_source_and_tests
from autodev.verification.compare import CheckComparison, Outcome
from autodev.verification.reports.report import WHOLE_CHECK
from autodev.verification.verifier import Verifier
from autodev.workspace.git.objects import SnapshotStore


@dataclass(frozen=True)
class AttemptTests:
    """The tests that one attempt wrote."""

    files: dict[str, tuple[int, bytes]]  # the mode and content of each file that holds new or changed tests
    tests: dict[Check, list[str]]  # for each check, the new tests that pass on the attempt's patch


async def collect_attempt_tests(verifier: Verifier, tree: str) -> AttemptTests:
    """Return the new tests of the attempt whose files are `tree`."""
    verification = await verifier.verify(tree)
    blobs = {change.path: change.new for change in verification.facts.patch.tests if change.new}
    contents = await run_in_thread(verifier.check_runner.workspace.trees.read, blobs.values())
    files = {path: (blob.mode, contents[blob]) for path, blob in blobs.items()}
    tests = {}
    # An attempt that changed existing tests to fit its patch is no measure of another attempt.
    if files and not verification.judgement.evidence.changed_tests:
        for comparison in verification.facts.comparisons:
            if names := _passing_new_tests(comparison):
                tests[comparison.check] = names
    return AttemptTests(files, tests)


async def count_failures(verifier: Verifier, tree: str, other: AttemptTests, label: str) -> int:
    """Count the tests of another attempt, named `label`, that do not pass on the source in `tree`."""
    patch = (await verifier.verify(tree)).facts.patch
    combined = await run_in_thread(_swap_tests, verifier.check_runner.workspace.trees, tree, patch, other)
    failures = []
    for check, names in other.tests.items():
        report = await verifier.check_runner.run(check, combined, f"with the tests of {label}")
        failures += [name for name in names if report.status(name) != "passed"]
    return len(failures)


def _passing_new_tests(comparison: CheckComparison) -> list[str]:
    after = comparison.reports.after
    names = [] if comparison.is_scan else [WHOLE_CHECK]
    if after.cases:
        in_source = set(comparison.names(Outcome.NEW_IN_SOURCE))
        names = [name for name in comparison.new if name not in in_source]
    return [name for name in names if after.status(name) == "passed"]


def _swap_tests(trees: SnapshotStore, tree: str, patch: ClassifiedPatch, other: AttemptTests) -> str:
    """Return `tree` with the changes that `patch` makes to tests undone, and the other attempt's tests added."""
    edits = {change.path: change.old for change in patch.tests}
    blobs = trees.blobs(tree)
    for path, (mode, content) in other.files.items():
        current = trees.git("cat-file", "blob", blobs[path]) if path in blobs else b""
        edits[path] = trees.store(combine_source_and_tests(path, source_from=current, tests_from=content), mode)
    return trees.edited(tree, edits)
