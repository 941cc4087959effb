"""What the page is told about the attempts that a run was one of."""

from functools import lru_cache

from autodev.core.errors import UsageError
from autodev.core.events import Ranked, Resumed
from autodev.core.results import AttemptRank
from autodev.store.json_lines import lines_backwards, parse_object
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory
from autodev.ui.render.next_steps import next_steps
from autodev.ui.web.data import spent_alone
from autodev.ui.web.diffs import MAX_DIFF_LENGTH, Json, diff
from autodev.ui.web.tail import LogTail

_MAX_RANKS_CACHED = 1000


def attempts(record: RunRecord) -> Json:
    """Describe each attempt as it is now, in the order of their ranking. Their patches share the size limit of one."""
    version = attempts_version(record)
    described = []
    for rank in record.ranking:
        directory = RunDirectory(record.directory.home, rank.run_id)
        described.append(_describe(rank, directory, MAX_DIFF_LENGTH // len(record.ranking)))
    return {"version": version, "attempts": described}


def attempts_version(record: RunRecord) -> str:
    """Return a text that changes when an attempt is resumed, applied, killed or deleted. It reads no log."""
    parts = []
    for rank in record.ranking:
        run = RunDirectory(record.directory.home, rank.run_id)
        size = run.log.stat().st_size if run.log.exists() else 0
        parts.append(f"{size}-{run.is_live()}-{run.journal.exists()}")
    return ".".join(parts)


def _describe(rank: AttemptRank, directory: RunDirectory, max_diff_length: int) -> Json:
    try:
        record = LogTail(directory).record()
    except UsageError:
        return {"ranked": rank, "error": "This attempt has been deleted, or its log cannot be read."}
    ending = record.ending
    evidence = ending.judgement.evidence
    spent = spent_alone(record)
    fixed = set(evidence.fixed)
    return {
        "ranked": rank,
        "is_resumed": any(isinstance(event, Resumed) for event in record.events),
        "verdict": ending.judgement.verdict,
        "stop_reason": ending.stop_reason,
        "applied": directory.journal.exists(),
        "fixed": len(fixed.difference(evidence.new_tests)),
        "broken": len(evidence.broken),
        "new_tests": len(fixed.intersection(evidence.new_tests)),
        "steps": len(record.replies),
        "tokens": spent.usage.tokens,
        "cost": spent.cost_usd,
        "next_steps": next_steps(record),
        "diff": diff(directory, record.base, record.tree, max_diff_length),
    }


@lru_cache(_MAX_RANKS_CACHED)
def attempt_label(run: RunDirectory) -> str:
    """Return a text such as "attempt 2, ranked 1 of 3", or "" for a run that is no attempt. The run must have ended.

    The ranking is logged just before a run's first ending. So only a resumed run's log is read beyond its last lines.
    """
    with run.log.open("rb") as log:
        for count, line in enumerate(lines_backwards(log)):
            if count > 2 and not run.resumed_at():
                break
            if line.startswith(f'{{"type": "{Ranked.type}"'.encode()) and (event := parse_object(line)):
                order = [rank["attempt"] for rank in event["standings"]]
                return f"attempt {event['attempt']}, ranked {order.index(event['attempt']) + 1} of {len(order)}"
    return ""
