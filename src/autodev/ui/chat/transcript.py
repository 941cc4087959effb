"""A run's events as they appear in the conversation."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import islice

from rich.cells import cell_len, chop_cells

from autodev.core import events
from autodev.core.text import dollars, pluralize
from autodev.core.usage import UsageTracker
from autodev.runs.request import Observer
from autodev.store.record import SnapshotTracker
from autodev.store.store import Store
from autodev.ui.chat.screen import Screen
from autodev.ui.render.events import clock, event_lines
from autodev.ui.render.terminal import Line, escape_controls, patch_lines, without_colour

_FIRST_LINES, _LAST_LINES, _DIFF_LINES = 2, 4, 40


class Transcript(Observer):
    def __init__(self, screen: Screen, ask: Callable[[str], Awaitable[str | None]]) -> None:
        self._screen = screen
        self._ask = ask
        self._started = time.monotonic()
        self._files = SnapshotTracker(Store.from_environment())
        self._spending = UsageTracker()
        self._agent, self._activity = "", "starting"
        self._step = self._context = 0
        self._is_team = self._has_streamed = self._has_replied = False

    def status(self) -> str:
        """The most needed first, for a narrow window."""
        cost = self._spending.cost_usd
        parts = [
            self._agent,
            self._agent and f"step {self._step + (self._activity == 'thinking')}",
            self._context and f"{self._context / 1000:.1f}k context",
            "cost unknown" * bool(self._step) if cost is None else dollars(cost),
            clock(time.monotonic() - self._started),
            self._activity,
        ]
        return " · ".join(str(part) for part in parts if part)

    def earlier(self, log: Sequence[events.Event]) -> None:
        for event in log:
            self._count(event)

    def progress(self, text: str) -> None:
        self._activity = text

    async def ask(self, question: str) -> str | None:
        return await self._ask(question)

    def text(self, fragment: str) -> None:
        """Whole lines scroll away, and the rest stays above the prompt."""
        self._has_streamed = True
        *lines, rest = (self._screen.unfinished + escape_controls(fragment).expandtabs(4)).split("\n")
        while cell_len(rest) >= (width := self._screen.width - 1):
            fits = chop_cells(rest[: 2 * width], width)[0]
            lines.append(line := fits[: fits.rfind(" ") + 1] or fits)
            rest = rest[len(line) :]
        self._screen.unfinished = rest
        if lines:
            self._screen.show(*(Line(line.rstrip()) for line in lines))
        self._screen.refresh()

    def event(self, event: events.Event) -> None:
        self._count(event)
        if self._screen.unfinished and not isinstance(event, events.Snapshot | events.Notice | events.CheckStarted):
            self.text("\n")
        self._screen.show(*self._lines(event))

    def _count(self, event: events.Event) -> None:
        self._spending.read(event)
        self._files.read(event)
        match event:
            case events.RunStarted() | events.Resumed():
                self._agent, self._is_team = event.settings.agents[0].name, len(event.settings.agents) > 1
            case events.ModelReplied():
                self._agent, self._step, self._context = event.agent, event.step, event.reply.usage.tokens
            case events.CommandStarted():
                self._activity = f"running {event.name}"
            case events.CheckStarted():
                self._activity = "checking"
            case events.PromptSet() | events.SystemReminder() | events.CommandFinished() | events.Feedback():
                self._activity = "thinking"

    def _lines(self, event: events.Event) -> Iterator[Line]:
        match event:
            case events.ModelReplied():
                if not self._has_streamed and event.prose.strip():
                    yield Line(event.prose.strip())
                self._has_streamed, self._has_replied = False, True
            case events.CommandStarted(name="ask") | events.Resumed():
                pass
            case events.SystemReminder() if not self._has_replied:
                pass  # it tells the agent of its new sandbox, or asks for a plan
            case events.CommandFinished() if not (event.asks_to_stop or event.hands_off):
                output = without_colour(event.output).removeprefix("[exit code 0]").strip("\n").splitlines()
                style = "red" if event.failed else "dim"
                if (hidden := len(output) - _FIRST_LINES - _LAST_LINES) > 1:
                    output[_FIRST_LINES:-_LAST_LINES] = [f"… {hidden:,} lines"]
                yield from (Line(f"     {line}", style, clip=True) for line in output)
            case events.Snapshot() if self._files.has_changed:
                yield from at_most(_DIFF_LINES, (Line(f"     {t}", s, True) for t, s in diff(self._files.patch())))
            case _:
                yield from event_lines(event, names=self._is_team)


def diff(patch: bytes) -> Iterator[tuple[str, str]]:
    """Without the lines that only repeat a file's name."""
    lines = patch_lines(patch)
    return ((t, s) for t, s, _ in lines if s != "bold" or not t.startswith(("index ", "--- ", "+++ ")))


def at_most(count: int, lines: Iterator[Line]) -> Iterator[Line]:
    yield from islice(lines, count)
    if rest := sum(1 for _ in lines):
        yield Line(f"     … and {pluralize(rest, 'more line')}", "dim")
