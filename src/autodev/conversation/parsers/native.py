"""From a reply to commands that can run, or to refusals that say how to put it right."""

import re
from dataclasses import dataclass
from typing import Protocol

from autodev.conversation.toolset import Command, InvalidCommand, Toolset
from autodev.core.messages import Reply, ToolCall, ToolSpec
from autodev.core.text import join_limited

CUT_OFF = "Your reply was cut off at the output limit, so this did not run. Write less at a time."
_CALL_AS_TEXT = re.compile(
    r'^[^\S\n]*(<tool_call>|<function=|\{\s*"name"\s*:.*"(arguments|parameters)"\s*:)', re.MULTILINE
)


@dataclass(frozen=True)
class Parsed:
    prose: str
    commands: list[Command | InvalidCommand]


class Parser(Protocol):
    specs: tuple[ToolSpec, ...]  # what the model's API is told

    def parse(self, reply: Reply) -> Parsed: ...


class NativeParser:
    def __init__(self, offer: Toolset, is_alone: bool) -> None:
        self._must_decide = not is_alone and {"stop", "handoff"} <= set(offer.tools)
        self.specs = offer.specs()
        self._offer = offer

    def parse(self, reply: Reply) -> Parsed:
        commands = [self._command(call) for call in reply.calls]
        if reply.ending == "cut_off":
            commands[-1:] = [InvalidCommand(reply.calls[-1].id if reply.calls else None, CUT_OFF)]
        elif not commands and reply.ending == "complete" and not reply.text.strip():
            commands = [
                InvalidCommand(None, "Your reply was empty. Go on with the work, or if it is done, summarize it.")
            ]
        elif not commands and _CALL_AS_TEXT.search(reply.text):
            commands = [
                InvalidCommand(None, "That call was written as text, so it did not run. Make it as a real tool call.")
            ]
        elif not commands and reply.ending == "complete" and self._must_decide:
            commands = [
                InvalidCommand(None, "Words alone decide nothing. Call stop to end the work, or handoff to pass it on.")
            ]
        return Parsed(reply.text, commands)

    def _command(self, call: ToolCall) -> Command | InvalidCommand:
        if not (tool := self._offer.find(call.name)):
            return self._offer.unknown(call.id, call.name)
        usage = f"It takes a JSON object with: {join_limited(tool.argument_names) or 'no keys'}."
        return self._offer.bind(call.id, tool, call.arguments or "{}", usage)
