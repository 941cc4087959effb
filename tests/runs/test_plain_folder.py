"""A project that is not a git repository."""

import shutil

import pytest

from support.machine import files_in
from support.project import BUGGY, FIX
from support.script import bash


@pytest.fixture
def folder(project):
    shutil.rmtree(project / ".git")
    return project.write(BUGGY | {".gitignore": "out/\n", "out/data": "kept", ".env": "KEY=decoy"})


def test_a_run_is_verified_applied_and_undone_and_leaves_nothing_of_gits(folder):
    before = files_in(folder.path)
    story = folder.run(bash(f"{FIX}; cat out/data .env; touch out/new"))
    assert story.verdict == "verified"
    assert story.files == ["calc.py"]
    assert "kept" in story.results[0]
    assert "decoy" not in story.results[0]
    assert folder.cli("apply").returncode == 0
    assert "a + b" in (folder / "calc.py").read_text()
    assert folder.cli("apply", "--undo").returncode == 0
    assert files_in(folder.path) == before
    assert not (folder / ".git").exists()


def test_a_branch_is_refused_with_the_cause(folder):
    folder.run(bash(FIX), checks=("true",))
    assert "is not a git repository, so it has no branches" in folder.cli("apply", "--branch", "fix").err
