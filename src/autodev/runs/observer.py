"""Whoever follows a run as it goes."""

from collections.abc import Sequence

from autodev.core.events import Event


class Observer:
    """As it stands, it is nobody. A display overrides what it shows."""

    def earlier(self, log: Sequence[Event]) -> None:
        """What a resumed run has behind it."""

    def event(self, event: Event) -> None:
        """Each new event of the log."""

    def text(self, fragment: str) -> None:
        """Part of a reply that is still arriving."""

    def progress(self, text: str) -> None:
        """What is being prepared before the first request."""

    async def ask(self, question: str) -> str | None:
        """The user's answer, or None at once if nobody is there."""
        return None

    async def clearance(self) -> None:
        """Awaited before each call of a model. `LimitReached` ends the run."""

    def of_attempt(self, number: int) -> "Observer":
        return self
