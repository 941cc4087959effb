"""The append-only log of a run. The model's context, the displays, the cost and `resume` are all read from it."""

from collections.abc import Callable, Iterable
from typing import Any

from autodev.core.events import Event, ModelReplied

EventReader = Callable[[Event], None]


class Log:
    """A run's events in memory. Each new event is masked, stored, and then given to the readers.

    Readers get an event only as it was stored, without secrets, so a resumed run sees what this one saw.
    """

    def __init__(
        self, store: EventReader, mask: Callable[[Any], Any] = lambda value: value, earlier: Iterable[Event] = ()
    ) -> None:
        self.mask = mask
        self.events = list(earlier)
        self.steps = sum(1 for event in self.events if isinstance(event, ModelReplied))
        self._store = store
        self._readers: list[EventReader] = []

    def append(self, event: Event) -> None:
        event = self.mask(event)
        self._store(event)
        self.events.append(event)
        if isinstance(event, ModelReplied):
            self.steps += 1
        for reader in self._readers:
            reader(event)

    def follow(self, reader: EventReader, from_start: bool = True) -> None:
        """Give `reader` the events so far, then each new one, so that no step has to reread the log."""
        if from_start:
            for event in self.events:
                reader(event)
        self._readers.append(reader)
