"""The Chat Completions format, with the quirks of the servers that implement it."""

import json
import secrets
from collections.abc import Sequence, Set
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from autodev.core.errors import ContextOverflow
from autodev.core.messages import Ending, Image, Message, Reply, Request, ToolCall, ToolResult, Usage
from autodev.core.text import replace_surrogates
from autodev.models.wire.format import (
    NO_REPLY,
    Fallback,
    Json,
    WireFormat,
    optional_field,
    refusal_error,
    usage_from_counts,
    valid_arguments,
)

END_OF_STREAM = {"object": "end_of_stream"}  # the event that stands for the server's `[DONE]`
_FAILED_ENDINGS = ("error", "network_error", "insufficient_system_resource", "abort")
_CUT_OFF_ENDINGS = ("length", "model_length", "max_tokens")
# Some servers send these in a reply, and refuse them in a request.
_REASONING_FIELDS = ("reasoning_content", "reasoning_details", "reasoning")
# The field that is streamed in pieces, by the type of an entry of `reasoning_details`.
_STREAMED_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}


def chat_format(model: str, effort: str | None, **parameters: object) -> WireFormat:
    """Return the format for `model`. `parameters`, such as `temperature`, are added to every request."""

    def base_body(request: Request) -> Json:
        body: Json = {"model": model, "stream": True, "stream_options": {"include_usage": True}, **parameters}
        if effort:
            body["reasoning_effort"] = effort
        if request.tools:
            body["tools"] = [{"type": "function", "function": asdict(tool)} for tool in request.tools]
        body["messages"] = [{"role": "system", "content": request.system}]
        return body

    fallbacks = (
        optional_field("stream_options", r"stream_options|include_usage"),
        *map(_optional_message_field, _REASONING_FIELDS),
    )
    new_reader = partial(_ChatReader, _UsedCallIds())
    return WireFormat("Chat Completions", "/chat/completions", base_body, _encode_turn, new_reader, fallbacks)


def _optional_message_field(name: str) -> Fallback:
    """Return the fallback that leaves a field out of every message."""

    def leave_out(body: Json) -> None:
        for message in body["messages"]:
            message.pop(name, None)

    # A server may also call the field's content invalid, or demand the field. Neither means that it is unknown.
    unknown = r"unsupported|not supported|unknown|unrecogni[sz]ed|unexpected|not (permitted|allowed)"
    return Fallback(name, rf"(?s)^(?=.*({unknown})).*\b{name}\b", leave_out)


def _encode_turn(messages: Sequence[Message]) -> list[Json]:
    if replies := [message for message in messages if isinstance(message, Reply)]:
        return [_assistant_message(reply) for reply in replies]

    images = [image for message in messages if not isinstance(message, Reply) for image in message.images]
    if results := [message for message in messages if isinstance(message, ToolResult)]:
        encoded: list[Json] = [
            {"role": "tool", "tool_call_id": result.call_id, "content": result.text} for result in results
        ]
        if images:
            # A result holds only text, and nothing may come between results.
            encoded.append(_user_message("The images from those calls:", images))
        return encoded

    # Many chat templates demand alternating roles, so consecutive user messages are joined.
    return [_user_message("\n\n".join(message.text for message in messages), images)]


def _user_message(text: str, images: Sequence[Image]) -> Json:
    if not images:
        return {"role": "user", "content": text}
    image_parts = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *image_parts]}


def _assistant_message(reply: Reply) -> Json:
    """Encode a reply, with the reasoning and signatures that the server attached to it."""
    message: Json = {"role": "assistant"}
    if reply.calls:
        message["content"] = reply.text or None
        message["tool_calls"] = [_encode_call(call, reply) for call in reply.calls]
    else:
        message["content"] = reply.text or NO_REPLY
    message.update(reply.native.get("message", {}))
    return message


def _encode_call(call: ToolCall, reply: Reply) -> Json:
    function = {"name": call.name, "arguments": valid_arguments(call)}
    extra_fields = reply.native.get("calls", {}).get(call.id, {})
    return {"id": call.id, "type": "function", "function": function, **extra_fields}


class _FunctionFragment(BaseModel):
    """A piece of a call's name and arguments. Some servers send the arguments as an object, not as text."""

    name: str | None = None
    arguments: str | Json | None = None


class _CallFragment(BaseModel):
    """A piece of one tool call."""

    index: int | None = None
    id: str | None = None
    function: _FunctionFragment | None = None
    extra_content: Json | None = None


