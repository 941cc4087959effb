"""Writing and reading a run's log on disk, which has one JSON object a line."""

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
# Settings that were stored without a goal get it from their preset.
GOAL_OF_PRESET = {"testgen": "tests", "review": "review"}


def as_line(event: Event, **more: object) -> str:
    """Return an event as JSON, with any `more` keys after its type."""
    return json.dumps({"type": event.type} | more | _fields(event), default=_fields)


def _fields(part: Any) -> dict[str, Any]:
    """Return a dataclass's fields by name, without the deep copy that `asdict` makes."""
    return {field.name: getattr(part, field.name) for field in fields(part)}


@contextmanager
def log_writer(path: Path) -> Iterator[Callable[[Event], None]]:
    """Yield a function that appends an event to the log at `path`."""
    with line_writer(path) as write:
        yield lambda event: write(as_line(event))


@contextmanager
def line_writer(path: Path) -> Iterator[Callable[[str], None]]:
    """Yield a function that appends a line, unbuffered. If the disk has no room for all of a line, none of it stays."""
    with path.open("a+b", buffering=0) as file:
        _drop_partial_line(file)

        def write(text: str) -> None:
            line = memoryview(f"{text}\n".encode())
            size = file.seek(0, os.SEEK_END)
            try:
                while line:
                    line = line[file.write(line) :]
            except OSError:
                file.truncate(size)
                raise

        yield write


def _drop_partial_line(file: BinaryIO) -> None:
    """Make the file end with a whole line. A killed run can leave half of one, which `read_log` passes over too."""
    if rest := next(lines_backwards(file)):
        if parse_object(rest) is None:
            file.truncate(file.seek(0, os.SEEK_END) - len(rest))
        else:
            file.write(b"\n")


def read_log(path: Path) -> list[Event]:
    """Return the events of a stored log, or raise an error that names the damaged line."""
    events: list[Event] = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if event := read_event(path, number, line, is_first=not events):
                events.append(event)
    if not events or not isinstance(events[0], RunStarted):
        raise UsageError(f"{path} holds no run. `autodev runs` lists those that can be opened.")
    return events


def read_event(path: Path, number: int, line: bytes, is_first: bool) -> Event | None:
    """Return the event on line `number` of a log.

    Return None for a blank line, a type that a later version added, or the half line that a killed run can leave.
    """
    stored = parse_object(line)
    if stored is None and not (line.endswith(b"\n") and line.strip()):
        return None
    try:
        if stored is None:
            raise ValueError("not a JSON object")
        if is_first and stored["format"] > FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer AutoDev. Upgrade to open it.")
        if stored["type"] not in KNOWN_TYPES:
            return None
        if settings := stored.get("settings"):
            settings.setdefault("goal", GOAL_OF_PRESET.get(settings.get("preset"), "patch"))
        return _validator()(stored)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{path}:{number} is not a valid event. Restore or remove that line.") from None


@cache
def _validator() -> Callable[[Any], Event]:
    from pydantic import Field, TypeAdapter

    adapter: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
    return adapter.validate_python
