"""What passes between AutoDev and a model, in no provider's format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

CHARACTERS_PER_TOKEN = 4
_IMAGE_TOKENS = 3000


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that one or more calls of a model used."""

    input_tokens: int = 0  # the whole prompt, cached or not
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


@dataclass(frozen=True, slots=True)
class Image:
    """A picture that is sent to a model."""

    media_type: str
    data: str  # base64

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as it is described to a model's API."""

    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: str  # as the model wrote them, so possibly not JSON


# Cut off by the model's output limit; or paused by the provider, which wants the history sent again as it is.
Ending = Literal["complete", "cut_off", "paused"]


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's whole answer to one request."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    usage: Usage = field(default_factory=Usage)
    ending: Ending = "complete"
    # What the provider wants back unchanged, such as signed reasoning. Only its own adapter reads it.
    native: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class UserMessage:
    """A message to the model that is not the result of a tool call."""

    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The result of one tool call, as it is sent to the model."""

    call_id: str
    text: str
    failed: bool
    images: tuple[Image, ...] = ()


Message = UserMessage | Reply | ToolResult


@dataclass(frozen=True, slots=True)
class Request:
    """Everything that one call of a model sends."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]


def estimate_tokens(*messages: Message) -> int:
    """Estimate the size of messages that the provider has not counted yet."""
    characters = 0
    images = 0
    for message in messages:
        characters += len(message.text)
        if isinstance(message, Reply):
            characters += sum(len(call.name) + len(call.arguments) for call in message.calls)
        else:
            images += len(message.images)
    return math.ceil(characters / CHARACTERS_PER_TOKEN) + images * _IMAGE_TOKENS
