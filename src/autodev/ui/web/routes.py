"""What the page may ask for. These routes are internal, and none of them writes."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.core.events import Snapshot
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory, Store
from autodev.ui.cli.listing import listed_run
from autodev.ui.web.attempts import attempts
from autodev.ui.web.diffs import diff
from autodev.ui.web.encoding import Json
from autodev.ui.web.summary import summary
from autodev.ui.web.tail import LogTail
from autodev.ui.web.timeline import entries

_RUNS_LISTED = 500
_RUNS_IN_MEMORY = 8
_OBJECTIVE_LENGTH = 200


class Routes:
    def __init__(self, store: Store, repository: Path | None) -> None:
        self._store, self._repository = store, repository
        self._tail = lru_cache(_RUNS_IN_MEMORY)(self._open)

    def answer(self, path: str, query: Mapping[str, str]) -> object:
        match path, query:
            case "/runs", _:
                return self._runs()
            case "/run", {"run": name, "seen": seen} if seen.isdecimal():
                return _news(self._tail(name).record(), int(seen), query.get("state"))
            case "/diff", {"run": name, "old": old, "new": new}:
                record = self._tail(name).record()
                if not {old, new} <= {event.tree for event in record.events if isinstance(event, Snapshot)}:
                    raise UsageError(f"Run {record.id} has no such snapshot. Reload the page.")
                return diff(record.directory, old, new)
            case "/attempts", {"run": name}:
                return attempts(self._tail(name).record())
        raise UsageError("There is no such page. Open the address that `autodev view` printed.")

    def _open(self, name: str) -> LogTail:
        return LogTail(self._store.find(name))

    def _runs(self) -> Json:
        runs = self._store.runs(self._repository)
        return {
            "repository": self._repository and self._repository.name,
            "runs": [row for run, started in runs[:_RUNS_LISTED] if (row := _brief(run, started))],
            "more": len(runs[_RUNS_LISTED:]),
        }


def _brief(run: RunDirectory, started: Json) -> Json | None:
    try:
        row = listed_run(run, started)
    except FileNotFoundError:  # pruned just now
        return None
    return row | {"objective": row["objective"][:_OBJECTIVE_LENGTH], "repository": Path(row["repository"]).name}


def _news(record: RunRecord, seen: int, state: str | None) -> Json | None:
    """None if the page is up to date. A run that is killed changes its state with no new event."""
    if (seen, state) == (len(record.events), record.ending.stop_reason):
        return None
    return {"seen": len(record.events), "summary": summary(record), "entries": list(entries(record.events, seen))}
