"""What a front end gives to a run: the user's request, and an observer of its progress."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autodev.conversation.controls import UserControls
from autodev.core.errors import ToolError, UsageError
from autodev.core.events import Event, UserMessageAdded
from autodev.core.settings import Server, Settings, SettingsOverrides
from autodev.core.text import replace_surrogates
from autodev.store.store import RunDirectory, Store
from autodev.tools import images
from autodev.tools.base import ToolDefinition

OBJECTIVE_BYTES = 2**20
MAX_ATTACHMENTS = 10  # in a whole run, as no compaction drops them


@dataclass(frozen=True)
class CustomTool:
    """A tool from the Python interface, and the agents that may use it."""

    tool: ToolDefinition
    agents: tuple[str, ...] | None  # None: all


@dataclass(frozen=True)
class RunRequest:
    """What the user asks of a new run or a resume."""

    message: str  # the objective of a new run; or a follow-up, which may be empty
    attachments: tuple[Path, ...] = ()
    overrides: SettingsOverrides = field(default_factory=dict)  # from flags or Python arguments
    config: Path | None = None
    rebase: bool = False  # a resume first moves the run onto the user's files as they are
    settings: Settings | None = None  # complete already, perhaps from another machine, so that no rules are read
    sample: int = 1  # the attempt's number; from the second on, the embedded model varies its replies
    extra_messages: tuple[UserMessageAdded, ...] = ()  # these follow `message`
    controls: UserControls = field(default_factory=UserControls)
    on_start: Callable[[RunDirectory], None] | None = None
    custom_tools: tuple[CustomTool, ...] = ()
    servers: tuple[Server, ...] = ()  # an editor's MCP servers, which hold their secrets and so are not stored
    picture_urls: tuple[str, ...] = ()  # to fetch, beside those in the text of an issue
    store: Store = field(default_factory=Store.from_environment)


class Observer:
    """Receives a run's events. Every method does nothing by default, and a display overrides those that it shows."""

    def earlier(self, log: Sequence[Event]) -> None:
        """Receive the events that a resumed run already has."""

    def event(self, event: Event) -> None:
        """Receive each new event of the log."""

    def text(self, fragment: str) -> None:
        """Receive part of a reply that is still arriving."""

    def progress(self, text: str) -> None:
        """Receive a description of what is being prepared, before the first request."""

    async def ask(self, question: str) -> str | None:
        """Return the user's answer to an agent's question, or None at once if nobody is there."""
        return None

    async def confirm(self, question: str) -> bool | None:
        """Return the user's yes or no to a question of AutoDev's, or None if there is no answer."""
        return None

    async def before_model_call(self) -> None:
        """Return once a model may be called. Raising `LimitReached` here ends the run."""

    def of_attempt(self, number: int) -> "Observer":
        """Return the observer for one of several attempts."""
        return self


def clean_message(text: str, what: str) -> str:
    """Return an objective or a follow-up as plain text with Unix line ends. `what` names it in an error."""
    if len(text.encode(errors="replace")) > OBJECTIVE_BYTES:
        raise UsageError(f"The {what} is over {OBJECTIVE_BYTES >> 20} MB. Put the bulk in a file in the repository.")
    if "\0" in text:
        raise UsageError(f"The {what} is not UTF-8 text. Save it as UTF-8.")
    return replace_surrogates(text).removeprefix("\ufeff").replace("\r\n", "\n").strip()


def read_attachments(paths: tuple[Path, ...]) -> list[UserMessageAdded]:
    """Return a message for each attached image."""
    _refuse_too_many_images(len(paths))
    messages = []
    for path in paths:
        try:
            with path.open("rb") as file:
                content = file.read(images.FILE_BYTES + 1)
            image, description = images.prepare_image(replace_surrogates(path.name), content)
        except OSError as error:
            raise UsageError(f"Cannot attach {path}: {error.strerror}. Give the path of a PNG or a JPEG.") from None
        except ToolError as error:
            raise UsageError(str(error)) from None
        messages.append(UserMessageAdded(description, (image,)))
    return messages


def check_image_count(events: Sequence[Event]) -> None:
    """Refuse a run whose user messages hold too many images."""
    _refuse_too_many_images(sum(len(event.images) for event in events if isinstance(event, UserMessageAdded)))


def _refuse_too_many_images(count: int) -> None:
    if count > MAX_ATTACHMENTS:
        raise UsageError(f"--attach takes at most {MAX_ATTACHMENTS} images in a run. Put the others in the repository.")
