"""The one retry policy. The SDKs' own is off: it retries an empty account, and not a stream that breaks."""

import os
import random
from dataclasses import dataclass

from autodev.core.errors import ModelError, TransientError, UsageError

FIRST_WAIT = 0.5
_LONGEST_WAIT = 60
_LONGEST_RETRY_AFTER = 3600
_RETRIES_AT_A_DOUBTFUL_ADDRESS = 2


@dataclass(frozen=True)
class RetryPolicy:
    retries: int
    idle_seconds: float

    @classmethod
    def from_environment(cls) -> "RetryPolicy":
        return cls(int(_number("AUTODEV_RETRIES", 10, least=0)), _number("AUTODEV_IDLE_TIMEOUT", 300, least=0.01))

    def wait(self, error: ModelError, failures: int, has_answered: bool) -> float | None:
        """The seconds until the next attempt, or None to give up."""
        if not isinstance(error, TransientError) or failures > self.retries:
            return None
        if error.wrong_address and not has_answered and failures > _RETRIES_AT_A_DOUBTFUL_ADDRESS:
            return None
        if error.retry_after is not None:
            return error.retry_after * random.uniform(1, 1.1) if error.retry_after <= _LONGEST_RETRY_AFTER else None
        return min(FIRST_WAIT * 2.0 ** min(failures - 1, 20), _LONGEST_WAIT) * random.uniform(0.75, 1.25)


def _number(variable: str, default: float, least: float) -> float:
    try:
        if least <= (number := float(os.environ.get(variable) or default)) <= 10**6:
            return number
    except ValueError:
        pass
    raise UsageError(f"{variable} must be a number from {least} to 1,000,000. Unset it to use {default}.")
