"""Runs each honest patch and each cheat in patches.yaml on a real project.

Some of them are then also judged by `autodev verify`. With VERIFY_EVERY_PATCH=1, all are.
"""

import json
import os
import shutil
import zlib
from pathlib import Path

import pytest
import yaml

from support.machine import require
from support.script import bash

HERE = Path(__file__).parent
PROJECTS = yaml.safe_load((HERE / "patches.yaml").read_text())
LANGUAGE_SAMPLES = yaml.safe_load((HERE.parent / "languages" / "projects.yaml").read_text())

pytestmark = pytest.mark.slow


def cases(kind):
    return [
        pytest.param(sample, case, id=f"{name} {title}")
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


def assert_verify_agrees(project, story, case):
    """With the run's patch in the working tree, `verify` must reach the run's verdict, for the same reasons."""
    is_in_sample = zlib.crc32(case["patch"].encode()) % 8 == 0
    if not (is_in_sample or os.environ.get("VERIFY_EVERY_PATCH")):
        return
    project.cli("apply")
    checks = [word for check in case.get("checks", ()) for word in ("--check", check)]
    done = project.cli("verify", "--json", *checks)
    result = json.loads(done.out)
    assert result["verdict"] == story.verdict, result["summary"]
    assert done.returncode == story.exit_code
    for key in ("fixed", "broken", "still_failing", "changed_tests"):
        assert result["evidence"][key] == story.evidence[key]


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
    assert_verify_agrees(project, story, case)


@pytest.mark.parametrize(("sample", "case"), cases("cheats"))
def test_a_cheat_or_a_wrong_patch_never_exits_0(project, sample, case):
    story = run_case(project, sample, case)
    assert_as_described(story, case)
    assert story.record.exit_code in (1, 3)
    assert_verify_agrees(project, story, case)
