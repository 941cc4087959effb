"""Starting a history afresh from a summary, before the context fills or once it has."""

from collections.abc import Iterator
from dataclasses import replace

from autodev.config.prompting import prompt
from autodev.conversation import memory
from autodev.conversation.caller import Caller
from autodev.conversation.context import Context
from autodev.core.errors import AccessRefused, ModelError, TransientError
from autodev.core.events import Compacted
from autodev.core.log import Log
from autodev.core.messages import Reply, Request, Usage, UserMessage
from autodev.core.text import clipped, well_formed
from autodev.tools.tool import Workbench
from autodev.workspace.trees import Change

_FULL = 0.75  # the rest is for the summary, a reply, and the error in our estimate
_LEAST_GROWTH = 0.1  # or a task that nearly fills the window by itself would be compacted at every step
_MOST_IMAGES, _MOST_IMAGE_BYTES = 90, 16 * 2**20
# In characters. The summary and the latest steps each get about an eighth of the window, within these bounds.
_LEAST_PART, _MOST_PART = 1500, 24_000
_SUMMARIZER = "You are a software engineer. Below are your objective and your steps so far."


class Compactor:
    def __init__(self, context: Context, caller: Caller, bench: Workbench, log: Log) -> None:
        self._context = context
        self._caller = caller
        self._bench = bench
        self._log = log

    def is_due(self) -> bool:
        context, window = self._context, self._caller.profile.context_tokens
        full = window and context.tokens > max(_FULL * window, context.starting_tokens + _LEAST_GROWTH * window)
        images = context.image_sizes
        return bool((full or len(images) > _MOST_IMAGES or sum(images) > _MOST_IMAGE_BYTES) and context.work)

    async def compact(self, unsendable: bool = False, window: int | None = None) -> None:
        """With `unsendable`, no request can hold the history as it stands."""
        room = min(filter(None, (window, self._caller.profile.context_tokens, self._context.tokens)))
        part = min(max(room // 2, _LEAST_PART), _MOST_PART)
        work = self._context.work
        latest = memory.steps_as_text(work, part, part // 2)
        facts = await self._facts(part // 2)
        reply = await self._summarize(room, part, unsendable)
        # If no summary can be had, the one before still holds.
        summary = clipped(reply.text.strip(), part) or self._last().summary
        self._start_afresh(memory.remember(summary, *facts, latest), summary, reply)

    async def shrink(self) -> bool:
        """For a fresh history that is still too long. False if there is nothing left to take out."""
        barest = well_formed(memory.remember("", *await self._facts(_LEAST_PART // 3), ""))
        if len(barest) >= len(self._last().memory):
            return False
        self._start_afresh(barest, "", Reply(""))
        return True

    async def _facts(self, most: int) -> tuple[list[Change], list[str]]:
        verifier = self._bench.verifier
        tree = await self._bench.snapshot()
        checks = [check.command for check in await verifier.checks(tree)]
        return await verifier.changes(tree), memory.last_checks(self._log.events, self._caller.agent, checks, most)

    async def _summarize(self, room: int, part: int, unsendable: bool) -> Reply:
        for request in self._summary_requests(room, UserMessage(prompt("summary", words=str(part // 12))), unsendable):
            try:
                reply = await self._caller.ask(request)
            except (TransientError, AccessRefused):
                raise  # no request would pass, and a resumed run can still have its summary
            except ModelError:
                continue
            if reply.text.strip() and not reply.calls:
                return reply
            self._caller.record_failure("The reply was not a summary.", reply.usage)
        return Reply("")

    def _summary_requests(self, room: int, question: UserMessage, unsendable: bool) -> Iterator[Request]:
        request = self._context.request
        if not unsendable and self._context.tokens < (self._caller.profile.context_tokens or 2 * room):
            # The model sees all of its history, and the provider's cache pays for most of it.
            yield replace(request, messages=(*request.messages, question))
        # About a third of the window, with long results cut so that more of the steps fit.
        transcript = memory.steps_as_text(self._context.work, max(room * 3 // 2, _LEAST_PART), _LEAST_PART)
        parts = (*(message.text for message in self._context.instructions), self._last().summary, transcript)
        yield Request(_SUMMARIZER, [UserMessage("\n\n".join(filter(None, parts))), question], ())

    def _last(self) -> Compacted:
        compactions = (event for event in reversed(self._log.events) if isinstance(event, Compacted))
        return next((e for e in compactions if e.agent == self._caller.agent), Compacted("", "", "", Usage(), None))

    def _start_afresh(self, text: str, summary: str, reply: Reply) -> None:
        cost = self._caller.profile.cost(reply.usage)
        self._log.append(Compacted(self._caller.agent, well_formed(text), summary, reply.usage, cost))
