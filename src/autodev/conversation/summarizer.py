"""Having a cheap model summarize output that is too long to show."""

from dataclasses import dataclass, replace

from autodev.config.loading import load_prompt
from autodev.conversation.model_client import ModelClient
from autodev.conversation.toolset import Command
from autodev.core.errors import LimitReached, ModelError
from autodev.core.events import Notice, Summarized
from autodev.core.messages import Request, UserMessage
from autodev.core.text import replace_surrogates, truncate_middle
from autodev.tools.base import ToolOutput

_MAX_INPUT_LENGTH = 120_000
_ASSUMED_WINDOW_TOKENS = 16_000


@dataclass
class Summarizer:
    """Summarizes the long output of every agent's commands. After one failure, it leaves output as it is."""

    client: ModelClient
    _has_failed: bool = False

    async def shorten(self, command: Command, output: ToolOutput, max_length: int) -> ToolOutput:
        """Replace most of a result with a summary. Its start stays, so that a poor summary cannot hide a failure."""
        if self._has_failed:
            return output
        log = self.client.log
        try:
            reply = await self.client.ask(self._request(command, output))
        except LimitReached:
            return output
        except ModelError as error:
            self._has_failed = True
            log.append(Notice(f"Long output is cut and not summarized, as the summarizer failed: {error}"))
            return output
        log.append(Summarized(reply.usage, self.client.info.cost(reply.usage)))
        if not reply.text.strip():
            return output
        start = output.text[: max_length // 4].rpartition("\n")[0]
        summary = truncate_middle(reply.text.strip(), max_length // 4)
        saved_where = output.full_output.rpartition("\n")[2]
        text = f"{start}\n[The output is long. A model's summary of it:]\n{summary}\n{saved_where}"
        return replace(output, text=text)

    def _request(self, command: Command, output: ToolOutput) -> Request:
        window = self.client.info.context_tokens or _ASSUMED_WINDOW_TOKENS
        max_length = min(_MAX_INPUT_LENGTH, 2 * window)
        call = truncate_middle(f"{command.tool.name} {command.arguments}", 500)
        text = replace_surrogates(f"{call}\n\n{truncate_middle(output.full_output, max_length)}")
        # This output has not passed through the log, which masks secrets.
        return Request(load_prompt("output_summary"), [UserMessage(self.client.log.mask(text))], tools=())
