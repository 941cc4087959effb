"""The back ends by name."""

from collections.abc import Callable
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.core.text import listed, suggestion
from autodev.sandbox.bwrap import Bubblewrap
from autodev.sandbox.protocol import Backend
from autodev.sandbox.unconfined import Unconfined

BACKENDS: dict[str, Callable[[Path], Backend]] = {"auto": Bubblewrap, "bwrap": Bubblewrap, "none": Unconfined}


def choose_backend(kind: str, scratch: Path) -> Backend:
    """Raises `SandboxError`, with the remedy, if it does not work on this machine."""
    if kind not in BACKENDS:
        raise UsageError(f'Unknown sandbox "{kind}".{suggestion(kind, BACKENDS)} Choose from: {listed(BACKENDS)}.')
    return BACKENDS[kind](scratch)
