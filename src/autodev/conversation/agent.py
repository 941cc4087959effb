"""One agent: getting its model's next reply, and turning the reply into commands."""

import re
from dataclasses import dataclass

from autodev.conversation.compaction import Compactor
from autodev.conversation.context import Context
from autodev.conversation.executor import Executor
from autodev.conversation.model_client import ModelClient
from autodev.conversation.parsers.native import Parser
from autodev.conversation.stuck import StuckDetector
from autodev.conversation.toolset import Command, InvalidCommand
from autodev.core.errors import ContextOverflow, LimitReached, ReasoningRefused
from autodev.core.events import ModelReplied, Notice, ReasoningDropped
from autodev.core.log import Log
from autodev.core.messages import Reply, Request

_WORD_OR_SYMBOLS = re.compile(r"\w+|[^\w\s]+")  # few tokens span more than one of these
_MIN_CONTEXT_TOKENS = 500
_TRUNCATED_BELOW = 0.75  # of the tokens that were sent


@dataclass
class Agent:
    """A model with its history, its parser and the executor of its commands."""

    name: str
    client: ModelClient
    context: Context
    compactor: Compactor
    stuck_detector: StuckDetector
    parser: Parser
    executor: Executor
    log: Log
    _warned_of_truncation: bool = False

    async def ask_model(self) -> Reply:
        """Return the model's next reply. A history that is too long, or that the provider refuses, is shortened."""
        self.stuck_detector.check()
        if self.compactor.is_due():
            await self.compactor.compact()
        # Each time round leaves less in the history, so this loop ends.
        while True:
            request = self.context.request
            try:
                reply = await self.client.ask(request)
            except ContextOverflow as overflow:
                await self._shorten_history(overflow)
            except ReasoningRefused:
                if any(isinstance(message, Reply) and message.native for message in request.messages):
                    self.log.append(ReasoningDropped(self.name))
                elif self.context.steps:
                    # This server demands reasoning of its own on calls that another model made.
                    await self.compactor.compact(history_is_refused=True)
                else:
                    raise
            else:
                self._warn_of_truncation(request, reply.usage.input_tokens)
                return reply

    def parse(self, reply: Reply) -> list[Command | InvalidCommand]:
        """Log a reply as the run's next step, and return its commands."""
        parsed = self.parser.parse(reply)
        cost = self.client.info.cost(reply.usage)
        self.log.append(ModelReplied(self.log.steps + 1, self.name, reply, parsed.prose, len(parsed.commands), cost))
        return parsed.commands

    async def _shorten_history(self, overflow: ContextOverflow) -> None:
        if self.context.steps:
            await self.compactor.compact(history_is_refused=True, window=overflow.window)
        elif not await self.compactor.drop_summary():
            advice = "Nothing more can be left out. Shorten the objective, or use a model with a larger context."
            raise LimitReached(overflow.reason, f"{overflow} {advice}")

    def _warn_of_truncation(self, request: Request, tokens_read: int) -> None:
        """Tell the user once if the server cut the prompt. Ollama does so silently, and only its count shows it."""
        if self._warned_of_truncation or tokens_read <= _MIN_CONTEXT_TOKENS:
            return
        if tokens_read >= _TRUNCATED_BELOW * self.context.estimated_message_tokens:
            return
        # Counting words is slower than the estimate, but it is a surer lower bound.
        words = sum(len(_WORD_OR_SYMBOLS.findall(message.text)) for message in request.messages)
        if tokens_read < _TRUNCATED_BELOW * words:
            self._warned_of_truncation = True
            self.log.append(
                Notice(
                    f"The server read only {tokens_read:,} tokens of a longer prompt, so its context size seems to be "
                    f"about {tokens_read:,}, and the model misses the rest. Raise it (for Ollama, with "
                    "OLLAMA_CONTEXT_LENGTH), and give the size with --context-window."
                )
            )
