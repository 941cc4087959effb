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
    steps = _StepBuilder(record).steps
    ending = record.ending
    # The other attempts and the examiner have trajectories of their own.
    spent = UsageTracker(
        event for event in record.events if not isinstance(event, events.Ranked | events.ExaminerSpent)
    )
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
        "final_metrics": _without_none(
            total_prompt_tokens=spent.usage.input_tokens,
            total_completion_tokens=spent.usage.output_tokens,
            total_cached_tokens=spent.usage.cache_read_tokens,
            total_cost_usd=spent.cost_usd,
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


class _StepBuilder:
    """Turns a run's events into the format's steps. One reply, with its calls and their results, is one step."""

    def __init__(self, record: RunRecord) -> None:
        self.steps = [_step(record.started, "user", record.started.objective)]
        self._settings = record.started.settings
        self._has_prompt = False
        self._reply_step: Json = {}
        self._text_call_id: str | None = None  # the id given to a running command that was written as text
        for event in record.events:
            self._read(event)

    def _read(self, event: events.Event) -> None:
        match event:
            case events.PromptSet():
                self._add_prompt(event)
            case events.UserMessageAdded():
                self.steps.append(_step(event, "user", _mention_images(event.text, event.images)))
            case events.Feedback() | events.SystemReminder():
                self.steps.append(_step(event, "system", event.text, agent=event.agent, kind=event.type))
            case events.Rebased():
                self.steps.append(_step(event, "system", event.text, kind=event.type))
            case events.Compacted():
                self._add_compaction(event)
            case events.ModelReplied():
                self._add_reply(event)
            case events.CommandStarted(call_id=None):
                self._add_text_call(event)
            case events.CommandFinished():
                self._add_result(event)
            case events.Resumed():
                self._settings = event.settings
            case events.Forked():
                for step in self.steps:
                    step["is_copied_context"] = True

    def _add_prompt(self, event: events.PromptSet) -> None:
        prompt = [
            _step(event, "system", event.system, agent=event.agent, example=event.example or None),
            _step(event, "user", event.task, agent=event.agent),
        ]
        if self._has_prompt:
            self.steps += prompt
        else:
            # The first task holds the objective, so it replaces the step that has the objective alone.
            self.steps[:1] = prompt
            self._has_prompt = True

    def _add_compaction(self, event: events.Compacted) -> None:
        boundary = {"type": "compaction", "boundary": "replace"}
        step = _step(event, "system", "The history was compacted.", agent=event.agent, context_management=boundary)
        step["observation"] = {"results": [{"content": event.memory}]}
        self.steps.append(step)

    def _add_reply(self, event: events.ModelReplied) -> None:
        settings = self._settings
        model = next((settings.model_of(agent) for agent in settings.agents if agent.name == event.agent), settings)
        usage = event.reply.usage
        self._reply_step = _step(event, "agent", event.reply.text, agent=event.agent, step=event.step)
        self._reply_step |= _without_none(
            model_name=model.model,
            reasoning_effort=model.effort,
            tool_calls=[_tool_call(call) for call in event.reply.calls] or None,
            llm_call_count=1,
            metrics=_without_none(
                prompt_tokens=usage.input_tokens,
                completion_tokens=usage.output_tokens,
                cached_tokens=usage.cache_read_tokens,
                cost_usd=event.cost_usd,
                extra={"cache_write_tokens": usage.cache_write_tokens},
            ),
        )
        self.steps.append(self._reply_step)
        self._text_call_id = None

    def _add_text_call(self, event: events.CommandStarted) -> None:
        calls = self._reply_step.setdefault("tool_calls", [])
        self._text_call_id = f"text_{event.step}_{len(calls) + 1}"
        calls.append({"tool_call_id": self._text_call_id, "function_name": event.name, "arguments": event.arguments})

    def _add_result(self, event: events.CommandFinished) -> None:
        result = _without_none(
            source_call_id=event.call_id or self._text_call_id,
            content=_mention_images(event.output, event.images),
            extra={"failed": event.failed},
        )
        observation = self._reply_step.setdefault("observation", {"results": []})
        observation["results"].append(result)
        self._text_call_id = None


def _step(event: events.Event, source: str, message: str, **extra: object) -> Json:
    timestamp = datetime.fromtimestamp(event.time, UTC).isoformat()
    return _without_none(timestamp=timestamp, source=source, message=message, extra=_without_none(**extra) or None)


def _tool_call(call: ToolCall) -> Json:
    """Describe a native tool call. Arguments that are not a JSON object are kept as text."""
    try:
        arguments = json.loads(call.arguments or "{}", parse_constant=str)  # NaN is not JSON
    except (ValueError, RecursionError):
        arguments = None
    identity: Json = {"tool_call_id": call.id, "function_name": call.name}
    if isinstance(arguments, dict):
        return identity | {"arguments": arguments}
    return identity | {"arguments": {}, "extra": {"malformed_arguments": call.arguments}}


def _mention_images(text: str, images: Sequence[Image]) -> str:
    """Add a line for each image. The format refers to images as files, and the export is a single stream."""
    return text + "".join(f"\n[An image ({image.media_type}) is left out.]" for image in images)


def _without_none(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
