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
from autodev.core.usage import UsageTracker, exhausted_budget
from autodev.models.catalog import ModelInfo, PriceFunction


def require_price(settings: Settings, model: str, info: ModelInfo) -> None:
    """Refuse a limit on cost that could not be enforced, because the model's price is unknown."""
    if settings.max_cost is not None and not info.price:
        raise UsageError(
            f"The run's limit of {dollars(settings.max_cost)} (--max-cost, or limits.cost_usd) cannot be kept, as the "
            f"price of {model} is unknown. Give it in dollars per million tokens with --price INPUT,OUTPUT, or with "
            "`price` beside the model in the rules. For a model that costs nothing, --price 0,0."
        )


class Limits:
    """Ends a run that has reached its limit of cost, tokens, steps or time, or that has filled the disk."""

    def __init__(
        self,
        settings: Settings,
        log: Log,
        *,
        usage: UsageTracker,
        earlier_price: PriceFunction | None,
        check_disk: Callable[[], None],
        before_model_call: Callable[[], Awaitable[None]],
        waited_seconds: Callable[[], float] = lambda: 0,
    ) -> None:
        """Attempts share `usage`. `earlier_price` is for tokens that were used before their price was known.

        `waited_seconds` tells how long the user's answers have taken. That time does not count.
        """
        self._settings = settings
        self._log = log
        self._check_disk = check_disk
        self._before_model_call = before_model_call
        self._last_step = log.steps + settings.max_steps
        minutes = settings.max_minutes or math.inf
        # The monotonic clock stands still while a laptop sleeps.
        self._deadline = time.monotonic() + 60 * minutes - waited_seconds()
        self._waited_seconds = waited_seconds
        self._usage = usage
        log.follow(usage.read)
        self._earlier_cost = earlier_price(usage.unpriced) if earlier_price else 0

    @property
    def seconds_left(self) -> float:
        return self._deadline + self._waited_seconds() - time.monotonic()

    async def check(self) -> None:
        """Raise `LimitReached` if the model may not be called again."""
        self._check_disk()
        self._check_budget()
        if self._log.steps >= self._last_step:
            steps = pluralize(self._settings.max_steps, "step")
            raise LimitReached(StopReason.STEP_LIMIT, f"The run reached its limit of {steps} (--max-steps).")
        if self.seconds_left <= 0:
            raise self.time_limit_error()
        await self._before_model_call()

    async def check_budget(self) -> None:
        """Raise `LimitReached` if the tokens or the money are spent. This is for a model that is called elsewhere."""
        self._check_budget()
        await self._before_model_call()

    def time_limit_error(self) -> LimitReached:
        minutes = f"{self._settings.max_minutes:g} min"
        return LimitReached(StopReason.TIME_LIMIT, f"The run reached its limit of {minutes} (--max-minutes).")

    def _check_budget(self) -> None:
        cost = (self._usage.priced_usd or 0) + self._earlier_cost
        max_cost = self._settings.max_cost or DEFAULT_MAX_COST
        tokens = self._usage.usage.tokens
        max_tokens = self._settings.max_tokens
        reason = exhausted_budget(cost=cost, max_cost=max_cost, tokens=tokens, max_tokens=max_tokens)
        if reason is StopReason.COST_LIMIT:
            spent = f"{dollars(cost)}, and its limit is {dollars(max_cost)}"
            raise LimitReached(reason, f"The run has cost {spent}. Raise it with --max-cost.")
        if reason is StopReason.TOKEN_LIMIT:
            spent = f"{tokens:,} tokens, and its limit is {max_tokens:,}"
            raise LimitReached(reason, f"The run has used {spent}. Raise it with --max-tokens.")
