"""Showing a run as it goes, on standard error."""

import asyncio
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from autodev.core.events import Event, ModelReplied, Ranked, Resumed, RunStarted
from autodev.core.text import dollars
from autodev.core.usage import UsageTracker
from autodev.runs.request import Observer
from autodev.store.log_file import as_line
from autodev.ui.render.events import clock, event_lines
from autodev.ui.render.questions import put_question, someone_is_there
from autodev.ui.render.terminal import Line, emit, print_lines


class PlainProgress(Observer):
    def __init__(self, stream_events: bool) -> None:
        self._stream_events = stream_events
        self._started = time.monotonic()
        self._spending = UsageTracker()
        self._stage = ""
        self._is_team = False
        self._asking = asyncio.Lock()

    def earlier(self, log: Sequence[Event]) -> None:
        self._spending = UsageTracker(log)

    def of_attempt(self, number: int) -> "_Attempt":
        return _Attempt(self, number)

    def event(self, event: Event, attempt: int = 0) -> None:
        if not isinstance(event, Ranked):  # the other attempts' calls came this way too
            self._spending.read(event)
        if isinstance(event, RunStarted | Resumed):
            self._is_team = len(event.settings.agents) > 1
        if self._stream_events:
            emit(as_line(event, attempt=attempt) if attempt else as_line(event))
        with suppress(OSError):  # the terminal may be gone
            self._show(event, f"[{attempt}] " * bool(attempt))

    def progress(self, text: str) -> None:
        stage = re.sub(r"\d?\d%$", lambda match: match[0][:-2], text)  # a line for each tenth
        if stage != self._stage:
            self._stage = stage
            print_lines([Line(text)], err=True)

    async def ask(self, question: str) -> str | None:
        async with self._asking:
            return await self._ask(question)

    async def _ask(self, question: str) -> str | None:
        return await put_question(question) if someone_is_there() else None

    def _meter(self) -> str:
        cost = "" if self._spending.cost_usd is None else f", {dollars(self._spending.cost_usd)}"
        return f"{clock(time.monotonic() - self._started)}, {self._spending.usage.tokens:,} tokens{cost}"

    def _show(self, event: Event, label: str) -> None:
        if isinstance(event, ModelReplied):
            print_lines([Line(f"{label}Step {event.step} ({self._meter()})")], err=True)
        print_lines(
            (line._replace(text=label + line.text) for line in event_lines(event, names=self._is_team)), err=True
        )


@dataclass(frozen=True)
class _Attempt(Observer):
    """One attempt's part of a shared display. Replies that arrive side by side cannot be previewed on one line."""

    shared: PlainProgress
    number: int

    def event(self, event: Event) -> None:
        self.shared.event(event, self.number)

    def progress(self, text: str) -> None:
        self.shared.progress(text)

    async def ask(self, question: str) -> str | None:
        return await self.shared.ask(f"Attempt {self.number} asks: {question}")


@contextmanager
def open_progress(stream_events: bool) -> Iterator[PlainProgress]:
    if sys.stderr.isatty() and not (stream_events and sys.stdout.isatty()):
        from autodev.ui.render.live import LiveProgress

        with (progress := LiveProgress(stream_events)).display:
            yield progress
    else:
        yield PlainProgress(stream_events)
