"""`show --atif`, judged by Harbor's own validator."""

import json
from importlib.util import find_spec

import pytest

from autodev.core import events
from autodev.core.messages import Image, Usage
from autodev.core.settings import TokenPrices
from autodev.runs.rewind import rewind
from autodev.store.record import RunRecord
from autodev.ui.render.atif import trajectory_text
from support.machine import require
from support.project import BUGGY, FIX
from support.script import Error, bash, calls, say

CHECKS = ("grep -F + calc.py",)


def validated(text):
    require(find_spec("harbor"), "harbor")
    from harbor.utils.trajectory_validator import TrajectoryValidator

    trajectory = json.loads(text, parse_constant=pytest.fail)
    validator = TrajectoryValidator()
    assert validator.validate(trajectory), validator.get_errors()
    return trajectory


def replies(trajectory):
    return [step for step in trajectory["steps"] if step["source"] == "agent"]


def test_a_teams_run_exports_its_calls_results_and_cost(project):
    story = project.commit(BUGGY).run(
        Error("overloaded"),
        bash(FIX, usage=(1000, 100, 400)),
        calls(("bash", "{not json"), ("bash", '{"command": NaN}')),
        calls(("handoff", {"message": "Please review."})),
        calls(("stop", {"summary": "It adds."})),
        objective="Fix add.",
        preset="team",
        checks=CHECKS,
        price=TokenPrices(100, 1000, 10, 0),
    )
    trajectory = validated(project.cli("show", "--atif").out)
    system, task = trajectory["steps"][:2]
    assert system["source"] == "system"
    assert task["source"] == "user"
    assert "Fix add." in task["message"]
    steps = replies(trajectory)
    fix, malformed, *_ = steps
    assert [step["extra"]["agent"] for step in steps] == ["developer"] * 3 + ["reviewer"]
    assert fix["tool_calls"][0]["arguments"] == {"command": FIX}
    assert fix["metrics"]["cached_tokens"] == 400
    assert malformed["tool_calls"][0]["extra"] == {"malformed_arguments": "{not json"}
    results = [result for step in steps for result in step["observation"]["results"]]
    assert [result["content"] for result in results] == story.told()
    assert [r["source_call_id"] for r in results] == [c["tool_call_id"] for step in steps for c in step["tool_calls"]]
    assert trajectory["final_metrics"]["total_cost_usd"] == story.json["cost_usd"] > 0
    assert trajectory["extra"]["verdict"] == "verified"
    assert trajectory["extra"]["patch"] == story.json["patch"]


def test_text_commands_become_calls_and_a_fork_marks_what_it_copied(project):
    source = project.commit(BUGGY).run(say("cat calc.py"), Error("bad_key"), preset="paper", checks=CHECKS)
    source.record = rewind(source.record, 1)
    fork = source.resume(say("ls ."), Error("bad_key"), model="chat:other")
    copied, resumed = replies(validated(trajectory_text(fork.record)))
    (call,) = copied["tool_calls"]
    (result,) = copied["observation"]["results"]
    assert call["function_name"] == "cat"
    assert call["arguments"]["path"] == "calc.py"
    assert result["source_call_id"] == call["tool_call_id"]
    assert "a - b" in result["content"]
    assert copied["is_copied_context"]
    assert copied["model_name"] == "chat:mock"
    assert "is_copied_context" not in resumed
    assert resumed["model_name"] == "chat:other"


def test_a_run_that_never_reached_a_model_and_one_with_images_and_compaction_are_valid(project):
    record = project.commit(BUGGY).run(Error("bad_key"), objective="Fix add.").record
    (only,) = validated(trajectory_text(RunRecord(record.directory, record.events[:2])))["steps"]
    assert only["source"] == "user"
    assert only["message"] == "Fix add."
    later = [
        events.UserMessageAdded("Like this.", (Image("image/png", "AAAA"),)),
        events.Compacted("developer", "The story so far.", "", Usage(50, 5), None),
    ]
    trajectory = validated(trajectory_text(RunRecord(record.directory, [*record.events, *later])))
    message, compacted = trajectory["steps"][-2:]
    assert message["message"] == "Like this.\n[An image (image/png) is left out.]"
    assert compacted["observation"]["results"] == [{"content": "The story so far."}]
    assert trajectory["final_metrics"]["total_prompt_tokens"] == 50
    assert "total_cost_usd" not in trajectory["final_metrics"]
