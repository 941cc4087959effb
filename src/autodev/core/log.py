"""The append-only log of a run. The model's context, the displays, the cost and `resume` are all read from it."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.events import Event, ModelReplied

EventReader = Callable[[Event], None]


class SyncedRun(Protocol):
    """A stored run that can be forced to disk. Both methods block."""

    def sync(self) -> None:
        """Wait until the log, and all that it names, is on disk."""

    def sync_log(self) -> None:
        """Wait until the log's newest lines are on disk."""


class Log:
    """A run's events in memory. Each new event is masked, stored, and then given to the readers.

    Readers get an event only as it was stored, without secrets, so a resumed run sees what this one saw.
    """

    def __init__(
        self,
        store: EventReader,
        mask: Callable[[Any], Any] = lambda value: value,
        earlier: Iterable[Event] = (),
        disk: SyncedRun | None = None,
    ) -> None:
        self.mask = mask
        self.events = list(earlier)
        self.steps = sum(1 for event in self.events if isinstance(event, ModelReplied))
        self._store = store
        self._disk = disk
        self._readers: list[EventReader] = []

    def append(self, event: Event) -> None:
        self._give_to_readers(self._add(event))

    async def append_synced(self, event: Event) -> None:
        """Append a verdict or an ending. It is on disk, with all before it, before a reader gets it.

        A cancellation waits for that.
        """
        await shielded(self._append_synced(event))

    async def _append_synced(self, event: Event) -> None:
        if not self._disk:
            self.append(event)
            return
        # This comes first, so that an ending on disk never names a snapshot that is not.
        await run_in_thread(self._disk.sync)
        event = self._add(event)
        await run_in_thread(self._disk.sync_log)
        self._give_to_readers(event)

    def _add(self, event: Event) -> Event:
        masked: Event = self.mask(event)
        self._store(masked)
        self.events.append(masked)
        if isinstance(masked, ModelReplied):
            self.steps += 1
        return masked

    def _give_to_readers(self, event: Event) -> None:
        for reader in self._readers:
            reader(event)

    def append_unstored(self, event: Event) -> None:
        """Add a last event in memory only, for when the log's file can no longer be written."""
        self.events.append(self.mask(event))

    def follow(self, reader: EventReader, from_start: bool = True) -> None:
        """Give `reader` the events so far, then each new one, so that no step has to reread the log."""
        if from_start:
            for event in self.events:
                reader(event)
        self._readers.append(reader)
