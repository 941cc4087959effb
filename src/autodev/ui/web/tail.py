"""Following a log as it grows, with each line read once."""

from dataclasses import replace
from threading import Lock

from autodev.core.errors import UsageError
from autodev.core.events import Event, ModelReplied, RunStarted
from autodev.store.log_file import read_event
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory


class LogTail:
    def __init__(self, stored: RunDirectory) -> None:
        self._stored = stored
        self._events: list[Event] = []
        self._position = self._lines = 0
        self._lock = Lock()

    def record(self) -> RunRecord:
        with self._lock:
            try:
                self._read_on()
            except FileNotFoundError:
                self._events, self._position, self._lines = [], 0, 0
            if not self._events or not isinstance(self._events[0], RunStarted):
                raise UsageError(f"{self._stored.log} holds no run. `autodev runs` lists those that can be opened.")
            return RunRecord(self._stored, tuple(self._events))

    def _read_on(self) -> None:
        path = self._stored.log
        with path.open("rb") as file:
            file.seek(self._position)
            for line in file:
                event = read_event(path, self._lines + 1, line, is_first=not self._events)
                if not (event or line.endswith(b"\n")):
                    return  # it is still being written, or its run was killed
                if isinstance(event, ModelReplied):  # signed reasoning can be most of a log, and is never shown
                    event = replace(event, reply=replace(event.reply, native={}))
                self._events += [event] if event else []
                self._position += len(line)
                self._lines += line.endswith(b"\n")
