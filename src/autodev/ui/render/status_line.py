"""A line with a spinner at the bottom of a terminal. It is imported only for a terminal, as rich is slow to load."""

from collections.abc import Callable

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from autodev.core.escaping import one_line, terminal_text
from autodev.ui.render.terminal import Line

_SPINNER_WIDTH = 2


class StatusLine(Live):
    """Shows what `describe` returns, on standard error, until it is stopped. Printed lines scroll past above it."""

    def __init__(self, describe: Callable[[], list[Line]]) -> None:
        self._describe = describe
        self._spinner = Spinner("line")
        super().__init__(console=Console(stderr=True), transient=True, redirect_stdout=False)

    def get_renderable(self) -> Spinner:
        text = Text.assemble(*((one_line(part.text), part.style) for part in self._describe()))
        text.truncate(self.console.width - _SPINNER_WIDTH, overflow="ellipsis")
        self._spinner.update(text=text)
        return self._spinner

    def print(self, line: Line) -> None:
        text = Text(terminal_text(line.text), line.style)
        self.console.print(text, no_wrap=line.clip, overflow="ellipsis" if line.clip else "fold")
