"""The limits of a run, checked before each call of the model.

Steps and minutes guard against a runaway, so they count afresh on each resume. Tokens and dollars are a budget, so
they count over the whole run.
"""

import math
import time
from collections.abc import Callable

from autodev.core.errors import LimitReached, UsageError
from autodev.core.log import Log
from autodev.core.outcome import StopReason
from autodev.core.settings import DEFAULT_MAX_COST, Settings
from autodev.core.spending import Spending
from autodev.core.text import counted, dollars
from autodev.models.catalog import Profile


def require_price(settings: Settings, profile: Profile) -> None:
    if settings.max_cost is not None and not profile.price:
        raise UsageError(
            f"--max-cost cannot be kept, as the price of {settings.model} is unknown. Give it in dollars per million "
            "tokens with --price INPUT,OUTPUT, or limit the run with --max-tokens."
        )


class Limits:
    def __init__(self, settings: Settings, profile: Profile, log: Log, check_disk: Callable[[], None]) -> None:
        self._settings = settings
        self._price = profile.price
        self._log = log
        self._check_disk = check_disk
        self._last_step = log.steps + settings.max_steps
        # The monotonic clock stands still while a laptop sleeps.
        self._deadline = time.monotonic() + 60 * (settings.max_minutes or math.inf)
        self._spending = Spending()
        log.follow(self._spending.read)

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def check(self) -> None:
        self._check_disk()
        settings, spent = self._settings, self._spending
        if self._price:
            # Earlier tokens of an unknown price are not taken for free.
            cost = (spent.priced_usd or 0) + (self._price(spent.unpriced) if spent.unpriced.tokens else 0)
            if cost >= (most := settings.max_cost or DEFAULT_MAX_COST):
                raise LimitReached(
                    StopReason.COST_LIMIT,
                    f"The run has cost {dollars(cost)}, and its limit is {dollars(most)}. Raise it with --max-cost.",
                )
        if settings.max_tokens and spent.usage.tokens >= settings.max_tokens:
            used = f"{spent.usage.tokens:,} tokens, and its limit is {settings.max_tokens:,}"
            raise LimitReached(StopReason.TOKEN_LIMIT, f"The run has used {used}. Raise it with --max-tokens.")
        if self._log.steps >= self._last_step:
            steps = counted(settings.max_steps, "step")
            raise LimitReached(StopReason.STEP_LIMIT, f"The run reached its limit of {steps} (--max-steps).")
        if self.seconds_left <= 0:
            minutes = f"{settings.max_minutes:g} min"
            raise LimitReached(StopReason.TIME_LIMIT, f"The run reached its limit of {minutes} (--max-minutes).")
