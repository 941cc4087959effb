"""OpenAI's Responses format."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from autodev.core.messages import Message, Reply, Request, ToolCall, ToolResult, Usage, UserMessage
from autodev.core.text import replace_surrogates
from autodev.models.errors import ApiErrorBody
from autodev.models.wire.format import NO_REPLY, Json, WireFormat, arguments_of, declined, portable, token_counts


def responses_format(model: str, effort: str | None, cache_key: str) -> WireFormat:
    def opening(request: Request) -> Json:
        tools = [{"type": "function", **asdict(tool), "strict": False} for tool in request.tools]
        return {
            "model": model,
            "stream": True,
            "store": False,
            "prompt_cache_key": cache_key,
            **({"reasoning": {"effort": effort}} if effort else {}),
            **({"tools": tools} if tools else {}),
            # Not `instructions`, which the service puts after the input and never caches.
            "input": [{"role": "developer", "content": request.system}],
        }

    return WireFormat("Responses", "/responses", opening, _turn, _Reader)


def _turn(messages: Sequence[Message]) -> list[Json]:
    return [item for message in messages for item in _items(message)]


def _items(message: Message) -> list[Json]:
    match message:
        case UserMessage():
            return [{"role": "user", "content": _content(message)}]
        case ToolResult():
            return [{"type": "function_call_output", "call_id": portable(message.call_id), "output": _content(message)}]
        case Reply(native={"output": list(items)}):
            return items
        case Reply():
            calls = [
                {"type": "function_call", "call_id": portable(call.id), "name": portable(call.name)}
                | {"arguments": call.arguments if arguments_of(call) else "{}"}
                for call in message.calls
            ]
            return (
                calls
                if calls and not message.text
                else [{"role": "assistant", "content": message.text or NO_REPLY}, *calls]
            )


def _content(message: UserMessage | ToolResult) -> str | list[Json]:
    images = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in message.images]
    return [{"type": "input_text", "text": message.text}, *images] if images else message.text


class _Reader:
    def __init__(self) -> None:
        self.usage = Usage()
        self.characters = 0
        self._items: dict[int, Json] = {}
        self._response: Json | None = None
        self._complete = False

    def add(self, event: Any) -> str:
        match kind := event["type"].removeprefix("response."):
            case "output_item.added" | "output_item.done":
                self._items[event.get("output_index", len(self._items) - kind.endswith("done"))] = event["item"]
            case "completed" | "incomplete" | "failed":
                self._response, self._complete = event["response"], kind == "completed"
                usage = event["response"].get("usage") or {}
                cached = usage.get("input_tokens_details") or {}
                self.usage = token_counts(
                    *map(usage.get, ("input_tokens", "output_tokens")),
                    *map(cached.get, ("cached_tokens", "cache_write_tokens")),
                )
                if kind == "failed":
                    raise ApiErrorBody(event["response"].get("error"))
            case "error":
                raise ApiErrorBody(event)
            case _ if kind.endswith(".delta"):
                self.characters += len(event["delta"])
        return str(event["delta"]) if kind == "output_text.delta" else ""

    def finish(self, request: Request) -> Reply | None:
        if self._response is None:
            return None
        if (self._response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise declined("its content filter withheld the reply")
        items = list(self._items.values()) or self._response.get("output") or []
        parts = [part for item in items if item["type"] == "message" for part in item.get("content") or ()]
        if refusal := next((part for part in parts if part["type"] == "refusal"), None):
            raise declined(refusal["refusal"])
        text = replace_surrogates("\n".join(part["text"] for part in parts if part["type"] == "output_text"))
        calls = tuple(
            ToolCall(item["call_id"], item["name"], replace_surrogates(item.get("arguments") or ""))
            for item in items
            if item["type"] == "function_call"
        )
        if not self._complete:
            return Reply(text, calls, ending="cut_off")
        # Reasoning is taken back only with its encrypted content and the item after it, and that item only with it.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        whole = items and all(item.get("encrypted_content") for item in items if item["type"] == "reasoning")
        return Reply(text, calls, native={"output": items} if whole else {})
