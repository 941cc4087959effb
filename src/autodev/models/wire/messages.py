"""Anthropic's Messages format."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from autodev.core.errors import ContextOverflow, TransientError
from autodev.core.messages import Ending, Image, Message, Reply, Request, ToolCall, ToolResult, Usage, UserMessage
from autodev.core.text import replace_surrogates
from autodev.models.wire.format import NO_REPLY, Json, WireFormat, arguments_of, declined, portable, token_counts

_CACHED = {"cache_control": {"type": "ephemeral"}}
_REPLY_TOKENS, _REPLY_TOKENS_AT_MOST_EFFORT = 32_000, 64_000  # thinking counts toward them
_ENDINGS: dict[str, Ending] = {"max_tokens": "cut_off", "pause_turn": "paused"}
_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")


def messages_format(model: str, effort: str | None) -> WireFormat:
    def opening(request: Request) -> Json:
        tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
        return {
            "model": model,
            "stream": True,
            "max_tokens": _REPLY_TOKENS_AT_MOST_EFFORT if effort in ("xhigh", "max") else _REPLY_TOKENS,
            **({"output_config": {"effort": effort}} if effort else {}),
            **_CACHED,
            **({"tools": tools} if tools else {}),
            "system": request.system,
            "messages": [],
        }

    return WireFormat("Messages", "/v1/messages", opening, _turn, _Reader)


def cache_by_block(body: Json) -> Json:
    """Bedrock and Vertex have refused the top-level mark, and take the same mark on the last block."""
    del body["cache_control"]
    body["messages"][-1]["content"][-1] |= _CACHED
    return body


def _turn(messages: Sequence[Message]) -> list[Json]:
    """The results of one reply share a message. The API joins neighbouring messages of one role by itself."""
    encoded, results = [], []
    for message in messages:
        match message:
            case UserMessage():
                encoded.append({"role": "user", "content": _content(message.text, message.images)})
            case Reply():
                encoded.append({"role": "assistant", "content": _blocks(message)})
            case ToolResult():
                result = {"type": "tool_result", "tool_use_id": portable(message.call_id), "is_error": message.failed}
                results.append(result | {"content": _content(message.text, message.images)})
    return encoded or [{"role": "user", "content": results}]


def _content(text: str, images: Sequence[Image] = ()) -> list[Json]:
    sources = ({"type": "base64", "media_type": image.media_type, "data": image.data} for image in images)
    words = {"type": "text", "text": text if text.strip() else "(empty)"}
    return [words, *({"type": "image", "source": source} for source in sources)]


def _blocks(reply: Reply) -> list[Json]:
    blocks = reply.native.get("content") or [
        *(_content(reply.text) if reply.text.strip() else ()),
        *(
            {
                "type": "tool_use",
                "id": portable(call.id),
                "name": portable(call.name),
                "input": arguments_of(call) or {},
            }
            for call in reply.calls
        ),
    ]
    # A message cannot be empty, or end in thinking.
    return blocks if blocks and not blocks[-1]["type"].endswith("thinking") else [*blocks, *_content(NO_REPLY)]


class _Reader:
    """The SDK's own accumulator turns a call that was cut off into a valid one that lacks some arguments."""

    def __init__(self) -> None:
        self.usage = Usage()
        self.characters = 0
        self._counts: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._ending: Json = {}
        self._stopped = False

    def add(self, event: Any) -> str:
        match event["type"]:
            case "message_start":
                # Its count of the output is a placeholder.
                self._count((event["message"].get("usage") or {}) | {"output_tokens": 0})
            case "content_block_start":
                self._blocks[event["index"]], self._pieces[event["index"]] = event["content_block"], {}
            case "content_block_delta":
                for name in event["delta"].keys() & _GROWING_FIELDS:
                    self._pieces[event["index"]].setdefault(name, []).append(event["delta"][name])
                    self.characters += len(event["delta"][name])
                return str(event["delta"].get("text", ""))
            case "message_delta":
                self._ending = event["delta"]
                self._count(event.get("usage") or {})
            case "message_stop":
                self._stopped = True
        return ""

    def _count(self, usage: Json) -> None:
        self._counts |= {name: count for name, count in usage.items() if count is not None}
        fresh, output, read, written = (
            self._counts.get(f"{name}_tokens", 0)
            for name in ("input", "output", "cache_read_input", "cache_creation_input")
        )
        self.usage = token_counts(fresh + read + written, output, read, written)

    def finish(self, request: Request) -> Reply | None:
        if not (self._stopped and (reason := self._ending.get("stop_reason"))):
            return None
        if reason == "refusal":
            details = self._ending.get("stop_details") or {}
            raise declined(": ".join(filter(None, map(details.get, ("category", "explanation")))) or "no reason given")
        if reason == "model_context_window_exceeded":
            raise ContextOverflow("The model's reply filled its context.")
        if reason == "schema_enforcement_failed":
            raise TransientError("The provider could not fit the reply to a tool's schema.")
        return replace(self._assemble(), ending=_ENDINGS.get(reason, "complete"))

    def _assemble(self) -> Reply:
        content, calls = [], []
        for index, block in self._blocks.items():
            for name, pieces in self._pieces[index].items():
                block[name] = replace_surrogates("".join([block.get(name) or "", *pieces]))
            if "input" in block:
                arguments = block.pop("partial_json", "") or json.dumps(block["input"])
                call = ToolCall(block["id"], block["name"], arguments)
                block["input"] = arguments_of(call) or {}
                calls += [call] * (block["type"] == "tool_use")
            # The API would refuse to take back blank text, or thinking that was cut off before its signature.
            needed = {"text": "text", "thinking": "signature"}.get(block["type"])
            if not needed or (block.get(needed) or "").strip():
                content.append(block)
        text = "\n".join(block["text"] for block in content if block["type"] == "text")
        return Reply(text, tuple(calls), native={"content": content})
