"""What the user asks of a run, and the images that come with it.

Whoever follows a run as it goes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autodev.conversation.controls import UserControls
from autodev.core.errors import ToolError, UsageError
from autodev.core.events import Event, UserMessageAdded
from autodev.core.settings import Server, Settings
from autodev.core.text import replace_surrogates
from autodev.store.store import RunDirectory
from autodev.tools import images
from autodev.tools.base import ToolDefinition

OBJECTIVE_BYTES = 2**20
_MOST_ATTACHMENTS = 10  # in a whole run, as no compaction drops them


@dataclass(frozen=True)
class CustomTool:
    """A tool from the Python interface."""

    tool: ToolDefinition
    agents: tuple[str, ...] | None  # None: all


@dataclass(frozen=True)
class RunRequest:
    message: str  # the objective of a new run; or a follow-up, which may be empty
    attachments: tuple[Path, ...] = ()
    given: Mapping[str, Any] = field(default_factory=dict)  # the fields of `Settings` that flags set
    config: Path | None = None
    settings: Settings | None = None  # layered already, perhaps on another machine, so that no rules are read
    sample: int = 1  # from the second on, the embedded model varies its replies
    said: tuple[UserMessageAdded, ...] = ()  # after the message
    steering: UserControls = field(default_factory=UserControls)
    on_start: Callable[[RunDirectory], None] | None = None
    functions: tuple[CustomTool, ...] = ()
    servers: tuple[Server, ...] = ()  # an editor's, which hold their secrets and so are not stored


def clean_message(text: str, what: str) -> str:
    if len(text.encode(errors="replace")) > OBJECTIVE_BYTES:
        raise UsageError(f"The {what} is over {OBJECTIVE_BYTES >> 20} MB. Put the bulk in a file in the repository.")
    if "\0" in text:
        raise UsageError(f"The {what} is not UTF-8 text. Save it as UTF-8.")
    return replace_surrogates(text).removeprefix("\ufeff").replace("\r\n", "\n").strip()


def read_attachments(paths: tuple[Path, ...]) -> list[UserMessageAdded]:
    _require_few(len(paths))
    attached = []
    for path in paths:
        try:
            with path.open("rb") as file:
                image, description = images.prepare(replace_surrogates(path.name), file.read(images.FILE_BYTES + 1))
        except OSError as error:
            raise UsageError(f"Cannot attach {path}: {error.strerror}. Give the path of a PNG or a JPEG.") from None
        except ToolError as error:
            raise UsageError(str(error)) from None
        attached.append(UserMessageAdded(description, (image,)))
    return attached


def require_room_for(said: Sequence[UserMessageAdded], earlier: Sequence[Event]) -> None:
    _require_few(sum(len(event.images) for event in (*earlier, *said) if isinstance(event, UserMessageAdded)))


def _require_few(attachments: int) -> None:
    if attachments > _MOST_ATTACHMENTS:
        raise UsageError(
            f"--attach takes at most {_MOST_ATTACHMENTS} images in a run. Put the others in the repository."
        )


class Observer:
    """As it stands, it is nobody. A display overrides what it shows."""

    def earlier(self, log: Sequence[Event]) -> None:
        """What a resumed run has behind it."""

    def event(self, event: Event) -> None:
        """Each new event of the log."""

    def text(self, fragment: str) -> None:
        """Part of a reply that is still arriving."""

    def progress(self, text: str) -> None:
        """What is being prepared before the first request."""

    async def ask(self, question: str) -> str | None:
        """The user's answer, or None at once if nobody is there."""
        return None

    async def before_model_call(self) -> None:
        """Awaited before each call of a model. `LimitReached` ends the run."""

    def of_attempt(self, number: int) -> "Observer":
        return self
