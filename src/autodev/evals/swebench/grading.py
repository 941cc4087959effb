"""Grading a patch by a task's hidden tests. The official harness decides what their output means."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from autodev.batch.jobs import BrokenEnvironment, Grade
from autodev.core.concurrency import run_in_thread, run_program, shielded
from autodev.core.errors import AutoDevError
from autodev.core.settings import Settings
from autodev.core.text import join_limited
from autodev.evals.swebench.instance import Instance
from autodev.runs.environment import sandbox_on_copy
from autodev.sandbox.backends.container import RUN_LABEL, remove_containers
from autodev.sandbox.output import KEPT_BYTES

_TIMEOUT_SECONDS = 1800  # the harness's own default
# As the official scripts do: whatever the patch did to the hidden tests' files is undone first.
_APPLY_HIDDEN_TESTS = """
git apply --numstat -z /tmp/tests.diff | while IFS=$'\\t' read -rd '' _ _ path; do
    rm -rf -- "$path"; git --literal-pathspecs checkout -q HEAD -- "$path" 2>/dev/null
done
git apply /tmp/tests.diff"""
# The harness gets only the variables that start with one of these, and so no API key.
_HARNESS_VARIABLES = ("PATH", "HOME", "DOCKER_", "PYTHONPATH", "LD_LIBRARY_PATH")


async def grade_in_image(
    task: Instance, patch: str, settings: Settings, online: bool, scratch: Path
) -> tuple[Grade, bytes]:
    """Have the harness run the tests in the task's image. Return the grade and the tests' output."""
    container: dict[str, Any] = {"labels": {RUN_LABEL: scratch.name}}
    if not online:
        container |= {
            "network_mode": "none",
            "cap_add": [],
            "security_opt": ["no-new-privileges"],
            "mem_limit": f"{settings.max_memory_mb}m",
            "pids_limit": 2 * settings.max_processes,
        }
    try:
        return await _run_harness(task, patch, scratch, container=container, run=scratch.name, seconds=_TIMEOUT_SECONDS)
    finally:
        await shielded(run_in_thread(remove_containers, scratch))


async def grade_in_copy(
    task: Instance, patch: str, settings: Settings, repository: Path, scratch: Path
) -> tuple[Grade, bytes]:
    """Run the tests in a sandbox, on a copy of a recipe's repository. Return the grade and the tests' output."""
    async with sandbox_on_copy(repository, settings, scratch) as sandbox:
        await sandbox.write("/tmp/patch.diff", patch.encode())
        if patch:
            applied = await sandbox.execute("git apply /tmp/patch.diff", _TIMEOUT_SECONDS)
            if applied.exit_code != 0:
                return Grade(passed=False, reason="The patch does not apply."), bytes(applied.output.head)
        await sandbox.write("/tmp/tests.diff", task.test_patch.encode())
        applied = await sandbox.execute(_APPLY_HIDDEN_TESTS, _TIMEOUT_SECONDS)
        if applied.exit_code != 0:
            return Grade(passed=False, reason="The hidden tests do not apply."), bytes(applied.output.head)
        result = await sandbox.execute(task.test_command, _TIMEOUT_SECONDS)
    output = bytes(result.output.head)
    if result.exit_code is None:
        return Grade(passed=False, reason=f"The tests ran for over {_TIMEOUT_SECONDS} seconds."), output
    return await _run_harness(task, patch, scratch, output, exit_code=result.exit_code)


async def _run_harness(
    task: Instance, patch: str, scratch: Path, output: bytes = b"", **request: Any
) -> tuple[Grade, bytes]:
    """Run harness.py, and return the grade and the tests' output. `output` is that of tests which have run already."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    (folder / "output").write_bytes(output)
    (folder / "request.json").write_text(json.dumps({"row": task.model_dump(), "patch": patch, **request}))
    environment = {name: value for name, value in os.environ.items() if name.startswith(_HARNESS_VARIABLES)}
    command = (sys.executable, "-P", "-X", "utf8", "-m", "autodev.evals.swebench.harness")
    code, messages = await run_program(command, folder, environment | {"PYTHON_DOTENV_DISABLED": "1"})
    if code != 0:
        last_line = messages.rpartition("\n")[2]
        raise AutoDevError(f"The swebench harness failed: {last_line}")
    grade = _to_grade(json.loads((folder / "answer.json").read_text()))
    with (folder / "output").open("rb") as file:
        return grade, file.read(KEPT_BYTES)


def _to_grade(answer: dict[str, Any]) -> Grade:
    match answer:
        case {"report": {"resolved": True}}:
            return Grade(passed=True)
        case {"report": {"tests_status": groups}}:
            failing = [name for group in groups.values() for name in group["failure"]]
            return Grade(passed=False, reason=f"Not passing: {join_limited(failing, 5)}")
        case {"report": _}:
            return Grade(passed=False, reason="The tests gave no results.")
        case {"failure": reason}:
            return Grade(passed=False, reason=reason)
    raise BrokenEnvironment(f"The harness could not run its tests.\n{answer['error']}")
