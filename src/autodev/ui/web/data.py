"""What the page is told about a run: its summary and its timeline.

Only what is named here leaves the log.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from autodev.core import events
from autodev.core.messages import Reply
from autodev.core.text import join_limited
from autodev.core.titles import title_of
from autodev.core.usage import UsageTracker
from autodev.store.record import RunRecord, StepTrees
from autodev.ui.render.events import describe_rebase
from autodev.ui.render.next_steps import next_steps
from autodev.ui.web.diffs import Json
from autodev.ui.web.suspects import find_suspects


def run_update(record: RunRecord, seen: int = 0) -> Json:
    """Return what a page needs if it has seen the first `seen` events of a run."""
    return {
        "seen": len(record.events),
        "state": run_state(record),
        "summary": _summary(record),
        "entries": list(_timeline(record, seen)),
    }


def run_state(record: RunRecord) -> str:
    """Return a text that holds what can change with no new event: a run can be killed, applied or undone."""
    journal = record.directory.journal
    applied_at = journal.stat().st_mtime if journal.exists() else 0
    return f"{record.ending.stop_reason}-{applied_at}"


def judged_trees(record: RunRecord) -> tuple[str, str]:
    """Return the trees without and with the change that the verdict is on. For a review, that is the branch."""
    if review := _review_event(record):
        return review.base, record.started.origin.tree
    return record.base, record.tree


def spent_alone(record: RunRecord) -> UsageTracker:
    """Return what a run has spent, without its fellow attempts."""
    return UsageTracker(event for event in record.events if not isinstance(event, events.Ranked))


def _summary(record: RunRecord) -> Json:
    """Describe a run as a whole."""
    started = record.started
    ending = record.ending
    spent = spent_alone(record)
    review = _review_event(record)
    resumes = [event for event in record.events if isinstance(event, events.Resumed)]
    return {
        "run_id": record.id,
        "kind": "review" if record.settings.goal == "review" else started.kind,
        "title": title_of(started.objective),
        "objective": _unix_newlines(started.objective),
        "latest_request": _latest_request(record),
        "compared": review.compared if review else started.compared,
        "repository": Path(started.repository).name,
        "branch": started.origin.branch.removeprefix("refs/heads/"),
        "time": started.time,
        "resumed_at": resumes[-1].time if resumes else None,
        "last_event_at": record.events[-1].time,
        "now": time.time(),  # the browser may be on another machine, with another clock
        "models": record.settings.models,
        "sandbox": record.settings.sandbox,
        "stop_reason": ending.stop_reason,
        "verdict": ending.judgement.verdict,
        "summary": ending.judgement.summary,
        "leading_note": ending.judgement.evidence.leading_note,
        "evidence": ending.judgement.evidence,
        "suspects": find_suspects(record),
        "error": ending.error,
        "report": ending.report,
        "trees": judged_trees(record),
        "applied": record.directory.journal.exists(),
        "next_steps": next_steps(record),
        "steps": len(record.replies),
        "seconds": record.seconds,
        "usage": spent.usage,
        "cost": spent.cost_usd,
        "agents": _agents(record),
        "ranking": [{"run_id": rank.run_id, "attempt": rank.attempt} for rank in record.ranking],
    }


def _review_event(record: RunRecord) -> events.ReviewStarted | None:
    return next((event for event in record.events if isinstance(event, events.ReviewStarted)), None)


def _latest_request(record: RunRecord) -> str:
    """Return the user's last message, or "" if there has been none since the objective."""
    messages = [event for event in record.events if isinstance(event, events.UserMessageAdded)]
    later = messages[len(events.opening_messages(record.events)) :]
    texts = [message.text for message in later if message.text.strip()]
    return _unix_newlines(texts[-1]) if texts else ""


