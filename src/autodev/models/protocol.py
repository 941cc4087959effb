"""What the rest of AutoDev needs from a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from autodev.core.messages import Reply, Request

OnText = Callable[[str], None]


class Model(Protocol):
    async def reply(self, request: Request, on_text: OnText) -> Reply:
        """One attempt: a whole reply, or `ModelError`. `on_text` gets the reply's prose as it arrives."""


@dataclass(frozen=True)
class ModelSettings:
    name: str  # without the provider
    base_url: str | None
    effort: str | None
    context_tokens: int | None
    idle_seconds: float  # how long a stream may be silent
    cache_key: str  # the same for all requests that share their start
    report: Callable[[str], None]  # told what takes time before the first request
    attempt: int = 1
