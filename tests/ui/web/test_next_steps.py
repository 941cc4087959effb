"""The commands that the viewer offers for each kind of run, and the steps that it suspects of breaking a test."""

import os

import pytest

from autodev.core import events
from autodev.core.exam import Exam
from autodev.core.results import RewrittenTest, StopReason, Verdict
from autodev.store.record import RunRecord
from autodev.ui.render.next_steps import next_steps
from autodev.ui.web.suspects import EditingStep, suspects_in

APPLY = "apply RUN -C 'my shop'"
UNDO = "apply --undo RUN -C 'my shop'"
FOLLOW_UP = "resume RUN MESSAGE"
REWRITTEN = (RewrittenTest("test_a[it's]", "acceptable"),)


@pytest.fixture
def changed_run(written_run, tmp_path):
    """Return a function that starts a live run with a patch."""

    def start(**started):
        (tmp_path / "my shop").mkdir()
        run = written_run(repository=tmp_path / "my shop", **started)
        run.write(events.Snapshot(1, "b", time=100))
        return run

    return start


def commands(run):
    """Return the run's commands, without the words and paths that differ from test to test."""
    record = RunRecord.load(run.directory)
    folder = os.path.dirname(record.started.repository)
    lines = [f"{step.command} {step.placeholder}".strip() for step in next_steps(record)]
    return [line.removeprefix("autodev ").replace(run.id, "RUN").replace(f"'{folder}/", "'") for line in lines]


@pytest.mark.parametrize(
    ("started", "ending", "expected"),
    [
        ({}, {}, [APPLY, FOLLOW_UP, "diff RUN"]),
        ({}, {"verdict": Verdict.FAILED}, [FOLLOW_UP, APPLY, "diff RUN"]),
        ({}, {"reason": StopReason.STEP_LIMIT}, ["resume RUN", APPLY, "diff RUN"]),
        ({}, {"reason": StopReason.COST_LIMIT}, ["resume RUN --max-cost USD", APPLY, "diff RUN"]),
        (
            {},
            {"verdict": Verdict.UNVERIFIED, "rewritten": REWRITTEN},
            ["resume RUN --expect-change 'test_a[it'\"'\"'s]'", FOLLOW_UP, APPLY, "diff RUN"],
        ),
        ({"kind": "verify", "compared": "feature against main (1234)"}, {}, ["verify --run RUN", "diff RUN"]),
        (
            {"kind": "verify", "compared": "a.diff against the working tree"},
            {},
            [APPLY, "verify --run RUN", "diff RUN"],
        ),
        ({"kind": "examiner", "compared": "other"}, {}, ["show other"]),
    ],
)
def test_the_commands_suit_a_runs_kind_and_ending(changed_run, started, ending, expected):
    assert commands(changed_run(**started).finish(**ending)) == expected


def test_a_live_run_can_only_be_read_until_it_is_killed(changed_run):
    run = changed_run()
    assert commands(run) == ["diff RUN"]
    run.kill()
    assert commands(run) == ["resume RUN", APPLY, "diff RUN"]


def test_an_empty_patch_cannot_be_taken(written_run, tmp_path):
    assert commands(written_run(repository=tmp_path).finish()) == [FOLLOW_UP, "show RUN"]


def test_a_run_whose_repository_is_gone_can_only_be_read(changed_run, tmp_path):
    run = changed_run().finish()
    (tmp_path / "my shop").rmdir()
    assert commands(run) == ["diff RUN"]


def test_an_applied_run_can_be_taken_again_only_once_it_has_newer_work(changed_run):
    run = changed_run().finish()
    run.directory.journal.touch()
    os.utime(run.directory.journal, (200, 200))
    assert commands(run) == [UNDO, FOLLOW_UP, "diff RUN"]
    run.write(events.Snapshot(2, "c"))
    assert commands(run.finish()) == [APPLY, UNDO, FOLLOW_UP, "diff RUN"]


def test_the_examiners_tests_can_be_taken_with_the_patch(changed_run, monkeypatch):
    monkeypatch.setattr(Exam, "tests", ["test_met"])
    run = changed_run()
    run.write(events.Examined(Exam(), ""))
    assert commands(run.finish())[:2] == [APPLY, "apply RUN --with-acceptance -C 'my shop'"]


@pytest.mark.parametrize(
    ("test", "outputs", "seen_failing", "edits"),
    [
        ("test_cart.py::test_a", {3: "FAILED test_cart.py::test_a - 1 != 2", 6: "FAILED test_cart.py::test_a"}, 3, [2]),
        ("test_cart.py::test_a", {1: "FAILED test_cart.py::test_a"}, None, [5, 2]),
        ("test_cart.py::test_a", {3: "FAILED test_cart.py::test_ab\nFAILED test_tax.py::test_a"}, None, [5, 2]),
        ("test_cart.py::test_a", {3: "def test_a(): assert error"}, None, [5, 2]),
        ("TestSum", {2: "--- FAIL: TestSum", 3: "--- PASS: TestSum", 4: "--- FAIL: TestSum (0.00s)"}, 4, [4, 2]),
        ("a.test.js > sums up", {6: " \u00d7 sums up 3ms"}, 6, [5, 4, 2]),
    ],
)
def test_a_broken_test_is_traced_only_as_far_as_the_log_shows(test, outputs, seen_failing, edits):
    log = [events.CommandFinished(step, "developer", None, output, True) for step, output in outputs.items()]
    made = [EditingStep(2, ["cart.py"]), EditingStep(4, ["README"]), EditingStep(5, ["cart.py", "tax.py"])]
    suspects = suspects_in(log, made, {test: ""})[test]
    assert suspects.seen_failing == seen_failing
    assert [edit.step for edit in suspects.edits] == edits
