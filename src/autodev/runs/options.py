"""What the user asks of a run, and the settings and messages that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from autodev.core.errors import ToolError, UsageError
from autodev.core.events import UserSaid
from autodev.core.settings import Settings
from autodev.core.text import well_formed
from autodev.models.keys import HIDDEN, find_address
from autodev.models.providers import provider_of
from autodev.tools import images
from autodev.verify.checks import validate_check

_MOST_ATTACHMENTS = 10


@dataclass(frozen=True)
class Options:
    message: str  # the objective of a new run; or a follow-up, which may be empty
    attachments: tuple[Path, ...] = ()
    given: Mapping[str, Any] = field(default_factory=dict)  # the fields of `Settings` that the user set


def with_given(stored: Settings, given: Mapping[str, Any]) -> Settings:
    """What described a model goes when the model does. Above all, a key must not go to another provider's server."""
    model = given.get("model", stored.model)
    provider = provider_of(model)
    if model != stored.model:
        stored = replace(stored, effort=None, price=None, context_window=None, vision=None)
    if model.partition(":")[0] != stored.model.partition(":")[0]:
        was_chosen = stored.model and stored.preset != provider_of(stored.model).preset
        stored = replace(stored, base_url=None, preset=stored.preset if was_chosen else provider.preset)
    settings = replace(stored, **given)
    if settings.base_url and HIDDEN in settings.base_url:
        raise UsageError("The run's base URL held a password or a key, which was not stored. Pass --base-url again.")
    find_address(settings.base_url)
    for check in settings.checks:
        validate_check(check)
    return settings


def read_attachments(paths: tuple[Path, ...]) -> list[UserSaid]:
    if len(paths) > _MOST_ATTACHMENTS:
        raise UsageError(f"--attach takes at most {_MOST_ATTACHMENTS} images. Put the others in the repository.")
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
