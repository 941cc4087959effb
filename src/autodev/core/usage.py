"""The tokens and the money that a run has used, read from its log."""

from collections.abc import Iterable

from autodev.core.events import CallFailed, Compacted, Event, ModelReplied, Ranked, Summarized
from autodev.core.messages import Usage


class UsageTracker:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.usage = Usage()
        self.unpriced = Usage()
        self.priced_usd: float | None = None
        for event in events:
            self.read(event)

    def read(self, event: Event) -> None:
        if isinstance(event, ModelReplied | CallFailed | Compacted | Summarized):
            usage = event.reply.usage if isinstance(event, ModelReplied) else event.usage
            self.usage += usage
            if event.cost_usd is None:
                self.unpriced += usage
            else:
                self._pay(event.cost_usd)
        elif isinstance(event, Ranked):
            self.add(event.others_usage, event.others_unpriced, event.others_priced_usd)

    def add(self, usage: Usage, unpriced: Usage, priced_usd: float | None) -> None:
        self.usage += usage
        self.unpriced += unpriced
        if priced_usd is not None:
            self._pay(priced_usd)

    def _pay(self, usd: float) -> None:
        self.priced_usd = round((self.priced_usd or 0) + usd, 9)

    @property
    def cost_usd(self) -> float | None:
        """None unless every token had a price."""
        return None if self.unpriced.tokens else self.priced_usd
