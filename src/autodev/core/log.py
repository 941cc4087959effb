"""The append-only record of a run, from which everything else is read."""

from collections.abc import Callable, Iterable
from typing import Any

from autodev.core.events import Event, ModelReplied

Reader = Callable[[Event], None]


class Log:
    def __init__(
        self, store: Reader, mask: Callable[[Any], Any] = lambda it: it, earlier: Iterable[Event] = ()
    ) -> None:
        """Readers get an event only as it was stored, without secrets, so a resumed run sees what this one saw."""
        self.mask = mask
        self.events = list(earlier)
        self.steps = sum(isinstance(event, ModelReplied) for event in self.events)
        self._store = store
        self._readers: list[Reader] = []

    def append(self, event: Event) -> None:
        self._store(event := self.mask(event))
        self.events.append(event)
        self.steps += isinstance(event, ModelReplied)
        for reader in self._readers:
            reader(event)

    def follow(self, reader: Reader, from_start: bool = True) -> None:
        """Give `reader` the events so far, then each new one, so that no step has to reread the log."""
        for event in self.events if from_start else ():
            reader(event)
        self._readers.append(reader)
