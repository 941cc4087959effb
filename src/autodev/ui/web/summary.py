"""What the page says of a run as a whole."""

from collections import defaultdict
from pathlib import Path

from autodev.core.events import CallFailed, Compacted, ModelReplied, Summarized
from autodev.core.usage import UsageTracker
from autodev.store.record import RunRecord
from autodev.ui.web.encoding import Json


def summary(record: RunRecord) -> Json:
    started, ending, settings, spending = record.started, record.ending, record.settings, UsageTracker(record.events)
    return {
        "run_id": record.id,
        "objective": started.objective.replace("\r\n", "\n"),
        "repository": Path(started.repository).name,
        "branch": started.origin.branch.removeprefix("refs/heads/"),
        "time": started.time,
        "models": settings.models,
        "sandbox": settings.sandbox,
        "stop_reason": ending.stop_reason,
        "verdict": ending.judgement.verdict,
        "summary": ending.judgement.summary,
        "evidence": ending.judgement.evidence,
        "error": ending.error,
        "report": ending.report,
        "steps": record.steps,
        "seconds": record.seconds,
        "usage": spending.usage,
        "cost": spending.cost_usd,
        "agents": _agents(record),
        "attempts": len(record.ranking),
    }


def _agents(record: RunRecord) -> list[Json]:
    """Each that the run has had, with what it spent."""
    model = {agent.name: each.model_of(agent).model for each in record.all_settings for agent in each.agents}
    spent = defaultdict[str, UsageTracker](UsageTracker, {name: UsageTracker() for name in model})
    for event in record.events:
        if isinstance(event, ModelReplied | CallFailed | Compacted | Summarized):
            spent["(summaries)" if isinstance(event, Summarized) else event.agent].read(event)
    return [
        {"name": name, "model": model.get(name), "usage": own.usage, "cost": own.cost_usd}
        for name, own in spent.items()
    ]
