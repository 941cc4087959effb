"""What the user asks of a run, and the images that come with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autodev.core.errors import ToolError, UsageError
from autodev.core.events import Event, UserSaid
from autodev.core.settings import Settings
from autodev.core.text import well_formed
from autodev.tools import images

OBJECTIVE_BYTES = 2**20
_MOST_ATTACHMENTS = 10  # in a whole run, as no compaction drops them


@dataclass(frozen=True)
class Options:
    message: str  # the objective of a new run; or a follow-up, which may be empty
    attachments: tuple[Path, ...] = ()
    given: Mapping[str, Any] = field(default_factory=dict)  # the fields of `Settings` that flags set
    config: Path | None = None
    settings: Settings | None = None  # layered already, perhaps on another machine, so that no rules are read
    sample: int = 1  # from the second on, the embedded model varies its replies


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
