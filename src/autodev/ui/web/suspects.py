"""The steps that may have broken a test.

The checks do not run after each step, so the step that broke a test is not known. The log shows only when a command's
output first had the test failing, and which steps changed files before that.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from autodev.core.events import CommandFinished, Event
from autodev.store.record import RunRecord
from autodev.ui.web.diffs import changed_paths

_MAX_TESTS = 50
_MAX_EDITS_READ = 200
_MAX_EDITS_NAMED = 3
# How test runners mark a test's line.
_FAILED = re.compile(r"\b(FAIL|FAILED|ERROR)\b|^\s*not ok\b|[\u00d7\u2715-\u2718]|\(fail\)")
_PASSED = re.compile(r"\b(PASS|PASSED)\b|^\s*ok\b|\bok$|[\u2713\u2714]|\(pass\)")


@dataclass(frozen=True)
class EditingStep:
    """A step that changed files."""

    step: int
    paths: Sequence[str]


@dataclass(frozen=True)
class Suspects:
    """What the log shows about when one test broke."""

    seen_failing: int | None  # the step whose output first shows it failing, after an edit
    edits: Sequence[EditingStep]  # the last ones up to that step, the latest first


def find_suspects(record: RunRecord) -> dict[str, Suspects]:
    """Return the suspects for the first broken tests of a run, by each test's name."""
    evidence = record.ending.judgement.evidence
    if not evidence.broken or not record.replies or not record.tree_range:
        return {}
    messages = {name: evidence.messages.get(name, "") for name in evidence.broken[:_MAX_TESTS]}
    return suspects_in(record.events, _edits(record), messages)


def suspects_in(log: Sequence[Event], edits: Sequence[EditingStep], messages: Mapping[str, str]) -> dict[str, Suspects]:
    """Return the suspects for each test in `messages`. An edit to a file that the test names comes before any other."""
    if not edits:
        return {}
    outputs = [event for event in log if isinstance(event, CommandFinished) and event.step >= edits[0].step]
    suspects = {}
    for test, message in messages.items():
        seen_failing = _first_seen_failing(test, outputs)
        earlier = [edit for edit in edits if seen_failing is None or edit.step <= seen_failing]
        named = [edit for edit in earlier if any(_is_named(path, f"{test}\n{message}") for path in edit.paths)]
        latest_first = (named or earlier)[::-1]
        suspects[test] = Suspects(seen_failing, latest_first[:_MAX_EDITS_NAMED])
    return suspects


def _edits(record: RunRecord) -> list[EditingStep]:
    """Return the last steps that changed a file of the patch, in order. Work that was undone cannot break a test."""
    changing = {step: trees for step, trees in record.step_trees.items() if trees.before != trees.after}
    steps = list(changing)[-_MAX_EDITS_READ:]
    tree_ranges = [(changing[step].before, changing[step].after) for step in steps]
    *by_step, in_patch = changed_paths(record.directory, [*tree_ranges, (record.base, record.tree)])
    edits = [EditingStep(step, sorted(paths & in_patch)) for step, paths in zip(steps, by_step, strict=True)]
    return [edit for edit in edits if edit.paths]


def _first_seen_failing(test: str, outputs: Sequence[CommandFinished]) -> int | None:
    """Return the first step whose output has the test failing, after the last that has it passing."""
    title = re.split(r"::| > ", test)[-1]
    first = None
    for event in outputs:
        if title not in event.output:
            continue
        for line in event.output.splitlines():
            # A line with "::" has a test's full name, and other files may have tests with the same title.
            name = test if "::" in line else title
            if name not in line:
                continue
            rest, count = re.subn(rf"(?<!\w){re.escape(name)}(?![\w\[])", "", line)
            if count and _FAILED.search(rest):
                first = first or event.step
            elif count and _PASSED.search(rest):
                first = None
    return first


def _is_named(path: str, text: str) -> bool:
    """Whether the text has a file's name without its suffix, as "test_cart.py::test_total" has that of cart.py."""
    stem = re.escape(PurePosixPath(path).stem)
    return bool(re.search(rf"(?<![A-Za-z0-9]){stem}(?![a-z0-9])", text))
