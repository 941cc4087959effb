"""The log on disk: one JSON object a line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, get_args

from autodev.core.errors import UsageError
from autodev.core.events import FORMAT_VERSION, Event, RunStarted
from autodev.core.log import Reader


def as_line(event: Event) -> str:
    return json.dumps({"type": event.type} | asdict(event))


@contextmanager
def log_writer(path: Path) -> Iterator[Reader]:
    """Each event reaches the operating system before the run goes on."""
    with path.open("a", encoding="ascii", buffering=1) as file:
        yield lambda event: print(as_line(event), file=file)


def read_log(path: Path) -> list[Event]:
    from pydantic import Field, TypeAdapter

    adapter: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
    known = {kind.type for kind in get_args(Event)}
    events: list[Event] = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                stored = json.loads(line)
                if not events and stored["format"] > FORMAT_VERSION:
                    raise UsageError(f"{path} was written by a newer AutoDev. Upgrade to open it.")
                if stored["type"] in known:
                    events.append(adapter.validate_python(stored))
            except (ValueError, KeyError, TypeError):
                # A killed run can leave half a line at the end.
                if line.endswith(b"\n"):
                    raise UsageError(f"{path}:{number} is not a valid event. Restore or remove that line.") from None
    if not events or not isinstance(events[0], RunStarted):
        raise UsageError(f"{path} holds no run. `autodev runs` lists those that can be opened.")
    return events
