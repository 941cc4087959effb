"""The Chat Completions format: requests out, streamed chunks in."""

import json
import secrets
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import BaseModel

from autodev.core.messages import Message, Reply, Request, ToolCall, ToolResult, Usage, UserMessage
from autodev.core.text import well_formed


class RequestEncoder:
    """Encodes each message once, so that a late step costs no more than an early one."""

    def __init__(self, parameters: dict[str, object]) -> None:
        self._parameters = parameters
        self._messages: list[Message] = []
        self._encoded = bytearray()

    def encode(self, request: Request) -> bytes:
        if list(request.messages[: len(self._messages)]) != self._messages:
            self._messages, self._encoded = [], bytearray()
        for message in request.messages[len(self._messages) :]:
            self._messages.append(message)
            self._encoded += b", " + json.dumps(_message(message)).encode()
        tools = [{"type": "function", "function": asdict(tool)} for tool in request.tools]
        system = {"role": "system", "content": request.system}
        opening = self._parameters | ({"tools": tools} if tools else {}) | {"messages": [system]}
        return json.dumps(opening).encode().removesuffix(b"]}") + self._encoded + b"]}"


def _message(message: Message) -> dict[str, Any]:
    match message:
        case UserMessage():
            return {"role": "user", "content": message.text}
        case ToolResult():
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        case Reply(calls=()):
            return {"role": "assistant", "content": message.text or "(no reply)"}
        case Reply():
            return {"role": "assistant", "content": message.text or None, "tool_calls": list(map(_call, message.calls))}


def _call(call: ToolCall) -> dict[str, Any]:
    # Some servers parse the history's arguments, and would refuse every request after a malformed call.
    try:
        valid = isinstance(json.loads(call.arguments), dict)
    except (ValueError, RecursionError):
        valid = False
    function = {"name": call.name, "arguments": call.arguments if valid else "{}"}
    return {"id": call.id, "type": "function", "function": function}


class _Function(BaseModel):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallFragment(BaseModel):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(BaseModel):
    content: str | None = None
    tool_calls: list[_CallFragment] | None = None


class _Choice(BaseModel):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _PromptDetails(BaseModel):
    cached_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class Chunk(BaseModel):
    """Laxer than the SDK's types, as compatible servers leave much out. The SDK itself validates nothing."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None


@dataclass
class _PartialCall:
    index: int | None
    id: str | None
    name: str = ""
    arguments: str = ""


class ReplyBuilder:
    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self._text: list[str] = []
        self._calls: list[_PartialCall] = []
        self._usage = Usage()

    def add(self, chunk: Chunk) -> str:
        """Returns the prose that the chunk brought."""
        if usage := chunk.usage:
            cached = usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
            self._usage = Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached or 0)
        if not chunk.choices:
            return ""
        choice = chunk.choices[0]
        self.finish_reason = choice.finish_reason or self.finish_reason
        delta = choice.delta or _Delta()
        for fragment in delta.tool_calls or ():
            self._add_fragment(fragment)
        self._text.append(delta.content or "")
        return self._text[-1]

    def _add_fragment(self, fragment: _CallFragment) -> None:
        function = fragment.function or _Function()
        call = next((call for call in reversed(self._calls) if fragment.index in (None, call.index)), None)
        # Some servers give every call index 0, or none. Then a new id, or failing that a new name, starts a call.
        if call is None or (fragment.id != call.id if fragment.id and call.id else function.name and call.name):
            call = _PartialCall(fragment.index, fragment.id)
            self._calls.append(call)
        call.name = call.name or function.name or ""
        arguments = function.arguments
        call.arguments += json.dumps(arguments) if isinstance(arguments, dict) else arguments or ""

    def build(self, used_ids: set[str]) -> Reply:
        calls = []
        for call in self._calls:
            call_id = call.id if call.id and call.id not in used_ids else f"call_{secrets.token_hex(8)}"
            used_ids.add(call_id)
            calls.append(ToolCall(call_id, well_formed(call.name) or "unnamed", well_formed(call.arguments)))
        return Reply(well_formed("".join(self._text)), tuple(calls), self._usage, self.finish_reason == "length")
