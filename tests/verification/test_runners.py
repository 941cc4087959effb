"""Each real test runner, through its probe: the tests' names and files, and what is kept when a run is stopped."""

import asyncio
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from autodev.verification.instrument import run_instrumented
from support.machine import require
from support.sandboxes import workspace_of

RUNNERS = yaml.safe_load(Path(__file__).with_name("runners.yaml").read_text())
STOPPED = [name for name, sample in RUNNERS.items() if "running" in sample]
FINISHED = [name for name in RUNNERS if name not in STOPPED]


def prepared(project, tmp_path, sample):
    """Return a workspace with a sample's files. In its command, PYTHON is the Python that runs these tests."""
    for program in sample.get("programs", "").split():
        require(shutil.which(program), program)
    project.commit(sample["files"])
    return workspace_of(project, tmp_path), sample["command"].replace("PYTHON", sys.executable)


def described(report):
    return {name: f"{case.status} {case.file}".strip() for name, case in report.cases.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", FINISHED)
def test_a_runner_reports_each_test(project, tmp_path, name):
    workspace, command = prepared(project, tmp_path, RUNNERS[name])

    async def run():
        async with workspace.open_clean(workspace.base) as sandbox:
            return await run_instrumented(sandbox, command, 120, 4000)

    report, _ = asyncio.run(run())
    assert described(report) == RUNNERS[name]["results"], report.run.output
    for test, text in RUNNERS[name].get("messages", {}).items():
        assert text in report.cases[test].message


@pytest.mark.slow
@pytest.mark.parametrize("name", STOPPED)
def test_a_cancelled_run_keeps_the_finished_tests_and_names_the_running_one(project, tmp_path, name):
    sample = RUNNERS[name]
    workspace, command = prepared(project, tmp_path, sample)
    reports = []

    async def run():
        async with workspace.open_clean(workspace.base) as sandbox:
            task = asyncio.create_task(run_instrumented(sandbox, command, 120, 4000, on_cancel=reports.append))
            is_reported = "grep -qs '{}' /tmp/.autodev-*/reports/*".format
            condition = " && ".join(map(is_reported, sample["wait_for"]))
            await sandbox.execute(f"until {condition}; do sleep 0.05; done", 60)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(run())
    (report,) = reports
    assert report.run.status == "timed_out"
    assert described(report) == sample["results"], report.run.output
    assert [test.name for test in report.running] == [sample["running"]]
