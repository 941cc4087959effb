"""Putting one attempt's new tests to another's patch."""

from dataclasses import dataclass

from autodev.core.concurrency import run_in_thread
from autodev.verification.classify import with_tests_of
from autodev.verification.reports.report import WHOLE_CHECK
from autodev.verification.verifier import Verifier
from autodev.workspace.git.objects import Blob, SnapshotStore


@dataclass(frozen=True)
class AttemptTests:
    files: dict[str, tuple[int, bytes]]  # the mode and content of each that holds new or changed tests
    tests: dict[str, list[str]]  # by check: the new tests that pass on their own patch


async def collect_attempt_tests(verifier: Verifier, tree: str) -> AttemptTests:
    """Tests that were bent to fit their patch are no measure of another."""
    assessment = await verifier.verify(tree)
    blobs = {change.path: change.new for change in assessment.patch.tests if change.new}
    contents = await run_in_thread(verifier.trials.workspace.trees.read, blobs.values())
    tests = {}
    for finding in assessment.findings if blobs and not assessment.judgement.evidence.changed_tests else ():
        after = finding.reports.after
        names = [name for name in finding.new if name not in finding.from_source] if after.cases else [WHOLE_CHECK]
        if passing := [name for name in names if after.status(name) == "passed"]:
            tests[finding.check.command] = passing
    return AttemptTests({path: (blob.mode, contents[blob]) for path, blob in blobs.items()}, tests)


async def count_failures(verifier: Verifier, tree: str, challenge: AttemptTests, label: str) -> int:
    """How many of the challenge's tests do not pass on the source in `tree`."""
    own_tests = {change.path: change.old for change in (await verifier.verify(tree)).patch.tests}
    mixed = await run_in_thread(_mix, verifier.trials.workspace.trees, tree, own_tests, challenge)
    failures = 0
    for command, names in challenge.tests.items():
        report = await verifier.trials.run(command, mixed, f"with the tests of {label}")
        failures += sum(report.status(name) != "passed" for name in names)
    return failures


def _mix(trees: SnapshotStore, tree: str, own_tests: dict[str, Blob | None], challenge: AttemptTests) -> str:
    edits, blobs = dict(own_tests), trees.blobs(tree)
    for path, (mode, content) in challenge.files.items():
        own = trees.git("cat-file", "blob", blobs[path]) if path in blobs else b""
        edits[path] = trees.store(with_tests_of(path, own, content), mode)
    return trees.edited(tree, edits)
