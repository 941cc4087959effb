"""The loop."""

import asyncio
import re
from collections.abc import Sequence

from autodev.conversation.agent import Agent
from autodev.conversation.controls import UserControls
from autodev.conversation.loose_ends import feedback_so_far
from autodev.conversation.scheduler import Scheduler
from autodev.conversation.toolset import Command, InvalidCommand
from autodev.core.errors import LimitReached
from autodev.core.events import Feedback, ModelReplied, UserMessageAdded
from autodev.core.log import Log
from autodev.core.results import StopReason
from autodev.core.text import replace_surrogates
from autodev.verification.feedback import build_feedback

FEEDBACK_ROUNDS = 3
_GIVES_UP = re.compile(
    r"(^|[.!] )\W{0,5}((sorry|unfortunately),? )?((I|we)(.m|.re| am| are)? )?(can ?not|can.t|unable to) "
    r"(go on|continue|proceed)\b",
    re.IGNORECASE | re.MULTILINE,
)


class ConversationLoop:
    def __init__(self, agents: Sequence[Agent], scheduler: Scheduler, steering: UserControls, log: Log) -> None:
        self._agents = {agent.name: agent for agent in agents}
        self._scheduler = scheduler
        self._steering = steering
        self._log = log
        log.follow(scheduler.read)

    async def converse(self) -> str:
        """Until the team is done, and returns its closing words. A limit ends it with `LimitReached`."""
        while (words := await self._closing_words()) is None:
            agent = self._agents[self._scheduler.next()]
            await agent.executor.execute(await self._next_commands(agent))
        return words

    async def _closing_words(self) -> str | None:
        """None while there is more to do. A word from the user, even during the checks, outranks a request to stop."""
        words = None if self._steering.messages else self._scheduler.closing_words
        if words is not None and await self._accepts_stop(words) and not self._steering.messages:
            return words
        for message in self._steering.take_messages():
            self._log.append(UserMessageAdded(replace_surrogates(message)))
        return None

    async def _next_commands(self, agent: Agent) -> list[Command | InvalidCommand]:
        """The last step's snapshot is taken while the model thinks."""
        snapshot = asyncio.ensure_future(agent.bench.snapshot())
        try:
            reply = await agent.reply()
        finally:
            await snapshot
        parsed, cost = agent.parser.parse(reply), agent.caller.profile.cost(reply.usage)
        self._log.append(ModelReplied(self._log.steps + 1, agent.name, reply, parsed.prose, len(parsed.commands), cost))
        return parsed.commands

    async def _accepts_stop(self, words: str) -> bool:
        name = next(event.agent for event in reversed(self._log.events) if isinstance(event, ModelReplied))
        if _GIVES_UP.search(words):
            raise LimitReached(StopReason.GAVE_UP, f"The {name} gave up. {words}")
        benches = [agent.bench for agent in self._agents.values()]
        writes = {bench.permissions.write for bench in benches}
        if (tree := await benches[0].snapshot()) == benches[0].workspace.base and self._steering.is_conversation:
            return True
        assessment = await benches[0].verifier.verify(tree)
        asked = {request for feedback in feedback_so_far(self._log.events) for request in feedback.requests}
        objection = build_feedback(assessment, asked, None in writes, min(bench.output_bytes for bench in benches))
        if not objection or writes == {()} or len(feedback_so_far(self._log.events)) >= FEEDBACK_ROUNDS:
            return True
        self._log.append(Feedback(name, replace_surrogates(objection.text), objection.requests))
        return False
