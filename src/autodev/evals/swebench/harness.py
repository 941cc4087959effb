"""The official `swebench` package, in a process of its own, as importing it takes seconds and can read a `.env`.

It reads order.json in the working folder, and writes answer.json.
"""

import json
from pathlib import Path
from typing import Any

import docker
from swebench.harness import constants, grading, run_evaluation
from swebench.harness.log_parsers import PARSER_REGISTRY
from swebench.harness.log_parsers.python import MAP_REPO_TO_PARSER_PY, parse_log_pytest
from swebench.harness.utils import make_test_spec

_SPARE_SECONDS = 300


def _read_log(row: dict[str, Any], prediction: dict[str, str], exit_code: int) -> dict[str, Any]:
    """That of a recipe's tests, which have run in AutoDev's sandbox."""
    PARSER_REGISTRY[""] = MAP_REPO_TO_PARSER_PY.get(row["repo"], parse_log_pytest)
    marks = constants.START_TEST_OUTPUT, constants.END_TEST_OUTPUT, constants.TEST_EXIT_CODE
    output = Path("output").read_text(errors="replace")
    Path("marked").write_text(f"{marks[0]}\n{output}\n{marks[1]}\n{marks[2]}: {exit_code}\n")
    return {"report": grading.get_eval_report(make_test_spec(row), prediction, "marked", True)[row["instance_id"]]}


def _run_in_image(row: dict[str, Any], prediction: dict[str, str], order: dict[str, Any]) -> dict[str, Any]:
    create = docker.models.containers.ContainerCollection.create

    def create_confined(containers: Any, **asked: Any) -> Any:
        # The harness would give the patch the network and SYS_ADMIN, and a crash would leave its container running.
        own = order["container"] | {"command": f"sleep {order['seconds'] + _SPARE_SECONDS}", "auto_remove": True}
        return create(containers, **asked | own | {"stop_signal": "SIGKILL"})

    docker.models.containers.ContainerCollection.create = create_confined
    name, client = row["instance_id"], docker.from_env(timeout=order["seconds"])
    is_empty = not prediction["model_patch"]
    done = run_evaluation.run_instance(
        make_test_spec(row), prediction, client, order["run"], order["seconds"], skip_patch=is_empty
    )
    logs = constants.RUN_EVALUATION_LOG_DIR / order["run"] / prediction["model_name_or_path"] / name
    if (output := logs / constants.LOG_TEST_OUTPUT).exists():
        output.rename("output")
    if done:
        return {"report": done[1][name]}
    said = (logs / constants.LOG_INSTANCE).read_text(errors="replace")
    if constants.APPLY_PATCH_FAIL in said:
        return {"failure": "The patch does not apply."}
    if "Test timed out after" in said:
        return {"failure": f"The tests ran for over {order['seconds']} seconds."}
    return {"fault": said[-1000:]}


def main() -> None:
    order = json.loads(Path("order.json").read_text())
    row = order["row"]
    prediction = {"instance_id": row["instance_id"], "model_name_or_path": "autodev", "model_patch": order["patch"]}
    answer = _run_in_image(row, prediction, order) if row["image"] else _read_log(row, prediction, order["exit_code"])
    Path("answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
