"""The log on disk: one JSON object a line."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, BinaryIO, get_args

from autodev.core.errors import UsageError
from autodev.core.events import FORMAT_VERSION, Event, RunStarted
from autodev.store.json_lines import lines_backwards, parse_object

KNOWN_TYPES = tuple(kind.type for kind in get_args(Event))
_GOAL_OF_PRESET = {"testgen": "tests", "review": "review"}


def as_line(event: Event, **more: object) -> str:
    return json.dumps({"type": event.type} | more | _fields(event), default=_fields)


def _fields(part: Any) -> dict[str, Any]:
    """Without the deep copy that `asdict` makes."""
    return {field.name: getattr(part, field.name) for field in fields(part)}


@contextmanager
def log_writer(path: Path) -> Iterator[Callable[[Event], None]]:
    with line_writer(path) as write:
        yield lambda event: write(as_line(event))


@contextmanager
def line_writer(path: Path) -> Iterator[Callable[[str], None]]:
    """Each line of JSON reaches the operating system at once. If it does not fit, none of it stays."""
    with path.open("a+b", buffering=0) as file:
        _mend(file)

        def write(text: str) -> None:
            line, size = memoryview(f"{text}\n".encode()), file.seek(0, os.SEEK_END)
            try:
                while line:
                    line = line[file.write(line) :]
            except OSError:
                file.truncate(size)
                raise

        yield write


def _mend(file: BinaryIO) -> None:
    """End the log at its last whole event, as `read_log` sees it."""
    if rest := next(lines_backwards(file)):
        if parse_object(rest) is None:
            file.truncate(file.seek(0, os.SEEK_END) - len(rest))
        else:
            file.write(b"\n")


def read_log(path: Path) -> list[Event]:
    events: list[Event] = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if event := read_event(path, number, line, is_first=not events):
                events.append(event)
    if not events or not isinstance(events[0], RunStarted):
        raise UsageError(f"{path} holds no run. `autodev runs` lists those that can be opened.")
    return events


def read_event(path: Path, number: int, line: bytes, is_first: bool) -> Event | None:
    """None for a blank line, a type that a later version added, or the half line that a killed run can leave."""
    if (stored := parse_object(line)) is None and not (line.endswith(b"\n") and line.strip()):
        return None
    try:
        stored = stored or {}
        if is_first and stored["format"] > FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer AutoDev. Upgrade to open it.")
        if "settings" in stored:
            stored["settings"].setdefault("goal", _GOAL_OF_PRESET.get(stored["settings"].get("preset"), "patch"))
        return _validator()(stored) if stored["type"] in KNOWN_TYPES else None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{path}:{number} is not a valid event. Restore or remove that line.") from None


@cache
def _validator() -> Callable[[Any], Event]:
    from pydantic import Field, TypeAdapter

    adapter: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
    return adapter.validate_python
