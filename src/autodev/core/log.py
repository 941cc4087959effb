"""The append-only record of a run, from which everything else is read."""

from collections.abc import Callable

from autodev.core.events import Event, Replied

Reader = Callable[[Event], None]


class Log:
    def __init__(self, *readers: Reader) -> None:
        self.events: list[Event] = []
        self.steps = 0
        self._readers = list(readers)

    def append(self, event: Event) -> None:
        self.events.append(event)
        self.steps += isinstance(event, Replied)
        for reader in self._readers:
            reader(event)

    def follow(self, reader: Reader) -> None:
        """Give `reader` the events so far, then each new one, so that no step has to reread the log."""
        for event in self.events:
            reader(event)
        self._readers.append(reader)
