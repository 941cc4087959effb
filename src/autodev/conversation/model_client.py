"""Calling a model. Every call goes through here, so that each is within the limits and is retried."""

import asyncio
from dataclasses import dataclass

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
    """Calls one agent's model, or the summarizer's. It logs the cost of each call that fails."""

    agent: str
    model: Model
    info: ModelInfo
    policy: RetryPolicy
    limits: Limits
    log: Log
    on_text: OnText
    _has_answered: bool = False

    async def ask(self, request: Request) -> Reply:
        """Return the model's reply. The caller logs its cost, with the event that the reply becomes."""
        attempt = 1
        while True:
            await self.limits.check()
            try:
                reply = await self.model.reply(request, self.on_text)
            except ModelError as error:
                wait = self.policy.wait(error, attempt, self._has_answered)
                self.log_failure(str(error), error.usage, wait)
                if wait is None:
                    raise
                await asyncio.sleep(min(wait, self.limits.seconds_left))
                attempt += 1
            else:
                self._has_answered = True
                return reply

    def log_failure(self, error: str, usage: Usage, retry_in: float | None = None) -> None:
        self.log.append(CallFailed(self.agent, replace_surrogates(error), usage, self.info.cost(usage), retry_in))
