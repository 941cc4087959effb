"""What the user chose for a run. It is stored with the run, for `resume`."""

from dataclasses import dataclass

DEFAULT_MAX_COST = 10.0
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True)
class Rates:
    """USD per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True)
class Settings:
    """None leaves a choice to the provider, or to what is known of the model."""

    model: str = ""
    base_url: str | None = None
    effort: str | None = None
    price: Rates | None = None
    context_window: int | None = None
    vision: bool | None = None
    preset: str | None = None
    sandbox: str = "auto"
    checks: tuple[str, ...] = ()
    check_timeout: int = 900
    max_steps: int = 250
    max_minutes: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
