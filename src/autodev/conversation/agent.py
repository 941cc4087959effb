"""An agent's next reply, whatever stands in the way of it: a full context, or reasoning that is no longer accepted."""

import re
from dataclasses import dataclass

from autodev.conversation.compaction import Compactor
from autodev.conversation.context import Context
from autodev.conversation.executor import Executor
from autodev.conversation.model_client import ModelClient
from autodev.conversation.parsers.native import Parser
from autodev.conversation.stuck import StuckDetector
from autodev.core.errors import ContextOverflow, LimitReached, ReasoningRefused
from autodev.core.events import Notice, ReasoningDropped
from autodev.core.log import Log
from autodev.core.messages import Reply, Request, estimate_tokens

_PIECE = re.compile(r"\w+|[^\w\s]+")  # few tokens span more than one of these
_SMALLEST_CONTEXT = 500


@dataclass
class Agent:
    name: str
    caller: ModelClient
    parser: Parser
    executor: Executor
    log: Log
    _warned_of_cutting: bool = False

    def __post_init__(self) -> None:
        self.bench = self.executor.bench
        self._stuck = StuckDetector(self.name, self.log)
        self._context = Context(self.name, self.caller.profile.sees_images, self.bench.output_bytes)
        self.log.follow(self._context.read)
        self.compactor = Compactor(self._context, self.caller, self.bench, self.log)

    async def reply(self) -> Reply:
        self._stuck.check()
        if self.compactor.is_due():
            await self.compactor.compact()
        # Each way round leaves less in the history, so this ends.
        while True:
            try:
                reply = await self.caller.ask(request := self._context.request)
            except ContextOverflow as overflow:
                await self._make_room(overflow)
            except ReasoningRefused:
                if any(isinstance(message, Reply) and message.native for message in request.messages):
                    self.log.append(ReasoningDropped(self.name))
                elif self._context.work:
                    # This server demands reasoning of its own on calls that another model made.
                    await self.compactor.compact(unsendable=True)
                else:
                    raise
            else:
                self._warn_of_cutting(request, reply.usage.input_tokens)
                return reply

    async def _make_room(self, overflow: ContextOverflow) -> None:
        if self._context.work:
            await self.compactor.compact(unsendable=True, window=overflow.window)
        elif not await self.compactor.shrink():
            advice = "Nothing more can be left out. Shorten the objective, or use a model with a larger context."
            raise LimitReached(overflow.reason, f"{overflow} {advice}")

    def _warn_of_cutting(self, request: Request, counted: int) -> None:
        """Ollama drops the start of a prompt that is too long, and only its count of tokens shows that."""
        if self._warned_of_cutting or not _SMALLEST_CONTEXT < counted < 0.75 * estimate_tokens(*request.messages):
            return
        texts = (message.text for message in request.messages)
        if counted < 0.75 * sum(len(_PIECE.findall(text)) for text in texts):
            self._warned_of_cutting = True
            self.log.append(
                Notice(
                    f"The server read only {counted:,} tokens of a longer prompt, so its context size seems to be "
                    f"about {counted:,}, and the model misses the rest. Raise it (for Ollama, with "
                    "OLLAMA_CONTEXT_LENGTH), and give the size with --context-window."
                )
            )
