"""What the user asks of a run."""

from dataclasses import dataclass
from pathlib import Path

OBJECTIVE_BYTES = 2**20


@dataclass(frozen=True)
class Options:
    objective: str
    model: str
    directory: Path = Path()
    base_url: str | None = None
    preset: str | None = None  # by default, the one that suits the provider
    checks: tuple[str, ...] = ()
    sandbox: str = "auto"
    max_steps: int = 250
    check_timeout: int = 900
