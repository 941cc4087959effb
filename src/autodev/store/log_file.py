"""Writing and reading a run's log on disk, which has one JSON object a line."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, BinaryIO, get_args

from autodev.core.errors import UsageError
from autodev.core.events import FORMAT_VERSION, Event, ModelReplied, Rebased, RunStarted, Snapshot
from autodev.core.system import atomic_replacement, sync_path
from autodev.store.json_lines import lines_backwards, parse_object
from autodev.store.store import MAX_TIMESTAMP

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
            except OSError as error:
                file.truncate(size)
                error.filename = str(path)
                raise

        yield write


def replace_log(path: Path, events: Iterable[Event]) -> None:
    """Write a whole log in one step. It is synced before it takes its name, so a power cut leaves no half."""
    with atomic_replacement(path) as temporary:
        with log_writer(temporary) as write:
            for event in events:
                write(event)
        sync_path(temporary)


def has_zeros(path: Path) -> bool:
    """Whether a power cut has left zeros in place of some of a file's lines. JSON never holds a zero byte."""
    with path.open("rb") as file:
        return any(b"\0" in line for line in file)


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
            if is_lost_tail(line, later_lines=file):
                break
            if event := read_event(path, number, line, is_first=not events):
                events.append(event)
    if not events or not isinstance(events[0], RunStarted):
        raise UsageError(f"{path} holds no run. `autodev runs` lists those that can be opened.")
    return events


def is_lost_tail(line: bytes, later_lines: Iterable[bytes]) -> bool:
    """Whether the log ends at this line, because a power cut left zeros in it.

    A log is synced before its ending is written, so zeros before an ending are other damage.
    """
    if b"\0" not in line:
        return False
    return not any((parse_object(later) or {}).get("type") == "run_finished" for later in later_lines)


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
        event = _validator()(stored)
        if not _is_usable(event):
            raise ValueError("not a value that AutoDev writes")
        return event
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{path}:{number} is not a valid event. Restore or remove that line.") from None


def _is_usable(event: Event) -> bool:
    """Whether an event's values are valid beyond their types, such as a time that is in range."""
    if not 0 <= event.time < MAX_TIMESTAMP:
        return False
    match event:
        case RunStarted():
            return "\0" not in event.repository and event.origin.tree.isalnum()
        case Snapshot():
            return event.tree.isalnum()
        case Rebased():
            return all(tree.isalnum() for tree in (event.origin.tree, event.earlier_tree, event.tree))
        case ModelReplied() if event.reply.calls:
            return event.commands <= len(event.reply.calls)
    return True


@cache
def _validator() -> Callable[[Any], Event]:
    from pydantic import Field, TypeAdapter

    adapter: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
    return adapter.validate_python
