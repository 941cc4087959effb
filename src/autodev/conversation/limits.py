"""The limits of a run, checked before each call of the model.

Steps and minutes guard against a runaway, so they count afresh on each resume. Tokens and dollars are a budget, so
they count over the whole run.
"""

import math
import time
from collections.abc import Awaitable, Callable

from autodev.core.errors import LimitReached, UsageError
from autodev.core.log import Log
from autodev.core.results import StopReason
from autodev.core.settings import DEFAULT_MAX_COST, Settings
from autodev.core.text import dollars, pluralize
from autodev.core.usage import UsageTracker
from autodev.models.catalog import ModelInfo, PriceFunction


def require_price(settings: Settings, model: str, profile: ModelInfo) -> None:
    if settings.max_cost is not None and not profile.price:
        raise UsageError(
            f"The run's limit of {dollars(settings.max_cost)} (--max-cost, or limits.cost_usd) cannot be kept, as the "
            f"price of {model} is unknown. Give it in dollars per million tokens with --price INPUT,OUTPUT, or with "
            "`price` beside the model in the rules. For a model that costs nothing, --price 0,0."
        )


class Limits:
    def __init__(
        self,
        settings: Settings,
        earlier_price: PriceFunction | None,
        log: Log,
        check_disk: Callable[[], None],
        spending: UsageTracker,
        clearance: Callable[[], Awaitable[None]],
    ) -> None:
        """`earlier_price` is for the tokens that were used before their price was known. Attempts share `spending`."""
        self._settings = settings
        self._log = log
        self._check_disk = check_disk
        self._clearance = clearance
        self._last_step = log.steps + settings.max_steps
        # The monotonic clock stands still while a laptop sleeps.
        self._deadline = time.monotonic() + 60 * (settings.max_minutes or math.inf)
        self._spending = spending
        log.follow(self._spending.read)
        self._earlier_cost = earlier_price(self._spending.unpriced) if earlier_price else 0

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    async def check(self) -> None:
        self._check_disk()
        settings, spent = self._settings, self._spending
        if (cost := (spent.priced_usd or 0) + self._earlier_cost) >= (most := settings.max_cost or DEFAULT_MAX_COST):
            used = f"{dollars(cost)}, and its limit is {dollars(most)}"
            raise LimitReached(StopReason.COST_LIMIT, f"The run has cost {used}. Raise it with --max-cost.")
        if settings.max_tokens and spent.usage.tokens >= settings.max_tokens:
            used = f"{spent.usage.tokens:,} tokens, and its limit is {settings.max_tokens:,}"
            raise LimitReached(StopReason.TOKEN_LIMIT, f"The run has used {used}. Raise it with --max-tokens.")
        if self._log.steps >= self._last_step:
            steps = pluralize(settings.max_steps, "step")
            raise LimitReached(StopReason.STEP_LIMIT, f"The run reached its limit of {steps} (--max-steps).")
        if self.seconds_left <= 0:
            minutes = f"{settings.max_minutes:g} min"
            raise LimitReached(StopReason.TIME_LIMIT, f"The run reached its limit of {minutes} (--max-minutes).")
        await self._clearance()
