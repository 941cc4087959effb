import asyncio

import pytest


@pytest.fixture
def timeout_when(monkeypatch):
    """A function that returns a command timeout which expires as soon as `condition()` holds.

    A test of timeouts then need not guess how long a command takes to reach the state in which it should be stopped.
    """
    real_timeout = asyncio.timeout
    conditions = {}  # by the timeout's seconds, which identify it

    class TimeoutOnCondition:
        """An `asyncio.timeout` that also polls a condition."""

        def __init__(self, seconds):
            self._timeout = real_timeout(seconds)
            self._condition = conditions[seconds]

        async def __aenter__(self):
            await self._timeout.__aenter__()
            self._poller = asyncio.create_task(self._expire_on_condition())

        async def __aexit__(self, *error):
            self._poller.cancel()
            return await self._timeout.__aexit__(*error)

        async def _expire_on_condition(self):
            while not self._condition():
                await asyncio.sleep(0.02)
            self._timeout.reschedule(0)

    def timeout(seconds):
        return TimeoutOnCondition(seconds) if seconds in conditions else real_timeout(seconds)

    def register(condition):
        seconds = 41 + len(conditions)
        conditions[seconds] = condition
        return seconds

    monkeypatch.setattr(asyncio, "timeout", timeout)
    return register
