"""The official `swebench` package, in a process of its own, as importing it takes seconds and can read a `.env`.

It reads request.json in the working folder, and writes answer.json. That holds the harness's "report", or the
patch's "failure", or the environment's "error".
"""

import json
from pathlib import Path
from typing import Any

import docker
from swebench.harness import constants, grading, run_evaluation
from swebench.harness.log_parsers import PARSER_REGISTRY
from swebench.harness.log_parsers.python import MAP_REPO_TO_PARSER_PY, parse_log_pytest
from swebench.harness.utils import make_test_spec

_GRACE_SECONDS = 300  # how long a container may outlive the tests' timeout


def _grade_output(row: dict[str, Any], prediction: dict[str, str], exit_code: int) -> dict[str, Any]:
    """Grade the output of a recipe's tests, which have run in AutoDev's sandbox."""
    # A recipe may name no log parser.
    PARSER_REGISTRY[""] = MAP_REPO_TO_PARSER_PY.get(row["repo"], parse_log_pytest)
    output = Path("output").read_text(errors="replace")
    Path("marked").write_text(
        f"{constants.START_TEST_OUTPUT}\n{output}\n{constants.END_TEST_OUTPUT}\n"
        f"{constants.TEST_EXIT_CODE}: {exit_code}\n"
    )
    reports = grading.get_eval_report(make_test_spec(row), prediction, "marked", True)
    return {"report": reports[row["instance_id"]]}


def _confine_containers(options: dict[str, Any], seconds: int) -> None:
    """Add `options` to each container that the harness creates, and have it end by itself.

    The harness would give the patch the network and SYS_ADMIN, and a crash would leave its container running.
    """
    create = docker.models.containers.ContainerCollection.create
    overrides = {
        **options,
        "command": f"sleep {seconds + _GRACE_SECONDS}",
        "auto_remove": True,
        "stop_signal": "SIGKILL",
    }

    def create_confined(containers: Any, **arguments: Any) -> Any:
        return create(containers, **(arguments | overrides))

    docker.models.containers.ContainerCollection.create = create_confined


def _run_in_image(row: dict[str, Any], prediction: dict[str, str], request: dict[str, Any]) -> dict[str, Any]:
    """Have the harness apply the patch and run the tests, in a container of the task's image."""
    _confine_containers(request["container"], request["seconds"])
    name = row["instance_id"]
    client = docker.from_env(timeout=request["seconds"])
    is_empty = not prediction["model_patch"]
    outcome = run_evaluation.run_instance(
        make_test_spec(row), prediction, client, request["run"], request["seconds"], skip_patch=is_empty
    )
    logs = constants.RUN_EVALUATION_LOG_DIR / request["run"] / prediction["model_name_or_path"] / name
    output = logs / constants.LOG_TEST_OUTPUT
    if output.exists():
        output.rename("output")
    if outcome:
        _, reports = outcome
        return {"report": reports[name]}
    log = (logs / constants.LOG_INSTANCE).read_text(errors="replace")
    if constants.APPLY_PATCH_FAIL in log:
        return {"failure": "The patch does not apply."}
    if "Test timed out after" in log:
        return {"failure": f"The tests ran for over {request['seconds']} seconds."}
    return {"error": log[-1000:]}


def main() -> None:
    request = json.loads(Path("request.json").read_text())
    row = request["row"]
    prediction = {"instance_id": row["instance_id"], "model_name_or_path": "autodev", "model_patch": request["patch"]}
    if row["image"]:
        answer = _run_in_image(row, prediction, request)
    else:
        answer = _grade_output(row, prediction, request["exit_code"])
    Path("answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