class _ContentPart(BaseModel):
    """A piece of text or of thinking, from a server that streams its content as a list, as Mistral does."""

    type: str = "text"
    text: str = ""
    thinking: "str | list[_ContentPart]" = ""

    @property
    def thinking_text(self) -> str:
        if isinstance(self.thinking, str):
            return self.thinking
        return "".join(part.text for part in self.thinking)


class _Delta(BaseModel):
    """What one chunk adds to the reply."""

    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    tool_calls: list[_CallFragment] | None = None
    # Each server wants its reasoning back under the name that it used.
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    extra_content: Json | None = None


class _ChunkChoice(BaseModel):
    """One of a chunk's alternative replies. AutoDev asks for only one."""

    delta: _Delta | None = None
    finish_reason: str | None = None


class _PromptDetails(BaseModel):
    """How much of the prompt was read from the cache, or written to it."""

    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _ChunkUsage(BaseModel):
    """The token counts, which usually come in the last chunk."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _StreamChunk(BaseModel):
    """One event of the stream.

    The SDK's type does not serve here. Validating with it fails on compatible servers, which leave much out. Building
    it without validation is slower, and lets a value of the wrong type into the reply.
    """

    choices: list[_ChunkChoice] | None = None
    usage: _ChunkUsage | None = None


@dataclass
class _PartialCall:
    """A tool call whose fragments are still arriving."""

    index: int | None
    id: str | None
    name: str = ""
    arguments: str = ""
    extra_content: Json | None = None


class _UsedCallIds:
    """Follows the ids of the calls in a growing history, so that a late step costs no more than an early one."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._history: Sequence[Message] = ()  # what `_ids` was made from

    def of(self, history: Sequence[Message]) -> Set[str]:
        """Return the id of every call in a history."""
        known = len(self._history)
        if not 0 < known <= len(history) or history[known - 1] is not self._history[-1]:
            # The history was rewritten, as by compaction.
            self._ids = set()
            known = 0
        self._ids.update(call.id for message in history[known:] if isinstance(message, Reply) for call in message.calls)
        self._history = history
        return self._ids


