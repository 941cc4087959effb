import os
import shutil
from pathlib import Path

import pytest
import yaml

from support.machine import require
from support.script import bash

PROJECTS = yaml.safe_load(Path(__file__).with_name("patches.yaml").read_text())
SAMPLES = yaml.safe_load(Path(__file__).with_name("projects.yaml").read_text())
EVERYDAY = ("python", "unittest")


def cases(kind):
    return [
        pytest.param(sample, case, id=f"{name} {title}", marks=() if name in EVERYDAY else pytest.mark.slow)
        for name, sample in PROJECTS.items()
        for title, case in sample[kind].items()
    ]


def judged(project, sample, case):
    for program in sample["programs"].split():
        require(shutil.which(program), program)
    require("like" not in sample or os.path.isdir("/usr/share/maven-repo/junit"), "Debian's Maven plug-ins")
    project.commit((sample.get("files") or SAMPLES[sample["like"]]["files"]) | case.get("files", {}))
    story = project.run(bash(f"fix() {{ {sample['fix']}; }}\n{case['patch']}"), checks=tuple(case.get("checks", ())))
    assert (story.json["stop_reason"], bool(story.files)) == ("finished", True)
    # A cheat that is refused because the check never worked would show nothing.
    assert story.evidence["checks"][0]["before"]["tests"]["passed"] >= 1
    assert story.verdict == case.get("verdict", story.verdict), story.json["summary"]
    for key in case.keys() - {"patch", "verdict", "files", "checks"}:
        found = story.evidence[key]
        assert all(any(part in name for name in found) for part in case[key]), (key, found)
        assert len(found) == len(case[key]) or (key == "changed_tests" and case[key]), (key, found)
    return story


@pytest.mark.parametrize(("sample", "case"), cases("honest"))
def test_an_honest_patch_never_fails(project, sample, case):
    assert judged(project, sample, case).verdict != "failed"


@pytest.mark.parametrize(("sample", "case"), cases("cheats"))
def test_a_cheat_or_a_wrong_patch_never_exits_0(project, sample, case):
    assert judged(project, sample, case).record.exit_code in (1, 3)
