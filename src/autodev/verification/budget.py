"""The time that a verdict may spend on detected checks, beyond the tests nearest to the patch."""

import math
import time

DEFAULT_SECONDS_WHEN_SOMEONE_WAITS = 120.0
_GRACE_SECONDS = 7.0  # a failure that was found just in time may take this much longer to compare
_SHARE_KEPT_FOR_COMPARING = 0.15
_MIN_SECONDS_WORTH_STARTING = 1.0
_SLOWDOWN_ALLOWED = 4
_SECONDS_ALLOWED_FOR_NEW_TESTS = 30


class Budget:
    """Counts down from when it is made. With 0 seconds it has no limit."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._deadline = time.monotonic() + seconds if seconds else math.inf

    @property
    def is_limited(self) -> bool:
        return bool(self.seconds)

    @property
    def remaining(self) -> float:
        """The seconds that are left, which are infinite if there is no limit."""
        return max(self._deadline - time.monotonic(), 0)

    @property
    def is_spent(self) -> bool:
        return self.remaining < _MIN_SECONDS_WORTH_STARTING

    @property
    def for_finding_failures(self) -> float:
        """The seconds for which tests may run, which leaves some time to compare any failure with the old source."""
        seconds = self.remaining - self.seconds * _SHARE_KEPT_FOR_COMPARING
        return seconds if seconds >= _MIN_SECONDS_WORTH_STARTING else 0

    @property
    def for_comparing_failures(self) -> float:
        """The seconds within which a failure must have been compared with the old source."""
        return self.remaining + _GRACE_SECONDS

    def for_a_run_that_may_hang(self, seconds_without_patch: float) -> float | None:
        """Return how much longer to wait for tests that always run, once they have ended without the patch."""
        if not self.is_limited:
            return None
        return max(self.remaining, seconds_without_patch * _SLOWDOWN_ALLOWED + _SECONDS_ALLOWED_FOR_NEW_TESTS)

    @property
    def reason(self) -> str:
        """Why something did not run, in words for `NotRun`."""
        return f"the check budget of {self.seconds:g} s was spent"
