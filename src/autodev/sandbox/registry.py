"""The registry of sandbox back ends, and the choice that `--sandbox auto` makes among them."""

from collections.abc import Callable
from pathlib import Path

from autodev.core.errors import SandboxError, UsageError
from autodev.core.text import join_limited, suggestion
from autodev.sandbox.backends.bwrap import Bubblewrap
from autodev.sandbox.backends.container import ContainerBackend
from autodev.sandbox.backends.engine import Engine
from autodev.sandbox.backends.unconfined import Unconfined
from autodev.sandbox.protocol import Backend

# Each takes the run's scratch folder, and raises `SandboxError`, with the remedy, if it does not work on this machine.
_BACKENDS: dict[str, Callable[[Path], Backend]] = {
    "bwrap": Bubblewrap,
    "docker": lambda scratch: ContainerBackend(Engine.find("docker"), scratch),
    "podman": lambda scratch: ContainerBackend(Engine.find("podman"), scratch),
    "none": lambda scratch: Unconfined(),
}
KINDS = ("auto", *_BACKENDS)
_AUTO_ORDER = ("bwrap", "docker", "podman")
_AUTO_ORDER_WITH_IMAGE = ("docker", "podman")


def validate_kind(kind: str) -> None:
    """Raise `UsageError` unless `kind` is a valid value of `--sandbox`."""
    if kind not in KINDS:
        raise UsageError(f'Unknown sandbox "{kind}".{suggestion(kind, KINDS)} Choose from: {join_limited(KINDS)}.')


def choose_backend(kind: str, scratch: Path, has_image: bool = False, note: Callable[[str], None] = print) -> Backend:
    """Return the back end that `kind` names, or for `auto` the first that works. This blocks.

    `note` is told why `auto` passed over its first choice.
    """
    if kind != "auto":
        return _BACKENDS[kind](scratch)
    errors: list[str] = []
    for name in _AUTO_ORDER_WITH_IMAGE if has_image else _AUTO_ORDER:
        try:
            backend = _BACKENDS[name](scratch)
        except SandboxError as error:
            errors.append(str(error))
            continue
        if errors:
            first_sentences = " ".join(message.partition(". ")[0] + "." for message in errors)
            note(f"Using {name}. {first_sentences}")
        return backend

    error_list = "\n".join(f"- {message}" for message in errors)
    if has_image:
        raise SandboxError(f"An image needs Docker or Podman. Fix one of these:\n{error_list}")
    raise SandboxError(
        f"No sandbox is available. Fix one of these:\n{error_list}\n"
        "To run with no protection at all, pass --sandbox none."
    )
