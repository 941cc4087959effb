"""What the rest of AutoDev needs from a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from autodev.core.messages import Reply, Request

OnText = Callable[[str], None]


class Model(Protocol):
    context_tokens: int | None  # where it is known

    async def reply(self, request: Request, on_text: OnText) -> Reply:
        """One whole reply, or `ModelError`. `on_text` gets the reply's prose as it arrives."""


@dataclass(frozen=True)
class ModelSettings:
    name: str  # without the provider
    base_url: str | None
    report: Callable[[str], None]  # told what takes time before the first request
