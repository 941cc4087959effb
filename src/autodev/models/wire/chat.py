"""The Chat Completions format, with the quirks of the servers that speak it."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import BaseModel

from autodev.core.messages import Image, Message, Reply, Request, ToolCall, ToolResult, Usage
from autodev.core.text import replace_surrogates
from autodev.models.wire.format import NO_REPLY, Json, WireFormat, arguments_of, declined, token_counts


def chat_format(model: str, effort: str | None, **parameters: object) -> WireFormat:
    def opening(request: Request) -> Json:
        tools = [{"type": "function", "function": asdict(tool)} for tool in request.tools]
        return {
            "model": model,
            "stream": True,
            "stream_options": {"include_usage": True},
            **parameters,
            **({"reasoning_effort": effort} if effort else {}),
            **({"tools": tools} if tools else {}),
            "messages": [{"role": "system", "content": request.system}],
        }

    return WireFormat("Chat Completions", "/chat/completions", opening, _turn, _Reader)


def _turn(messages: Sequence[Message]) -> list[Json]:
    if replies := [_reply(message) for message in messages if isinstance(message, Reply)]:
        return replies
    images = [image for message in messages if not isinstance(message, Reply) for image in message.images]
    results = [
        {"role": "tool", "tool_call_id": m.call_id, "content": m.text} for m in messages if isinstance(m, ToolResult)
    ]
    if results:
        # A result holds only text, and nothing may come between results.
        return [*results, _user("The images from those calls:", images)] if images else results
    # Many chat templates demand alternating roles.
    return [_user("\n\n".join(message.text for message in messages), images)]


def _user(text: str, images: Sequence[Image]) -> Json:
    parts = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}


def _reply(reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else NO_REPLY)}
    for call in reply.calls:
        function = {"name": call.name, "arguments": call.arguments if arguments_of(call) else "{}"}
        extra = reply.native.get("calls", {}).get(call.id, {})
        message.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function, **extra})
    return {**message, **reply.native.get("message", {})}


class _Function(BaseModel):
    name: str | None = None
    arguments: str | Json | None = None


class _CallFragment(BaseModel):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _Delta(BaseModel):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_CallFragment] | None = None
    # Each server wants its reasoning back under the name that it used.
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Any] | None = None
    extra_content: Json | None = None


class _Choice(BaseModel):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _PromptDetails(BaseModel):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Chunk(BaseModel):
    """Laxer than the SDK's types, as compatible servers leave much out. The SDK itself validates nothing."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None


@dataclass
class _PartialCall:
    index: int | None
    id: str | None
    name: str = ""
    arguments: str = ""
    extra_content: Json | None = None


class _Reader:
    def __init__(self) -> None:
        self.usage = Usage()
        self.characters = 0
        self._finish_reason: str | None = None
        self._texts: dict[str, list[str]] = {}
        self._echoed: Json = {}
        self._calls: list[_PartialCall] = []

    def add(self, event: Any) -> str:
        chunk = _Chunk.model_validate(event)
        if usage := chunk.usage:
            cached = usage.prompt_tokens_details or _PromptDetails()
            # Some servers count thinking only in the total.
            output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - (usage.prompt_tokens or 0))
            self.usage = token_counts(usage.prompt_tokens, output, cached.cached_tokens, cached.cache_write_tokens)
        if not chunk.choices:
            return ""
        self._finish_reason = chunk.choices[0].finish_reason or self._finish_reason
        delta = chunk.choices[0].delta or _Delta()
        for name, value in delta:
            if isinstance(value, str):
                self._texts.setdefault(name, []).append(value)
                self.characters += len(value)
        if delta.reasoning_details:
            self._echoed.setdefault("reasoning_details", []).extend(delta.reasoning_details)
        if delta.extra_content:
            self._echoed["extra_content"] = delta.extra_content
        for fragment in delta.tool_calls or ():
            self._add_fragment(fragment)
        return delta.content or ""

    def _add_fragment(self, fragment: _CallFragment) -> None:
        function = fragment.function or _Function()
        call = next((call for call in reversed(self._calls) if fragment.index in (None, call.index)), None)
        # Some servers give every call index 0, or none. Then a new id, or failing that a new name, starts a call.
        if call is None or (fragment.id != call.id if fragment.id and call.id else function.name and call.name):
            call = _PartialCall(fragment.index, fragment.id)
            self._calls.append(call)
        call.name = call.name or function.name or ""
        call.extra_content = fragment.extra_content or call.extra_content
        piece = json.dumps(function.arguments) if isinstance(function.arguments, dict) else function.arguments or ""
        call.arguments += piece
        self.characters += len(piece)

    def finish(self, request: Request) -> Reply | None:
        if self._finish_reason in (None, "error"):
            return None
        texts = {name: replace_surrogates("".join(pieces)) for name, pieces in self._texts.items()}
        text, refusal = texts.pop("content", ""), texts.pop("refusal", "")
        if refusal or self._finish_reason == "content_filter":
            raise declined(refusal or "its content filter withheld the reply")
        used = {call.id for message in request.messages if isinstance(message, Reply) for call in message.calls}
        calls, extras = [], {}
        for call in self._calls:
            used.add(call_id := call.id if call.id and call.id not in used else f"call_{secrets.token_hex(8)}")
            calls.append(
                ToolCall(call_id, replace_surrogates(call.name) or "unnamed", replace_surrogates(call.arguments))
            )
            if call.extra_content:
                extras[call_id] = {"extra_content": call.extra_content}
        native = {name: part for name, part in {"message": texts | self._echoed, "calls": extras}.items() if part}
        return Reply(
            text, tuple(calls), ending="cut_off" if self._finish_reason == "length" else "complete", native=native
        )
