"""What the page may ask the server for. These routes are internal, and none of them writes."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.core.results import StopReason
from autodev.core.titles import title_of
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory, Store
from autodev.ui.cli.listing import run_as_row
from autodev.ui.web.attempts import attempt_label, attempts, attempts_version
from autodev.ui.web.data import judged_trees, run_state, run_update
from autodev.ui.web.diffs import Json, diff
from autodev.ui.web.tail import LogTail

_MAX_RUNS_LISTED = 500
_MAX_RUNS_IN_MEMORY = 8
_OBJECTIVE_LENGTH = 200


class Routes:
    """Answers the page's requests from a store. It lists the runs of `repository`, or with None all runs."""

    def __init__(self, store: Store, repository: Path | None) -> None:
        self._store = store
        self._repository = repository
        self._tail = lru_cache(_MAX_RUNS_IN_MEMORY)(self._open_tail)

    def answer(self, path: str, query: Mapping[str, str]) -> object:
        """Return the data for a request, or raise a `UsageError` if there is no such thing."""
        match path, query:
            case "/runs", _:
                return self._list_runs()
            case "/run", {"run": name, "seen": seen} if seen.isdecimal():
                return _update_if_any(self._tail(name).record(), int(seen), query.get("state"))
            case "/diff", {"run": name, "old": old, "new": new}:
                record = self._tail(name).record()
                if not {old, new} <= _trees_of(record):
                    raise UsageError(f"Run {record.id} has no such snapshot. Reload the page.")
                return diff(record.directory, old, new)
            case "/attempts", {"run": name}:
                record = self._tail(name).record()
                return None if query.get("version") == attempts_version(record) else attempts(record)
        raise UsageError("There is no such page. Open the address that `autodev view` printed.")

    def _open_tail(self, name: str) -> LogTail:
        return LogTail(self._store.find(name))

    def _list_runs(self) -> Json:
        """Return the latest runs, and how many older ones are left out."""
        runs = self._store.runs(self._repository)
        rows = [_list_row(run, started) for run, started in runs[:_MAX_RUNS_LISTED]]
        repository = self._repository.name if self._repository else None
        return {"repository": repository, "runs": rows, "more": len(runs) - len(rows)}


def _list_row(run: RunDirectory, started: Json) -> Json:
    """Describe a run for the list. `started` is its first event."""
    row = run_as_row(run, started)
    row["title"] = title_of(row["objective"])
    row["objective"] = row["objective"][:_OBJECTIVE_LENGTH]
    row["repository"] = Path(row["repository"]).name
    if started["settings"].get("goal") == "review":
        row["kind"] = "review"
    if row["stop_reason"] != StopReason.RUNNING or run.resumed_at():
        with suppress(OSError, LookupError, TypeError, ValueError):  # a deleted or damaged run must not hide the others
            row["attempt"] = attempt_label(run)
    return row


def _trees_of(record: RunRecord) -> set[str]:
    """Return the trees that the page may ask to compare."""
    trees = set(judged_trees(record))
    for step in record.step_trees.values():
        trees.update((step.base, step.before, step.after))
    return trees


def _update_if_any(record: RunRecord, seen: int, seen_state: str | None) -> Json | None:
    """Return what is new to a page that has seen `seen` events, or None if it is up to date."""
    if seen > len(record.events):
        raise UsageError(f"The log of run {record.id} is shorter than when this page read it. Reload the page.")
    if seen == len(record.events) and seen_state == run_state(record):
        return None
    return run_update(record, seen)
