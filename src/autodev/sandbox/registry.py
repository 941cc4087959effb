"""The back ends by name."""

from collections.abc import Callable
from pathlib import Path

from autodev.core.errors import SandboxError, UsageError
from autodev.core.text import join_limited, suggestion
from autodev.sandbox.backends.bwrap import Bubblewrap
from autodev.sandbox.backends.container import Containers
from autodev.sandbox.backends.engine import Engine
from autodev.sandbox.backends.unconfined import Unconfined
from autodev.sandbox.protocol import Backend

# Each raises `SandboxError`, with the remedy, if it does not work on this machine.
_BACKENDS: dict[str, Callable[[Path], Backend]] = {
    "bwrap": Bubblewrap,
    "docker": lambda scratch: Containers(Engine.find("docker"), scratch),
    "podman": lambda scratch: Containers(Engine.find("podman"), scratch),
    "none": lambda _: Unconfined(),
}
ENGINES = ("docker", "podman")
KINDS = ("auto", *_BACKENDS)


def validate_kind(kind: str) -> None:
    if kind not in KINDS:
        raise UsageError(f'Unknown sandbox "{kind}".{suggestion(kind, KINDS)} Choose from: {join_limited(KINDS)}.')


def choose_backend(kind: str, scratch: Path, has_image: bool = False, note: Callable[[str], None] = print) -> Backend:
    """`note` is told why `auto` passed over its first choice. This blocks."""
    if kind != "auto":
        return _BACKENDS[kind](scratch)
    faults: list[str] = []
    for name in ENGINES if has_image else ("bwrap", *ENGINES):
        try:
            backend = _BACKENDS[name](scratch)
        except SandboxError as error:
            faults.append(str(error))
        else:
            if faults:
                note(f"Using {name}. {' '.join(fault.partition('. ')[0] + '.' for fault in faults)}")
            return backend
    need = "An image needs Docker or Podman." if has_image else "No sandbox is available."
    last_resort = ["To run with no protection at all, pass --sandbox none."] * (not has_image)
    raise SandboxError("\n".join([f"{need} Mend one of these:", *(f"- {fault}" for fault in faults), *last_resort]))
