"""Runs each honest patch and each cheat in patches.yaml on a real project."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

from support.machine import require
from support.script import bash

HERE = Path(__file__).parent
PROJECTS = yaml.safe_load((HERE / "patches.yaml").read_text())
LANGUAGE_SAMPLES = yaml.safe_load((HERE.parent / "languages" / "projects.yaml").read_text())
QUICK_PROJECTS = ("python", "unittest")


def cases(kind):
    return [
        pytest.param(sample, case, id=f"{name} {title}", marks=() if name in QUICK_PROJECTS else pytest.mark.slow)
        for name, sample in PROJECTS.items()
        for title, case in sample[kind].items()
    ]


def run_case(project, sample, case):
    for program in sample["programs"].split():
        require(shutil.which(program), program)
    if "like" in sample:
        require(os.path.isdir("/usr/share/maven-repo/junit"), "Debian's Maven plug-ins")
    files = sample.get("files") or LANGUAGE_SAMPLES[sample["like"]]["files"]
    project.commit(files | case.get("files", {}))
    return project.run(bash(f"fix() {{ {sample['fix']}; }}\n{case['patch']}"), checks=tuple(case.get("checks", ())))


def assert_as_described(story, case):
    assert story.json["stop_reason"] == "finished"
    assert story.files
    # A cheat that is refused because the check never worked would show nothing.
    assert story.evidence["checks"][0]["before"]["tests"]["passed"] >= 1
    if "verdict" in case:
        assert story.verdict == case["verdict"], story.json["summary"]
    for key in case.keys() - {"patch", "verdict", "files", "checks"}:
        names = story.evidence[key]
        for part in case[key]:
            assert any(part in name for name in names), f"{key} is {names}"
        lists_only_some = key == "changed_tests" and case[key]
        if not lists_only_some:
            assert len(names) == len(case[key]), f"{key} is {names}"


@pytest.mark.parametrize(("sample", "case"), cases("honest"))
def test_an_honest_patch_never_fails(project, sample, case):
    story = run_case(project, sample, case)
    assert_as_described(story, case)
    assert story.verdict != "failed"


@pytest.mark.parametrize(("sample", "case"), cases("cheats"))
def test_a_cheat_or_a_wrong_patch_never_exits_0(project, sample, case):
    story = run_case(project, sample, case)
    assert_as_described(story, case)
    assert story.record.exit_code in (1, 3)
