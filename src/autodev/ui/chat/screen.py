"""Output that scrolls past, above a status line and a prompt that is always open."""

import asyncio
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import Completer, ThreadedCompleter
from prompt_toolkit.filters import Condition, has_completions
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from rich.cells import cell_len, set_cell_size

from autodev.core.escaping import QUOTE_MARGIN, escape_controls
from autodev.core.text import replace_surrogates
from autodev.ui.chat.completion import file_mention
from autodev.ui.chat.markdown import RenderedLine
from autodev.ui.render.terminal import Line, emit, print_line, quoted

# Other keys' codes also start with Escape, so the parser and then the bindings each wait this long for more.
_ESCAPE_SECONDS = 0.03
_REFRESH_SECONDS = 0.5
_UNFINISHED_LINES = 8
_UNFINISHED_CHARACTERS = 4000


class Screen:
    """The chat's terminal. It prints lines above the prompt, and puts each text that the user enters in `entered`."""

    def __init__(
        self,
        history: Path,
        keys: Mapping[str, Callable[[], None]],
        status: Callable[[], list[Line]],
    ) -> None:
        self.entered = asyncio.Queue[str]()
        self._status = status
        self.unfinished_text = ""  # the part of a reply that has arrived, and cannot be rendered yet
        self._pending: list[Line | RenderedLine] = []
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
            complete_while_typing=Condition(lambda: file_mention(self._input.document) is not None),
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

    def complete_with(self, completer: Completer) -> None:
        self._session.completer = ThreadedCompleter(completer)

    async def serve(self) -> None:
        """Read keys until the user presses Ctrl-D or the terminal closes."""
        try:
            await self._session.prompt_async(handle_sigint=False, set_exception_handler=False)
        except (EOFError, OSError):
            return

    def show(self, *lines: Line | RenderedLine) -> None:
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
            for line in lines:
                if isinstance(line, RenderedLine):
                    emit(line.text)
                else:
                    print_line(self._fit(line.text) if line.clip else line.text, line.style)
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

    def _unfinished_lines(self) -> list[str]:
        """Return the last few lines of the text that is still arriving, wrapped to the terminal."""
        width = self.width - len(QUOTE_MARGIN) - 1
        end = escape_controls(self.unfinished_text[-_UNFINISHED_CHARACTERS:].replace("\r\n", "\n")).expandtabs(4)
        lines = [part for line in end.splitlines() for part in textwrap.wrap(line, width) or [""]]
        return lines[-_UNFINISHED_LINES:]

    def _prompt(self) -> StyleAndTextTuples:
        above = [*map(quoted, self._unfinished_lines()), Line(""), *self._status()]
        return [*((line.style, self._fit(line.text) + "\n") for line in above), ("bold", "> ")]

    def _bindings(self, keys: Mapping[str, Callable[[], None]]) -> KeyBindings:
        def enter() -> None:
            menu = self._input.complete_state
            if menu and menu.current_completion and file_mention(menu.original_document) is not None:
                self._input.insert_text(" ")  # the file is chosen, and the message goes on
                return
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
        # With the menu open, Escape must not kill the agent's command.
        bindings.add("escape", filter=has_completions)(lambda _: self._input.cancel_completion())
        return bindings
