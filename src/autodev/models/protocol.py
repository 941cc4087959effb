"""What the rest of AutoDev needs from a model, and what a provider needs to open one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from autodev.core.messages import Reply, Request

OnText = Callable[[str], None]


class Model(Protocol):
    """A language model that answers requests."""

    async def reply(self, request: Request, on_text: OnText) -> Reply:
        """Return a whole reply, or raise `ModelError`. This never retries.

        `on_text` receives each piece of the reply's text as it arrives.
        """


@dataclass(frozen=True)
class ModelSettings:
    """The choices that a provider needs to open a model."""

    name: str  # without the provider's prefix
    base_url: str | None
    effort: str | None  # how much the model reasons
    context_tokens: int | None
    idle_seconds: float  # how long a stream may be silent
    cache_key: str  # the same for all requests that start with the same prompt
    report: Callable[[str], None]  # receives progress messages before the first request, as during a download
    attempt: int = 1  # which of the run's attempts uses the model
