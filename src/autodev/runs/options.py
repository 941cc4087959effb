"""What the user asks of a run, and the images that come with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autodev.conversation.steering import Steering
from autodev.core.errors import ToolError, UsageError
from autodev.core.events import Event, UserSaid
from autodev.core.settings import Server, Settings
from autodev.core.text import well_formed
from autodev.runs.store import StoredRun
from autodev.tools import images
from autodev.tools.tool import Tool

OBJECTIVE_BYTES = 2**20
_MOST_ATTACHMENTS = 10  # in a whole run, as no compaction drops them


@dataclass(frozen=True)
class Function:
    """A tool from the Python interface."""

    tool: Tool
    agents: tuple[str, ...] | None  # None: all


@dataclass(frozen=True)
class Options:
    message: str  # the objective of a new run; or a follow-up, which may be empty
    attachments: tuple[Path, ...] = ()
    given: Mapping[str, Any] = field(default_factory=dict)  # the fields of `Settings` that flags set
    config: Path | None = None
    settings: Settings | None = None  # layered already, perhaps on another machine, so that no rules are read
    sample: int = 1  # from the second on, the embedded model varies its replies
    said: tuple[UserSaid, ...] = ()  # after the message
    steering: Steering = field(default_factory=Steering)
    on_start: Callable[[StoredRun], None] | None = None
    functions: tuple[Function, ...] = ()
    servers: tuple[Server, ...] = ()  # an editor's, which hold their secrets and so are not stored


def as_message(text: str, what: str) -> str:
    if len(text.encode(errors="replace")) > OBJECTIVE_BYTES:
        raise UsageError(f"The {what} is over {OBJECTIVE_BYTES >> 20} MB. Put the bulk in a file in the repository.")
    if "\0" in text:
        raise UsageError(f"The {what} is not UTF-8 text. Save it as UTF-8.")
    return well_formed(text).removeprefix("\ufeff").replace("\r\n", "\n").strip()


def read_attachments(paths: tuple[Path, ...]) -> list[UserSaid]:
    _require_few(len(paths))
    attached = []
    for path in paths:
        try:
            with path.open("rb") as file:
                image, description = images.prepare(well_formed(path.name), file.read(images.FILE_BYTES + 1))
        except OSError as error:
            raise UsageError(f"Cannot attach {path}: {error.strerror}. Give the path of a PNG or a JPEG.") from None
        except ToolError as error:
            raise UsageError(str(error)) from None
        attached.append(UserSaid(description, (image,)))
    return attached


def require_room_for(said: Sequence[UserSaid], earlier: Sequence[Event]) -> None:
    _require_few(sum(len(event.images) for event in (*earlier, *said) if isinstance(event, UserSaid)))


def _require_few(attachments: int) -> None:
    if attachments > _MOST_ATTACHMENTS:
        raise UsageError(
            f"--attach takes at most {_MOST_ATTACHMENTS} images in a run. Put the others in the repository."
        )
