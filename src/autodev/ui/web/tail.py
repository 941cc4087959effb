"""Following a log as it grows, with each line read once."""

import os
from dataclasses import replace
from threading import Lock

from autodev.core.errors import UsageError
from autodev.core.events import Event, ModelReplied, RunStarted
from autodev.store.log_file import is_lost_tail, read_event
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory


class LogTail:
    """The events of a run that may still be going. Several threads may use it."""

    def __init__(self, directory: RunDirectory) -> None:
        self._directory = directory
        self._lock = Lock()
        self._reset()

    def record(self) -> RunRecord:
        """Read what was added since the last call, and return the run as it is now."""
        with self._lock:
            try:
                self._read_new_lines()
            except FileNotFoundError:
                self._reset()
                if not self._directory.folder.exists():
                    raise UsageError(
                        f"Run {self._directory.id} has been deleted, perhaps by `autodev runs --prune`. "
                        "It can no longer be applied or resumed."
                    ) from None
            if not self._events or not isinstance(self._events[0], RunStarted):
                raise UsageError(f"{self._directory.log} holds no run. `autodev runs` lists those that can be opened.")
            return RunRecord(self._directory, tuple(self._events))

    def _reset(self) -> None:
        self._events: list[Event] = []
        self._inode = 0
        self._offset = 0
        self._line_number = 1

    def _read_new_lines(self) -> None:
        path = self._directory.log
        with path.open("rb") as file:
            inode = os.fstat(file.fileno()).st_ino
            if inode != self._inode:  # a repair replaces the file
                self._reset()
                self._inode = inode
            file.seek(self._offset)
            for line in file:
                if is_lost_tail(line, later_lines=file):
                    return
                event = read_event(path, self._line_number, line, is_first=not self._events)
                has_newline = line.endswith(b"\n")
                if not event and not has_newline:
                    return  # the line is still being written, or its run was killed
                if isinstance(event, ModelReplied):  # signed reasoning can be most of a log, and is never shown
                    event = replace(event, reply=replace(event.reply, native={}))
                if event:
                    self._events.append(event)
                self._offset += len(line)
                if has_newline:
                    self._line_number += 1
