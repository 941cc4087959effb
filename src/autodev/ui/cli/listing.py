"""What `autodev runs` does. To be quick, it imports little and reads only the two ends of each log."""

import json
import time
from pathlib import Path
from typing import Any

from autodev.core.results import StopReason, Verdict
from autodev.core.text import pluralize, truncate_end
from autodev.core.titles import title_of
from autodev.store.store import RunDirectory, Store
from autodev.ui.render.terminal import emit, print_line
from autodev.workspace.git.repository import find_project

_OBJECTIVE_LENGTH = 50


def list_runs(directory: Path | None, as_json: bool) -> None:
    """Print the runs of the repository that holds `directory`, or with None those of every repository."""
    repository = find_project(directory) if directory else None
    rows = [run_as_row(run, started) for run, started in Store.from_environment().runs(repository)]
    if as_json:
        emit(json.dumps(rows))
    elif not rows:
        print_line("No runs here yet. Start one with `autodev run`.", err=True)
    else:
        print_line(f"{'RUN':24}{'STARTED':18}{'VERDICT':12}{'STATE':15}OBJECTIVE", "bold")
        for row in rows:
            print_line(_format_row(row, name_repository=repository is None))


def prune_runs(directory: Path | None, older_than_days: float | None, as_json: bool) -> None:
    """Free disk space, for the repository that holds `directory` or with None for all, and say how much."""
    from autodev.store.prune import prune

    repository = find_project(directory) if directory else None
    pruned = prune(Store.from_environment(), repository, older_than_days)
    for run in pruned.interrupted:
        advice = f"In its repository, run `autodev apply {run}` or `autodev apply --undo {run}`."
        print_line(f"Kept run {run}, as its apply or undo was interrupted. {advice}", "yellow", err=True)
    if as_json:
        emit(json.dumps({"deleted": pruned.deleted, "freed_bytes": pruned.freed_bytes}))
        return
    text = f"Freed {pruned.freed_bytes / 1e6:,.1f} MB, and deleted {pluralize(len(pruned.deleted), 'run')}."
    if older_than_days is None:
        text += " To delete old runs as well, add --older-than DAYS."
    print_line(text)


def run_as_row(run: RunDirectory, started: dict[str, Any]) -> dict[str, Any]:
    """Return a run's entry in `autodev runs --json`. `started` is its first event."""
    match run.last_event():
        case {"type": "run_finished", "judgement": {"verdict": str(verdict)}, "stop_reason": str(stop_reason)}:
            pass
        case _:
            verdict = Verdict.UNVERIFIED
            stop_reason = StopReason.RUNNING if run.is_live() else StopReason.KILLED
    return {
        "run_id": run.id,
        "time": started["time"],
        "repository": started["repository"],
        "objective": started["objective"],
        "model": started["settings"]["model"],
        "verdict": verdict,
        "stop_reason": stop_reason,
        "applied": run.journal.exists(),
        "kind": started.get("kind", "run"),
    }


def _format_row(row: dict[str, Any], name_repository: bool) -> str:
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(row["time"]))
    state = "applied" if row["applied"] else row["stop_reason"].replace("_", " ")
    if state == "finished" and row["kind"] != "run":
        state = "examiner" if row["kind"] == "examiner" else "verification"
    objective = truncate_end(title_of(row["objective"]), _OBJECTIVE_LENGTH)
    if name_repository:
        objective = f"{Path(row['repository']).name}: {objective}"
    return f"{row['run_id']:24}{started:18}{row['verdict']:12}{state:15}{objective}"
