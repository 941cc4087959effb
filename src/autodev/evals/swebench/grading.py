"""Putting a patch to a task's hidden tests. The official harness decides what their output means."""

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

_SECONDS = 1800  # the harness's own default
# As the official scripts do: whatever the patch did to the hidden tests' files is undone first.
_PUT_IN_TESTS = """
git apply --numstat -z /tmp/tests.diff | while IFS=$'\\t' read -rd '' _ _ path; do
    rm -rf -- "$path"; git --literal-pathspecs checkout -q HEAD -- "$path" 2>/dev/null
done
git apply /tmp/tests.diff"""


async def grade_in_image(
    task: Instance, patch: str, settings: Settings, online: bool, scratch: Path
) -> tuple[Grade, bytes]:
    """Returns the tests' output too."""
    container: dict[str, Any] = {"labels": {RUN_LABEL: scratch.name}}
    if not online:
        container |= {"network_mode": "none", "cap_add": [], "security_opt": ["no-new-privileges"]}
        container |= {"mem_limit": f"{settings.max_memory_mb}m", "pids_limit": 2 * settings.max_processes}
    try:
        return await _ask_harness(task, patch, scratch, b"", container=container, run=scratch.name, seconds=_SECONDS)
    finally:
        await shielded(run_in_thread(remove_containers, scratch))


async def grade_in_copy(
    task: Instance, patch: str, settings: Settings, repository: Path, scratch: Path
) -> tuple[Grade, bytes]:
    async with sandbox_on_copy(repository, settings, scratch) as sandbox:
        await sandbox.write("/tmp/patch.diff", patch.encode())
        if patch and (applied := await sandbox.execute("git apply /tmp/patch.diff", _SECONDS)).exit_code != 0:
            return Grade(False, "The patch does not apply."), bytes(applied.output.head)
        await sandbox.write("/tmp/tests.diff", task.test_patch.encode())
        if (applied := await sandbox.execute(_PUT_IN_TESTS, _SECONDS)).exit_code != 0:
            return Grade(False, "The hidden tests do not apply."), bytes(applied.output.head)
        result = await sandbox.execute(task.test_command, _SECONDS)
    output = bytes(result.output.head)
    if result.exit_code is None:
        return Grade(False, f"The tests ran for over {_SECONDS} seconds."), output
    return await _ask_harness(task, patch, scratch, output, exit_code=result.exit_code)


async def _ask_harness(task: Instance, patch: str, scratch: Path, output: bytes, **order: Any) -> tuple[Grade, bytes]:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    (folder / "output").write_bytes(output)
    (folder / "order.json").write_text(json.dumps({"row": task.model_dump(), "patch": patch, **order}))
    kept = ("PATH", "HOME", "DOCKER_", "PYTHONPATH", "LD_LIBRARY_PATH")
    environment = {name: value for name, value in os.environ.items() if name.startswith(kept)}
    command = (sys.executable, "-P", "-X", "utf8", "-m", "autodev.evals.swebench.harness")
    code, said = await run_program(command, folder, environment | {"PYTHON_DOTENV_DISABLED": "1"})
    if code:
        raise AutoDevError(f"The swebench harness failed: {said.rpartition(chr(10))[2]}")
    with (folder / "output").open("rb") as file:
        return _grade(json.loads((folder / "answer.json").read_text())), file.read(KEPT_BYTES)


def _grade(answer: dict[str, Any]) -> Grade:
    match answer:
        case {"report": {"resolved": True}}:
            return Grade(True)
        case {"report": {"tests_status": tests}}:
            return Grade(
                False, f"Not passing: {join_limited((name for kind in tests.values() for name in kind['failure']), 5)}"
            )
        case {"report": _}:
            return Grade(False, "The tests gave no results.")
        case {"failure": reason}:
            return Grade(False, reason)
    raise BrokenEnvironment(f"The harness could not run its tests.\n{answer['fault']}")
