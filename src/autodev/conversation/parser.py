"""From a reply to commands that can run, or to refusals that say how to put it right."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import ValidationError

from autodev.core.messages import Reply, ToolCall, ToolSpec
from autodev.core.text import listed, suggestion
from autodev.tools.tool import Tool

CUT_OFF = "Your reply was cut off at the output limit, so this did not run. Write less at a time."
_CALL_AS_TEXT = re.compile(r'^\s*(<tool_call>|<function=|\{\s*"name"\s*:.*"(arguments|parameters)"\s*:)', re.MULTILINE)


@dataclass(frozen=True)
class Command:
    call_id: str | None
    tool: Tool
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Refusal:
    call_id: str | None
    reason: str


@dataclass(frozen=True)
class Parsed:
    prose: str
    commands: list[Command | Refusal]


class Parser(Protocol):
    specs: tuple[ToolSpec, ...]  # what the model's API is told

    def parse(self, reply: Reply) -> Parsed: ...


class NativeParser:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self.specs = tuple(tool.spec() for tool in tools)
        self._tools = {name: tool for tool in tools for name in (tool.name, *tool.aliases)}

    def parse(self, reply: Reply) -> Parsed:
        commands = [self._command(call) for call in reply.calls]
        if reply.ending == "cut_off":
            commands[-1:] = [Refusal(reply.calls[-1].id if reply.calls else None, CUT_OFF)]
        elif not commands and reply.ending == "complete" and not reply.text.strip():
            commands = [Refusal(None, "Your reply was empty. Go on with the work, or if it is done, summarize it.")]
        elif not commands and _CALL_AS_TEXT.search(reply.text):
            commands = [Refusal(None, "That call was written as text, so it did not run. Make it as a real tool call.")]
        return Parsed(reply.text, commands)

    def _command(self, call: ToolCall) -> Command | Refusal:
        if not (tool := self._tools.get(call.name)):
            names = [spec.name for spec in self.specs]
            return Refusal(call.id, f'Unknown tool "{call.name}".{suggestion(call.name, names)} Use: {listed(names)}.')
        return bind(call.id, tool, call.arguments or "{}")


def bind(call_id: str | None, tool: Tool, arguments: str | dict[str, str]) -> Command | Refusal:
    try:
        bound = tool.arguments.model_validate_json(arguments if isinstance(arguments, str) else json.dumps(arguments))
    except ValidationError as error:
        faults = [": ".join([*map(str, fault["loc"][:1]), fault["msg"]]) for fault in error.errors()]
        cut = " If the call was cut short, write less at a time." if "EOF while parsing" in faults[0] else ""
        return Refusal(
            call_id,
            f"Nothing ran, as the arguments of {tool.name} are not valid. {listed(faults, 5)}.{cut} "
            f"It takes a JSON object with: {listed(tool.arguments.model_fields)}.",
        )
    return Command(call_id, tool, bound.model_dump(exclude_unset=True, exclude_none=True))
