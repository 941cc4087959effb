"""Following a log as it grows, with each line read once."""

import json
from dataclasses import replace
from threading import Lock
from typing import Annotated, get_args

from pydantic import Field, TypeAdapter

from autodev.core.errors import UsageError
from autodev.core.events import FORMAT_VERSION, Event, Replied, RunStarted
from autodev.runs.record import Record
from autodev.runs.store import StoredRun

_ADAPTER: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
_KNOWN = {kind.type for kind in get_args(Event)}


class LogTail:
    def __init__(self, stored: StoredRun) -> None:
        self._stored = stored
        self._events: list[Event] = []
        self._position = self._lines = 0
        self._lock = Lock()

    def record(self) -> Record:
        with self._lock:
            try:
                self._read_on()
            except FileNotFoundError:
                self._events, self._position, self._lines = [], 0, 0
            if not self._events or not isinstance(self._events[0], RunStarted):
                raise UsageError(f"{self._stored.log} holds no run. `autodev runs` lists those that can be opened.")
            return Record(self._stored, tuple(self._events))

    def _read_on(self) -> None:
        path = self._stored.log
        with path.open("rb") as file:
            file.seek(self._position)
            for line in file:
                is_whole = line.endswith(b"\n")
                try:
                    if line.strip():
                        self._take(line)
                except (ValueError, KeyError, TypeError):
                    if not is_whole:  # it is still being written, or its run was killed
                        return
                    place = f"{path}:{self._lines + 1}"
                    raise UsageError(f"{place} is not a valid event. Restore or remove that line.") from None
                self._position += len(line)
                self._lines += is_whole

    def _take(self, line: bytes) -> None:
        stored = json.loads(line)
        if not self._events and stored["format"] > FORMAT_VERSION:
            raise UsageError(f"{self._stored.log} was written by a newer AutoDev. Upgrade to open it.")
        if stored["type"] in _KNOWN:
            event = _ADAPTER.validate_python(stored)
            if isinstance(event, Replied):  # signed reasoning can be most of a log, and is never shown
                event = replace(event, reply=replace(event.reply, native={}))
            self._events.append(event)
