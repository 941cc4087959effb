"""The benchmark on real projects, tried on a small repository of two packages."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
COMMITS = {
    "Start": {
        "core/package.json": "{}",
        "app/package.json": "{}",
        "run": 'for t in */tests/*; do sh "$t" || exit; done',
    },
    "Fix core for the app": {"core/a.py": "a", "app/tests/a": "grep -q a core/a.py"},
    "Fix b": {"core/b.py": "b", "core/tests/b": "grep -q b core/b.py"},
    "Fix c": {"core/c.py": "c", "core/tests/c": "grep -q c core/c.py"},
    "Fix d": {"core/d.py": "d", "core/tests/d": "grep -q d core/d.py"},
    "Add e, which its test does not need": {"core/e.py": "e", "core/tests/e": "true"},
    "Add a dependency": {"core/package.json": "{ }", "core/f.py": "f", "core/tests/f": "true"},
}


def git(checkout, *arguments):
    command = ["git", "-C", checkout, "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def folder(tmp_path):
    checkout = tmp_path / "projects/tiny"
    checkout.mkdir(parents=True)
    git(checkout, "init")
    for subject, files in COMMITS.items():
        for name, text in files.items():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (checkout / name).write_text(text + "\n")
        git(checkout, "add", ".")
        git(checkout, "commit", "-m", subject)
    (tmp_path / "home").mkdir()
    variables = {"HOME": str(tmp_path / "home"), "PATH": os.defpath}
    (checkout.parent / "_environment.yaml").write_text(yaml.safe_dump(variables))
    (checkout.parent / "tiny.yaml").write_text("stages: {tests: touch litter && sh run}")
    return checkout.parent


def run_benchmark(folder, script):
    """Run the benchmark with a shell script in place of AutoDev, and return its report."""
    program = folder.parent / "judge"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    command = [sys.executable, "-m", "benchmarks.real_projects", folder, "--autodev", program]
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def answer(verdict, exit_code):
    text = json.dumps({"verdict": verdict, "evidence": {"changed_tests": []}})
    return f"echo '{text}'; exit {exit_code}"


@pytest.mark.slow
def test_trials_come_from_the_history_and_leave_the_checkout_unchanged(folder):
    sees_only_the_trial = 'test ! -e ../tiny.yaml && test -n "$(git status --porcelain)"'
    script = f"{sees_only_the_trial} || exit 9; touch litter; sh run || {{ {answer('failed', 3)}; }}"
    report = run_benchmark(folder, f"{script}; {answer('verified', 0)}")

    trials = json.loads((folder / ".benchmark/tiny/plan.json").read_text())["trials"].values()
    assert [(trial["kind"], trial["commit"]["subject"]) for trial in trials] == [
        ("commit", "Add e, which its test does not need"),
        ("commit", "Fix d"),
        ("tests-only", "Fix d"),
        ("tests-only", "Fix c"),
        ("undone", "Fix b"),
        ("dependent", "Fix core for the app"),
    ]
    assert "Of 6 trials: 6 right" in report
    assert "It changes a manifest of dependencies." in report
    assert "As `tests-only`: Nothing more fails without the source part." in report
    assert git(folder / "tiny", "status", "--porcelain") == ""
    assert "Of 6 trials: 6 right" in run_benchmark(folder, "exit 9"), "stored results are not run again"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("verdict", "exit_code", "counts"),
    [
        ("verified", 0, "2 right, 4 false exit 0, 0 false failed, 0 other wrong"),
        ("failed", 3, "4 right, 0 false exit 0, 2 false failed, 0 other wrong"),
        ("unverified", 3, "0 right, 0 false exit 0, 0 false failed, 6 other wrong"),
    ],
)
def test_a_verdict_that_never_changes_is_counted_as_wrong(folder, verdict, exit_code, counts):
    assert counts in run_benchmark(folder, answer(verdict, exit_code))
