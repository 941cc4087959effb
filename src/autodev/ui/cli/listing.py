"""`autodev runs`. It reads only the two ends of each log."""

import json
import time
from pathlib import Path
from typing import Any

from autodev.core.results import StopReason, Verdict
from autodev.core.text import pluralize
from autodev.store.store import RunDirectory, Store
from autodev.ui.render.terminal import Line, emit, print_lines
from autodev.workspace.git.repository import find_repository

_OBJECTIVE_LENGTH = 50


def list_runs(directory: Path | None, as_json: bool) -> None:
    rows = [
        listed_run(run, started)
        for run, started in Store.from_environment().runs(directory and find_repository(directory))
    ]
    if as_json:
        emit(json.dumps(rows))
    elif not rows:
        print_lines([Line("No runs here yet. Start one with `autodev run`.")], err=True)
    else:
        print_lines([Line(f"{'RUN':24}{'STARTED':18}{'VERDICT':12}{'STATE':15}OBJECTIVE", "bold")])
        print_lines(_line(row, name_repository=directory is None) for row in rows)


def prune_runs(directory: Path | None, older_than_days: float | None, as_json: bool) -> None:
    from autodev.store.prune import prune

    pruned = prune(Store.from_environment(), directory and find_repository(directory), older_than_days)
    if as_json:
        emit(json.dumps(vars(pruned)))
        return
    hint = " To delete old runs as well, add --older-than DAYS." if older_than_days is None else ""
    print_lines(
        [Line(f"Freed {pruned.freed_bytes / 1e6:,.1f} MB, and deleted {pluralize(len(pruned.deleted), 'run')}.{hint}")]
    )


def listed_run(run: RunDirectory, started: dict[str, Any]) -> dict[str, Any]:
    match run.last_event():
        case {"type": "run_finished", "judgement": {"verdict": str(verdict)}, "stop_reason": str(reason)}:
            pass
        case _:
            verdict, reason = Verdict.UNVERIFIED, StopReason.RUNNING if run.is_live() else StopReason.KILLED
    facts = {key: started[key] for key in ("time", "repository", "objective")} | {"model": started["settings"]["model"]}
    return {"run_id": run.id, **facts, "verdict": verdict, "stop_reason": reason, "applied": run.journal.exists()}


def _line(row: dict[str, Any], name_repository: bool) -> Line:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(row["time"]))
    state = "applied" if row["applied"] else row["stop_reason"].replace("_", " ")
    objective = " ".join(row["objective"][:1000].split())
    if len(objective) > _OBJECTIVE_LENGTH:
        objective = objective[: _OBJECTIVE_LENGTH - 3] + "..."
    place = f"{Path(row['repository']).name}: " if name_repository else ""
    return Line(f"{row['run_id']:24}{when:18}{row['verdict']:12}{state:15}{place}{objective}")
