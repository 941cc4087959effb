"""Completing a slash command at the start of the prompt, and a file's path after `@`."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from autodev.core.errors import AutoDevError

_FILE_MENTION = re.compile(r"(?:^|[\s(])@(\S*)\Z")
_MAX_FILES_OFFERED = 50


def file_mention(document: Document) -> str | None:
    """Return what follows the `@` of the word that is being typed, or None if that word has none."""
    found = _FILE_MENTION.search(document.current_line_before_cursor)
    return found[1] if found else None


class ChatCompleter(Completer):
    """Offers the commands and the files that fit what has been typed. It may block, so it belongs in a thread."""

    def __init__(self, commands: Iterable[str], list_files: Callable[[], list[str]]) -> None:
        self._commands = list(commands)
        self._list_files = list_files
        self._files: list[str] | None = None
        self._lock = threading.Lock()

    def forget_files(self) -> None:
        """List the files again when they are next needed."""
        self._files = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = file_mention(document)
        if typed is not None:
            for path in matching_files(self._known_files(), typed)[:_MAX_FILES_OFFERED]:
                yield Completion(f'"{path}"' if " " in path else path, -len(typed), display=path)
        else:
            text = document.text_before_cursor
            yield from (Completion(command, -len(text)) for command in self._commands if command.startswith(text))

    def _known_files(self) -> list[str]:
        with self._lock:
            files = self._files
            if files is None:
                try:
                    # A name that the terminal cannot show as it is cannot be typed either.
                    files = [path for path in self._list_files() if path.isprintable()]
                except (AutoDevError, OSError):
                    return []  # the next message reports what is wrong with the repository
                self._files = files
            return files


def matching_files(paths: Iterable[str], typed: str) -> list[str]:
    """Return the paths that hold `typed`, in any case. Those whose path or name starts with it come first."""
    typed = typed.casefold()

    def rank(path: str) -> tuple[bool, int, str]:
        folded = path.casefold()
        is_at_start = folded.startswith(typed) or folded.rpartition("/")[2].startswith(typed)
        return not is_at_start, path.count("/"), path

    return sorted((path for path in paths if typed in path.casefold()), key=rank)
