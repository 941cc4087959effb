import itertools

import pytest

from autodev.core.events import SystemReminder
from support.project import BUGGY, FIX
from support.script import bash, calls, say
from support.server import ModelServer


@pytest.mark.parametrize(
    ("cycle", "steps"),
    [
        ([bash("ls")], 8),
        ([bash("seq 100000")], 8),
        ([bash("echo 1 failed in 0.${RANDOM}s")], 8),
        ([bash("ls"), bash("pwd")], 12),
        ([bash("echo 1 > f"), bash("cat f"), bash("rm f")], 18),
        ([calls(("bash", '{"command": "a'), ending="cut_off"), calls(("bsah", {})), say("")], 6),
    ],
)
def test_a_loop_brings_one_nudge_and_then_exit_4(project, cycle, steps):
    story = project.run(server=ModelServer(itertools.cycle(cycle)))
    (nudge,) = story.events(SystemReminder)
    assert story.stop_reason == "stuck"
    assert story.exit_code == 4
    assert story.json["steps"] == steps
    assert nudge.text in story.server.text(steps // 2)


def test_an_agent_that_heeds_the_nudge_goes_on(project):
    story = project.commit(BUGGY).run(*[bash("ls")] * 5, bash(FIX), checks=("grep -q + calc.py",))
    assert story.stop_reason == "finished"
    assert story.exit_code == 0
    assert len(story.events(SystemReminder)) == 1


@pytest.mark.parametrize(
    "script",
    [
        [bash("date +%N")] * 12,
        [bash("echo more >> notes")] * 12,
        [step for number in range(8) for step in (bash(f"echo {number} > f"), bash("false"))],
    ],
    ids=["polling", "changing files", "tests between edits"],
)
def test_these_are_no_loops(project, script):
    story = project.run(*script)
    assert story.json["stop_reason"] == "finished"
    assert story.events(SystemReminder) == []


def test_asking_again_to_stop_is_no_loop(project):
    story = project.run(*[say("stop")] * 9, preset="paper", checks=("false",))
    assert story.json["steps"] == 4
    assert story.events(SystemReminder) == []


def test_a_stuck_run_is_checked_and_can_be_resumed_with_a_hint(project):
    stuck = project.commit(BUGGY).run(bash(FIX), *[bash("ls")] * 9, checks=("grep -q + calc.py",))
    assert stuck.stop_reason == "stuck"
    assert stuck.exit_code == 4
    assert stuck.verdict == "verified"
    assert stuck.resume(bash("ls"), message="You are done.").stop_reason == "finished"
    assert stuck.resume(bash("ls"), message="You are done.").exit_code == 0


def test_each_streak_of_malformed_calls_gets_its_own_nudge(project):
    streak = [calls(("nonsense", {}))] * 3
    story = project.run(*streak, bash("true"), *streak)
    assert story.json["stop_reason"] == "finished"
    assert len(story.events(SystemReminder)) == 2
