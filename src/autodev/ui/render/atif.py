"""`show --atif`: a run in the Agent Trajectory Interchange Format, which Harbor defines."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from autodev.core import events
from autodev.core.messages import Image, ToolCall
from autodev.core.usage import UsageTracker
from autodev.store.record import RunRecord

Json = dict[str, Any]
_NOTES = (
    "In a team, `extra.agent` names the agent that a step belongs to. "
    "The totals include failed calls and summaries, which have no metrics of their own."
)


def trajectory_text(record: RunRecord) -> str:
    return json.dumps(_trajectory(record), indent=2)


def _trajectory(record: RunRecord) -> Json:
    steps, ending = _Steps(record).steps, record.ending
    # The other attempts have trajectories of their own.
    spending = UsageTracker(event for event in record.events if not isinstance(event, events.Ranked))
    tools = {tool.name: tool for event in record.events if isinstance(event, events.PromptSet) for tool in event.tools}
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": record.id,
        "agent": {
            "name": "autodev",
            "version": version("autodev-agent"),
            "model_name": record.settings.model,
            "tool_definitions": [{"type": "function", "function": asdict(tool)} for tool in tools.values()],
        },
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "notes": _NOTES,
        "final_metrics": _known(
            total_prompt_tokens=spending.usage.input_tokens,
            total_completion_tokens=spending.usage.output_tokens,
            total_cached_tokens=spending.usage.cache_read_tokens,
            total_cost_usd=spending.cost_usd,
            total_steps=len(steps),
        ),
        "extra": {
            "objective": record.started.objective,
            "verdict": ending.judgement.verdict,
            "summary": ending.judgement.summary,
            "stop_reason": ending.stop_reason,
            "error": ending.error,
            "patch": record.patch_text(),
        },
    }


class _Steps:
    def __init__(self, record: RunRecord) -> None:
        self.steps = [_step(record.started, "user", record.started.objective)]
        self._settings = record.started.settings
        self._is_briefed = False
        self._reply: Json = {}
        self._text_call: str | None = None  # the id given to a running command that was written as text
        for event in record.events:
            self._read(event)

    def _read(self, event: events.Event) -> None:
        match event:
            case events.PromptSet():
                briefing = [
                    _step(event, "system", event.system, agent=event.agent, example=event.example or None),
                    _step(event, "user", event.task, agent=event.agent),
                ]
                # The first task holds the objective, which stands alone only if no model was ever told it.
                self.steps = self.steps + briefing if self._is_briefed else briefing + self.steps[1:]
                self._is_briefed = True
            case events.UserMessageAdded():
                self.steps.append(_step(event, "user", _with_images(event.text, event.images)))
            case events.Feedback() | events.SystemReminder():
                self.steps.append(_step(event, "system", event.text, agent=event.agent, kind=event.type))
            case events.Compacted():
                boundary = {"type": "compaction", "boundary": "replace"}
                step = _step(
                    event, "system", "The history was compacted.", agent=event.agent, context_management=boundary
                )
                self.steps.append(step | {"observation": {"results": [{"content": event.memory}]}})
            case events.ModelReplied():
                self._reply, self._text_call = self._agent_step(event), None
                self.steps.append(self._reply)
            case events.CommandStarted(call_id=None):
                calls = self._reply.setdefault("tool_calls", [])
                self._text_call = f"text_{event.step}_{len(calls) + 1}"
                calls.append(
                    {"tool_call_id": self._text_call, "function_name": event.name, "arguments": event.arguments}
                )
            case events.CommandFinished():
                result = _known(
                    source_call_id=event.call_id or self._text_call,
                    content=_with_images(event.output, event.images),
                    extra={"failed": event.failed},
                )
                self._reply.setdefault("observation", {"results": []})["results"].append(result)
                self._text_call = None
            case events.Resumed():
                self._settings = event.settings
            case events.Forked():
                for step in self.steps:
                    step["is_copied_context"] = True

    def _agent_step(self, event: events.ModelReplied) -> Json:
        own = (self._settings.model_of(agent) for agent in self._settings.agents if agent.name == event.agent)
        model, usage = next(own, self._settings), event.reply.usage
        return _step(event, "agent", event.reply.text, agent=event.agent, step=event.step) | _known(
            model_name=model.model,
            reasoning_effort=model.effort,
            tool_calls=[_call(call) for call in event.reply.calls] or None,
            llm_call_count=1,
            metrics=_known(
                prompt_tokens=usage.input_tokens,
                completion_tokens=usage.output_tokens,
                cached_tokens=usage.cache_read_tokens,
                cost_usd=event.cost_usd,
                extra={"cache_write_tokens": usage.cache_write_tokens},
            ),
        )


def _step(event: events.Event, source: str, message: str, **extra: object) -> Json:
    timestamp = datetime.fromtimestamp(event.time, UTC).isoformat()
    return _known(timestamp=timestamp, source=source, message=message, extra=_known(**extra) or None)


def _call(call: ToolCall) -> Json:
    try:
        arguments = json.loads(call.arguments or "{}", parse_constant=str)  # NaN is not JSON
    except (ValueError, RecursionError):
        arguments = None
    named: Json = {"tool_call_id": call.id, "function_name": call.name}
    if isinstance(arguments, dict):
        return named | {"arguments": arguments}
    return named | {"arguments": {}, "extra": {"malformed_arguments": call.arguments}}


def _with_images(text: str, images: Sequence[Image]) -> str:
    """The format refers to images as files, and the export is one stream."""
    return text + "".join(f"\n[An image ({image.media_type}) is left out.]" for image in images)


def _known(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
