"""Every call of the model goes through here, so that each is within the limits, retried, and paid for in the log."""

import asyncio
from dataclasses import dataclass
from itertools import count

from autodev.conversation.limits import Limits
from autodev.core.errors import ModelError
from autodev.core.events import CallFailed
from autodev.core.log import Log
from autodev.core.messages import Reply, Request, Usage
from autodev.core.text import replace_surrogates
from autodev.models.catalog import ModelInfo
from autodev.models.errors import RetryPolicy
from autodev.models.protocol import Model, OnText


@dataclass
class ModelClient:
    agent: str
    model: Model
    profile: ModelInfo
    policy: RetryPolicy
    limits: Limits
    log: Log
    on_text: OnText
    _has_answered: bool = False

    async def ask(self, request: Request) -> Reply:
        """It is for whoever asks to log the reply's cost, with the event that the reply becomes."""
        attempts = count(1)
        while True:
            await self.limits.check()
            try:
                reply = await self.model.reply(request, self.on_text)
            except ModelError as error:
                wait = self.policy.wait(error, next(attempts), self._has_answered)
                self.record_failure(str(error), error.usage, wait)
                if wait is None:
                    raise
                await asyncio.sleep(min(wait, self.limits.seconds_left))
            else:
                self._has_answered = True
                return reply

    def record_failure(self, why: str, usage: Usage, wait: float | None = None) -> None:
        self.log.append(CallFailed(self.agent, replace_surrogates(why), usage, self.profile.cost(usage), wait))
