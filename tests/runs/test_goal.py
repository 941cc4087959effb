"""A run's goal comes from its settings, and not from the name of its preset."""

import json
from importlib import resources
from pathlib import Path

import pytest

from autodev.core.events import Feedback
from autodev.runs.request import RunRequest
from autodev.runs.settings import layered_settings, with_model
from autodev.store.log_file import read_log
from support.script import calls

SAMPLE = Path(__file__).parents[1] / "store/samples/format-1-team.jsonl"


def test_a_copy_of_the_testgen_preset_has_its_targets_and_its_feedback(project):
    rules = (resources.files("autodev.config") / "presets/testgen.yaml").read_text()
    only_imports = "import grades\n\n\ndef test_import():\n    assert grades\n"
    work = calls(("write", {"path": "test_grades.py", "content": only_imports}), ("stop", {}))
    project.commit({"grades.py": "def grade(score):\n    return score > 50\n"})
    story = project.run(work, objective="Write tests for grade.", rules=rules)
    assert [target["name"] for target in story.evidence["targets"]] == ["grades.py::grade"]
    assert "No new test calls grades.py::grade" in story.events(Feedback)[0].text


@pytest.mark.parametrize(
    ("rules", "flags", "goal"),
    [
        ("{}", {}, "patch"),
        ("goal: tests", {}, "tests"),
        ("preset: testgen", {}, "tests"),
        ("{preset: swe, goal: tests}", {}, "tests"),
        ("preset: testgen", {"preset": "swe"}, "patch"),
        ("{}", {"preset": "review"}, "review"),
    ],
)
def test_the_goal_comes_from_the_highest_layer_that_sets_it_or_chooses_the_agents(tmp_path, rules, flags, goal):
    config = tmp_path / "rules.yaml"
    config.write_text(rules)
    request = RunRequest("Work", overrides={"model": "chat:mock", **flags}, config=config)
    assert with_model(layered_settings(None, request, print), print).goal == goal


@pytest.mark.parametrize(("preset", "goal"), [("testgen", "tests"), ("review", "review"), ("team", "patch")])
def test_a_log_without_a_goal_gets_it_from_its_preset(tmp_path, preset, goal):
    started = json.loads(SAMPLE.read_text().partition("\n")[0])
    assert "goal" not in started["settings"]
    started["settings"]["preset"] = preset
    log = tmp_path / "events.jsonl"
    log.write_text(json.dumps(started) + "\n")
    assert read_log(log)[0].settings.goal == goal