class _ChatReader:
    """The `ReplyReader` for Chat Completions."""

    def __init__(self, used_ids: _UsedCallIds) -> None:
        self._used_ids = used_ids
        self.usage = Usage()
        self.characters = 0
        self._finish_reason: str | None = None
        self._text_pieces: dict[str, list[str]] = {}  # by the name of the delta's field
        self._fields_to_send_back: Json = {}
        self._calls: list[_PartialCall] = []
        self._thinking_pieces: list[str] = []  # of content that came as a list
        self._has_ended = False

    def add(self, event: Any) -> str:
        if event == END_OF_STREAM:
            self._has_ended = True
            return ""
        chunk = _StreamChunk.model_validate(event)
        if chunk.usage:
            self.usage = _read_usage(chunk.usage)
        if not chunk.choices:
            return ""
        choice = chunk.choices[0]
        if choice.finish_reason:
            self._finish_reason = choice.finish_reason
        if choice.delta is None:
            return ""
        return self._add_delta(choice.delta)

    def _add_delta(self, delta: _Delta) -> str:
        """Take in a delta, and return the text that it adds."""
        if isinstance(delta.content, list):
            thinking = "".join(part.thinking_text for part in delta.content)
            self._thinking_pieces.append(thinking)
            self.characters += len(thinking)
            delta.content = "".join(part.text for part in delta.content)
        for name, value in delta:
            if isinstance(value, str):
                self._text_pieces.setdefault(name, []).append(value)
                self.characters += len(value)
        for detail in delta.reasoning_details or ():
            _merge_detail(self._fields_to_send_back.setdefault("reasoning_details", []), detail)
            if not delta.reasoning:  # or the same text would count twice
                self.characters += len(detail.get("text") or detail.get("summary") or "")
        if delta.extra_content:
            self._fields_to_send_back["extra_content"] = delta.extra_content
        for fragment in delta.tool_calls or ():
            self._add_call_fragment(fragment)
        return delta.content or ""

    def _add_call_fragment(self, fragment: _CallFragment) -> None:
        function = fragment.function or _FunctionFragment()
        call = self._call_continued_by(fragment, function)
        if call is None:
            call = _PartialCall(fragment.index, fragment.id)
            self._calls.append(call)
        if function.name and not call.name:
            call.name = function.name
        if fragment.extra_content:
            call.extra_content = fragment.extra_content
        piece = json.dumps(function.arguments) if isinstance(function.arguments, dict) else function.arguments
        if piece:
            call.arguments += piece
            self.characters += len(piece)

    def _call_continued_by(self, fragment: _CallFragment, function: _FunctionFragment) -> _PartialCall | None:
        """Return the call that a fragment belongs to, or None if it starts a new one."""
        call = next((call for call in reversed(self._calls) if fragment.index in (None, call.index)), None)
        if call is None:
            return None
        # Some servers give every call index 0, or none. Then a new id, or failing that a second name, starts a call.
        if fragment.id and call.id:
            return call if fragment.id == call.id else None
        if function.name and call.name:
            return None
        return call

    def finish(self, request: Request) -> Reply | None:
        # Some servers give no reason. A gateway may send `[DONE]` after a stream that broke, but then has no count.
        is_whole = self._finish_reason or (self._has_ended and self.usage.output_tokens)
        if not is_whole or self._finish_reason in _FAILED_ENDINGS:
            return None
        if self._finish_reason == "model_context_window_exceeded":
            raise ContextOverflow("The model's reply filled its context.")
        texts = {name: replace_surrogates("".join(pieces)) for name, pieces in self._text_pieces.items()}
        text = texts.pop("content", "")
        refusal = texts.pop("refusal", "")
        if refusal or self._finish_reason == "content_filter":
            raise refusal_error(refusal or "its content filter withheld the reply")

        if thinking := replace_surrogates("".join(self._thinking_pieces)):
            self._fields_to_send_back["content"] = _content_with_thinking(thinking, text)
        calls = self._finish_calls(request)
        native: Json = {}
        if message_fields := texts | self._fields_to_send_back:
            native["message"] = message_fields
        for call, streamed in zip(calls, self._calls, strict=True):
            if streamed.extra_content:
                native.setdefault("calls", {})[call.id] = {"extra_content": streamed.extra_content}
        ending: Ending = "cut_off" if self._finish_reason in _CUT_OFF_ENDINGS else "complete"
        return Reply(text, calls, ending=ending, native=native)

    def _finish_calls(self, request: Request) -> tuple[ToolCall, ...]:
        """Return the calls, each with an id that is unique in the conversation. Some servers repeat or omit ids."""
        used_ids = self._used_ids.of(request.messages)
        calls: list[ToolCall] = []
        for streamed in self._calls:
            call_id = streamed.id
            if not call_id or call_id in used_ids or any(call.id == call_id for call in calls):
                call_id = f"call_{secrets.token_hex(8)}"
            name = replace_surrogates(streamed.name) or "unnamed"
            calls.append(ToolCall(call_id, name, replace_surrogates(streamed.arguments)))
        return tuple(calls)


def _merge_detail(details: list[Json], fragment: Json) -> None:
    """Add a fragment of `reasoning_details`. A signature covers its block's whole text, so the pieces are joined."""
    name = _STREAMED_DETAILS.get(fragment.get("type", ""))
    same_place = (d for d in reversed(details) if all(d.get(key) == fragment.get(key) for key in ("type", "index")))
    block = next(same_place, None)
    if name is None or block is None or _starts_another_block(fragment, block, name):
        details.append(dict(fragment))
        return
    text = (block.get(name) or "") + (fragment.get(name) or "")
    block.update({key: value for key, value in fragment.items() if value})
    block[name] = text


def _starts_another_block(fragment: Json, block: Json, name: str) -> bool:
    """Tell whether a fragment is not a part of `block`, although it has the same index. `name` is its text's key."""
    if fragment.get("id") and block.get("id"):
        return bool(fragment["id"] != block["id"])
    return bool(block.get("signature") and block.get(name) and fragment.get(name))


def _content_with_thinking(thinking: str, text: str) -> list[Json]:
    """Return a reply's content as the list that the server streamed."""
    parts: list[Json] = [{"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}]
    if text:
        parts.append({"type": "text", "text": text})
    return parts


def _read_usage(usage: _ChunkUsage) -> Usage:
    details = usage.prompt_tokens_details or _PromptDetails()
    # Some servers count thinking only in the total.
    total_without_prompt = (usage.total_tokens or 0) - (usage.prompt_tokens or 0)
    return usage_from_counts(
        prompt=usage.prompt_tokens,
        output=max(usage.completion_tokens or 0, total_without_prompt),
        cache_read=details.cached_tokens,
        cache_write=details.cache_write_tokens,
    )
