"""The file that the official harness and the leaderboard take."""

import json
from collections.abc import Iterable

from autodev.batch.folder import ResultsFolder
from autodev.batch.results import JobResult


def write_predictions(results: Iterable[JobResult], model: str, ledger: ResultsFolder) -> None:
    """A task with no patch has an empty one, so that it stays in the total."""
    with (ledger.folder / "predictions.jsonl").open("w") as file:
        for result in (result for result in results if result.arm == "agent"):
            patch = (ledger.read(result, "patch") or b"").decode(errors="replace")
            prediction = {"instance_id": result.task, "model_name_or_path": f"autodev-{model}", "model_patch": patch}
            print(json.dumps(prediction), file=file)
