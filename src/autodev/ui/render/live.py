"""The display for a terminal: finished steps scroll past, above a line that shows what is happening now."""

import time
from collections.abc import Sequence

from rich.console import Console
from rich.live import Live
from rich.text import Text

from autodev.core import events
from autodev.ui.render.events import event_lines
from autodev.ui.render.progress import PlainProgress
from autodev.ui.render.terminal import escape_controls

_PREVIEW_LENGTH = 60
_SPINNER = "|/-\\"


class LiveProgress(PlainProgress):
    def __init__(self, stream_events: bool) -> None:
        super().__init__(stream_events)
        self._step = 0
        self._activity = "Starting"
        self._preview = ""
        self.display = Live(
            console=Console(stderr=True), get_renderable=self._status, transient=True, redirect_stdout=False
        )

    def earlier(self, log: Sequence[events.Event]) -> None:
        super().earlier(log)
        self._step = sum(isinstance(event, events.ModelReplied) for event in log)

    def text(self, fragment: str) -> None:
        self._preview = (self._preview + fragment)[-_PREVIEW_LENGTH:]

    def progress(self, text: str) -> None:
        self._activity = text

    async def _ask(self, question: str) -> str | None:
        self.display.stop()
        try:
            return await super()._ask(question)
        finally:
            self.display.start()

    def _show(self, event: events.Event, label: str) -> None:
        match event:
            case events.ModelReplied():
                self._step, self._preview = self._step + 1, ""
            case events.CommandStarted():
                self._activity = f"Running {event.name}"
            case events.CheckStarted():
                self._activity = "Checking"
            case events.CallFailed() | events.Compacted():
                self._preview = ""
            case events.PromptSet() | events.SystemReminder() | events.CommandFinished() | events.Feedback():
                self._activity = "Thinking"
        for text, style, clip in event_lines(event, names=self._is_team):
            self.display.console.print(
                Text(escape_controls(label + text), style), no_wrap=clip, overflow="ellipsis" if clip else "fold"
            )

    def _status(self) -> Text:
        frame = _SPINNER[int(time.monotonic() * 8) % len(_SPINNER)]
        step = self._step + (self._activity == "Thinking")
        meter = f"step {step}, {self._meter()}" if step else self._meter()
        status = Text(f"{frame} {escape_controls(self._activity)} ", "bold", no_wrap=True, overflow="ellipsis")
        return status.append(f"({meter}) {escape_controls(' '.join(self._preview.split()))}", "not bold dim")
