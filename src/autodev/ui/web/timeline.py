"""Events as the entries of the page's timeline. Only what is named here leaves the log."""

import json
from collections.abc import Iterator, Sequence

from autodev.core import events
from autodev.core.messages import Reply
from autodev.core.text import join_limited
from autodev.core.usage import UsageTracker
from autodev.ui.web.encoding import Json


def entries(log: Sequence[events.Event], start: int = 0) -> Iterator[Json]:
    """Those of the events from number `start` on."""
    spending, reply, is_running = UsageTracker(), Reply(""), False
    for number, event in enumerate(log):
        spending.read(event)
        if number >= start and (entry := _entry(event, spending)):
            if isinstance(event, events.CommandFinished) and not is_running:
                yield _refused(event, reply)
            yield {"type": event.type, "time": event.time, "agent": getattr(event, "agent", None)} | entry
        if isinstance(event, events.ModelReplied):
            reply = event.reply
        if isinstance(event, events.ModelReplied | events.CommandStarted | events.CommandFinished):
            is_running = isinstance(event, events.CommandStarted)


def _entry(event: events.Event, spending: UsageTracker) -> Json | None:
    match event:
        case events.ModelReplied():
            spent = {"usage": event.reply.usage, "tokens": spending.usage.tokens, "cost": spending.cost_usd}
            return {"step": event.step, "text": _lines(event.prose), **spent}
        case events.CommandStarted():
            arguments = {
                name: _lines(v) if isinstance(v, str) else json.dumps(v) for name, v in event.arguments.items()
            }
            return {"name": event.name, "arguments": arguments}
        case events.CommandFinished():
            return {"text": _lines(event.output), "failed": event.failed, "images": event.images}
        case events.Snapshot():
            return {"step": event.step, "tree": event.tree}
        case events.CheckStarted():
            return {"text": event.command, "copy": event.copy}
        case events.UserMessageAdded():
            return {"text": _lines(event.text), "images": event.images}
        case events.QuestionAnswered() | events.Feedback() | events.SystemReminder() | events.Notice():
            return {"text": _lines(event.text)}
        case events.PromptSet():
            return {"text": _lines(f"{event.system}\n\n{event.task}")}
        case events.Compacted():
            return {"text": _lines(event.memory)}
        case events.CallFailed():
            return {"text": event.error + " It is tried again." * (event.retry_in is not None)}
        case events.Resumed():
            return {"text": f"With {join_limited(event.settings.models)}."}
        case events.Forked():
            return {"text": f"From {event.source} at step {event.step}. All that is above happened there."}
        case events.Committed():
            return {"text": event.head[:10]}
    return None


def _refused(event: events.CommandFinished, reply: Reply) -> Json:
    """The start that the log lacks, as the model wrote it."""
    call = next((call for call in reply.calls if call.id == event.call_id), None)
    name, written = (call.name, call.arguments) if call else ("reply", reply.text)
    return {"type": "command_started", "time": event.time, "name": name, "arguments": {"as written": _lines(written)}}


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n")
