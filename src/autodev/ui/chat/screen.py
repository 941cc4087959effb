"""Output that scrolls past, above a status line and a prompt that is always open."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.shortcuts import CompleteStyle
from rich.cells import cell_len, set_cell_size

from autodev.core.escaping import escape_controls
from autodev.core.text import replace_surrogates
from autodev.ui.render.terminal import Line, print_lines, quoted

# Other keys' codes also start with Escape, so the parser and then the bindings each wait this long for more.
_ESCAPE_SECONDS = 0.03
_REFRESH_SECONDS = 0.5


class Screen:
    """The chat's terminal. It prints lines above the prompt, and puts each text that the user enters in `entered`."""

    def __init__(
        self,
        history: Path,
        completions: list[str],
        keys: Mapping[str, Callable[[], None]],
        status: Callable[[], list[Line]],
    ) -> None:
        self.entered = asyncio.Queue[str]()
        self._status = status
        self.partial_line = ""  # the part of a reply's line that has arrived
        self._pending: list[Line] = []
        history.touch(0o600)
        output = create_output()
        if isinstance(output, Vt100_Output):
            # Reports of the cursor's position would race with the printing, and nothing here needs them.
            output.enable_cpr = False
        self._session = PromptSession[str](
            self._prompt,
            multiline=True,
            prompt_continuation="  ",
            history=FileHistory(history),
            completer=WordCompleter(completions, sentence=True),
            complete_style=CompleteStyle.READLINE_LIKE,
            key_bindings=self._bindings(keys),
            refresh_interval=_REFRESH_SECONDS,
            erase_when_done=True,
            output=output,
        )
        self._app = self._session.app
        self._input = self._session.default_buffer
        self._app.ttimeoutlen = _ESCAPE_SECONDS
        self._app.timeoutlen = _ESCAPE_SECONDS

    @property
    def width(self) -> int:
        return max(self._app.output.get_size().columns, 10)

    @property
    def draft(self) -> str:
        """What the user has typed and not yet entered."""
        return self._input.text

    @draft.setter
    def draft(self, text: str) -> None:
        self._input.reset()
        self._input.insert_text(text)

    async def serve(self) -> None:
        """Read keys until the user presses Ctrl-D or the terminal closes."""
        try:
            await self._session.prompt_async(handle_sigint=False, set_exception_handler=False)
        except (EOFError, OSError):
            return

    def show(self, *lines: Line) -> None:
        """Print lines soon. Those that come together are printed together, so that the prompt is redrawn once."""
        if not self._pending:
            asyncio.get_running_loop().call_soon(self.flush)
        self._pending += lines

    def flush(self) -> None:
        """Print the pending lines now."""
        with self.prompt_hidden():
            pass

    @contextmanager
    def prompt_hidden(self) -> Iterator[None]:
        """Erase the prompt and print the pending lines, so that the block can print too. Then draw it again."""
        lines = self._pending
        self._pending = []
        is_shown = self._app.is_running and not self._app.is_done
        if is_shown:
            self._app.renderer.erase()
        try:
            print_lines(Line(self._fit(text) if clip else text, style) for text, style, clip in lines)
            yield
        finally:
            if is_shown:
                self._app.invalidate()

    def refresh(self) -> None:
        self._app.invalidate()

    def _fit(self, text: str) -> str:
        """Cut a text to one line of the terminal."""
        text = escape_controls(text).expandtabs(4).replace("\n", " ")
        return text if cell_len(text) < self.width else set_cell_size(text, self.width - 2) + "…"

    def _prompt(self) -> StyleAndTextTuples:
        above = [Line(""), *self._status()]
        if self.partial_line:
            above.insert(0, quoted(self.partial_line))
        return [*((line.style, self._fit(line.text) + "\n") for line in above), ("bold", "> ")]

    def _bindings(self, keys: Mapping[str, Callable[[], None]]) -> KeyBindings:
        def enter() -> None:
            text = replace_surrogates(self._input.text).strip()
            self._input.reset(append_to_history=bool(text))
            self.entered.put_nowait(text)

        def bind(action: Callable[[], None], *sequence: str) -> None:
            bindings.add(*sequence)(lambda _: action())

        bindings = KeyBindings()
        bind(enter, "enter")
        bind(lambda: self._input.insert_text("\n"), "escape", "enter")
        for key, action in keys.items():
            bind(action, key)
        return bindings
