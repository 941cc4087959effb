"""A cheap model's summary of output that is too long to show."""

from dataclasses import dataclass, replace

from autodev.config.loading import load_prompt
from autodev.conversation.model_client import ModelClient
from autodev.conversation.toolset import Command
from autodev.core.errors import LimitReached, ModelError
from autodev.core.events import Notice, Summarized
from autodev.core.messages import Request, UserMessage
from autodev.core.text import replace_surrogates, truncate_middle
from autodev.tools.base import ToolOutput

_MOST_CHARACTERS = 120_000


@dataclass
class Summarizer:
    caller: ModelClient
    _has_failed: bool = False

    async def shorten(self, command: Command, outcome: ToolOutput, most: int) -> ToolOutput:
        """The status and the start of the organized output stay, so that a poor summary cannot hide a failure."""
        if self._has_failed:
            return outcome
        room = min(_MOST_CHARACTERS, 2 * (self.caller.profile.context_tokens or 16_000))
        what = truncate_middle(f"{command.tool.name} {command.arguments}", 500)
        # This output has not passed through the log, which masks secrets.
        output = UserMessage(
            self.caller.log.mask(replace_surrogates(f"{what}\n\n{truncate_middle(outcome.uncut, room)}"))
        )
        try:
            reply = await self.caller.ask(Request(load_prompt("output_summary"), [output], ()))
        except LimitReached:
            return outcome
        except ModelError as error:
            self._has_failed = True
            self.caller.log.append(Notice(f"Long output is cut and not summarized, as the summarizer failed: {error}"))
            return outcome
        self.caller.log.append(Summarized(reply.usage, self.caller.profile.cost(reply.usage)))
        if not reply.text.strip():
            return outcome
        start, where = outcome.text[: most // 4].rpartition("\n")[0], outcome.uncut.rpartition("\n")[2]
        summary = truncate_middle(reply.text.strip(), most // 4)
        return replace(outcome, text=f"{start}\n[The output is long. A model's summary of it:]\n{summary}\n{where}")
