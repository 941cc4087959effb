"""The attempts that a run was one of, each with its patch."""

from dataclasses import asdict
from itertools import takewhile

from autodev.core.errors import UsageError
from autodev.core.events import Ranked
from autodev.core.usage import UsageTracker
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory
from autodev.ui.web.diffs import DIFF_LENGTH, diff
from autodev.ui.web.encoding import Json
from autodev.ui.web.tail import LogTail


def attempts(record: RunRecord) -> list[Json]:
    """The best first, as they stood when they were ranked. Their patches share the room of one."""
    ranking, home = record.ranking, record.directory.home
    return [asdict(s) | _work(RunDirectory(home, s.run_id), DIFF_LENGTH // len(ranking)) for s in ranking]


def _work(stored: RunDirectory, room: int) -> Json:
    try:
        log = LogTail(stored).record().events
    except UsageError:
        return {"diff": {"error": "This attempt has been deleted, or its log cannot be read."}}
    then = RunRecord(stored, list(takewhile(lambda event: not isinstance(event, Ranked), log)))
    spending = UsageTracker(then.events)
    return {
        "tokens": spending.usage.tokens,
        "cost": spending.cost_usd,
        "diff": diff(stored, then.base, then.tree, room),
    }
