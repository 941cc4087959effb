import asyncio
from types import SimpleNamespace

import pytest

from autodev.conversation.controls import UserControls
from support.project import BUGGY, FIX
from support.script import bash, calls, say


def test_a_message_that_comes_with_the_request_to_stop_is_still_answered(project):
    steering = UserControls()

    def stop_as_the_user_types():
        steering.messages.append("One more thing.")
        return say("Done.")

    story = project.commit(BUGGY).run(stop_as_the_user_types, bash(FIX), steering=steering)
    assert story.results[0] == "One more thing."
    assert story.verdict == "verified"


def test_while_planning_nothing_is_pushed_or_committed(project, tmp_path):
    project.commit(BUGGY).git("init", "-q", "--bare", remote := tmp_path / "remote.git")
    project.git("remote", "add", "origin", remote)
    rules = {"agents": [{"name": "developer", "commands": ["bash", "git"], "git": ["commit", "push"]}]}
    script = [bash(f"{FIX}; git commit -qam fix"), calls(("git", {"operation": "push"}))]
    story = project.run(*script, rules=rules, steering=UserControls(planning=True))
    assert story.files == []
    assert (story.record.head) is None
    assert "has not agreed" in story.told()[-1]
    assert project.git("ls-remote", "origin") == ""


@pytest.mark.slow
def test_a_run_that_is_stopped_at_a_question_tells_the_model_that_the_command_did_not_run(project):
    async def press_control_c(command):
        asyncio.current_task().cancel()
        await asyncio.Future()

    story = project.commit(BUGGY).run(bash(FIX), steering=UserControls(confirm=press_control_c), checks=("true",))
    assert story.stop_reason == "interrupted"
    resumed = story.resume(say("I see."), max_steps=1)
    assert resumed.results[0].startswith("This command did not run.")
    assert "cut off" not in resumed.server.text()


@pytest.mark.slow
def test_waiting_for_the_user_does_not_count_against_the_time_limit(project, monkeypatch):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr("autodev.conversation.limits.time", clock)
    monkeypatch.setattr("autodev.conversation.controls.time", clock)

    async def answer_after_an_hour(*_):
        clock.seconds += 3600
        return "Yes"

    def think_for_an_hour():
        clock.seconds += 3600
        return bash("true")

    monkeypatch.setattr("support.project._Silent.ask", answer_after_an_hour)
    story = project.commit(BUGGY).run(
        calls(("ask", {"question": "May I?"})),
        bash(FIX),
        think_for_an_hour,
        rules={"agents": [{"name": "developer", "commands": ["bash", "ask"]}]},
        steering=UserControls(confirm=answer_after_an_hour),
        max_minutes=30,
        checks=("true",),
    )
    assert story.stop_reason == "time_limit"
    assert story.json["steps"] == 3