def _agents(record: RunRecord) -> list[Json]:
    """Describe each agent that the run has had, with what it spent. The summarizer is listed too."""
    models = {}
    for settings in record.all_settings:
        for agent in settings.agents:
            models[agent.name] = settings.model_of(agent).model
    spent_by = defaultdict(UsageTracker, {name: UsageTracker() for name in models})
    for event in record.events:
        if isinstance(event, events.Summarized):
            spent_by["(summaries)"].read(event)
        elif isinstance(event, events.ExaminerSpent):
            spent_by["(examiner)"].read(event)
        elif isinstance(event, events.ModelReplied | events.CallFailed | events.Compacted):
            spent_by[event.agent].read(event)
    return [
        {"name": name, "model": models.get(name), "usage": spent.usage, "cost": spent.cost_usd}
        for name, spent in spent_by.items()
    ]


def _timeline(record: RunRecord, start: int) -> Iterator[Json]:
    """Make the timeline's entries, for the events from index `start` on."""
    step_trees = record.step_trees
    spent = UsageTracker()
    last_reply = Reply("")
    command_is_running = False
    for index, event in enumerate(record.events):
        spent.read(event)
        if index >= start and (fields := _entry_fields(event, spent, step_trees)):
            if isinstance(event, events.CommandFinished) and not command_is_running:
                yield _invalid_command_entry(event, last_reply)
            yield {"type": event.type, "time": event.time, "agent": getattr(event, "agent", None)} | fields
        if isinstance(event, events.ModelReplied):
            last_reply = event.reply
        if isinstance(event, events.ModelReplied | events.CommandStarted | events.CommandFinished):
            command_is_running = isinstance(event, events.CommandStarted)


def _entry_fields(event: events.Event, spent: UsageTracker, step_trees: Mapping[int, StepTrees]) -> Json | None:
    """Return what the timeline shows of an event, or None if it shows nothing."""
    match event:
        case events.ModelReplied():
            return {
                "step": event.step,
                "text": _unix_newlines(event.prose),
                "usage": event.reply.usage,
                "tokens": spent.usage.tokens,
                "cost": spent.cost_usd,
            }
        case events.CommandStarted():
            arguments = {}
            for name, value in event.arguments.items():
                arguments[name] = _unix_newlines(value) if isinstance(value, str) else json.dumps(value)
            return {"name": event.name, "arguments": arguments}
        case events.CommandFinished():
            return {"text": _unix_newlines(event.output), "failed": event.failed, "images": event.images}
        case events.Snapshot() if event.step in step_trees:
            return {"step": event.step, "trees": step_trees[event.step]}
        case events.Rebased():
            return {"text": describe_rebase(event)}
        case events.CheckStarted():
            return {"text": event.command, "copy": event.copy}
        case events.UserMessageAdded():
            return {"text": _unix_newlines(event.text), "images": event.images}
        case events.QuestionAnswered() | events.Feedback() | events.SystemReminder() | events.Notice():
            return {"text": _unix_newlines(event.text)}
        case events.Examined():
            return {"type": "notice", "text": event.text}
        case events.PromptSet():
            return {"text": _unix_newlines(f"{event.system}\n\n{event.task}")}
        case events.Compacted():
            return {"text": _unix_newlines(event.memory)}
        case events.CallFailed(retry_in=None):
            return {"text": event.error}
        case events.CallFailed():
            return {"text": f"{event.error} It is tried again."}
        case events.Resumed():
            return {"text": f"With {join_limited(event.settings.models)}."}
        case events.Forked():
            return {"text": f"From {event.source} at step {event.step}. All that is above happened there."}
        case events.Committed():
            return {"text": event.head[:10]}
    return None


def _invalid_command_entry(event: events.CommandFinished, reply: Reply) -> Json:
    """Make the start of an invalid command, which the log lacks, from what the model wrote."""
    call = next((call for call in reply.calls if call.id == event.call_id), None)
    name = call.name if call else "reply"
    written = _unix_newlines(call.arguments if call else reply.text)
    return {"type": "command_started", "time": event.time, "name": name, "arguments": {"as written": written}}


def _unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n")
