"""Starting a history afresh from a summary, before the context fills or once it has.

What a new history keeps of the old one, as text. Text needs no matching call and carries no signature.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from autodev.config.loading import load_prompt
from autodev.conversation.context import Context
from autodev.conversation.model_client import ModelClient
from autodev.core import events
from autodev.core.errors import AccessRefused, ModelError, TransientError
from autodev.core.events import Compacted
from autodev.core.log import Log
from autodev.core.messages import Message, Reply, Request, Usage, UserMessage
from autodev.core.text import join_limited, replace_surrogates, truncate_middle
from autodev.tools.base import ToolContext
from autodev.verification.instrument import describe_run
from autodev.workspace.git.objects import Change

_FULL = 0.75  # the rest is for the summary, a reply, and the error in our estimate
_LEAST_GROWTH = 0.1  # or a task that nearly fills the window by itself would be compacted at every step
_MOST_IMAGES, _MOST_IMAGE_BYTES = 90, 16 * 2**20
# In characters. The summary and the latest steps each get about an eighth of the window, within these bounds.
_LEAST_PART, _MOST_PART = 1500, 24_000
_SUMMARIZER = "You are a software engineer. Below are your objective and your steps so far."
_RUNS_TESTS = re.compile(r"\b(pytest|unittest|runtests|tox|jest|vitest|ctest|(npm|yarn|pnpm|cargo|go|mvn|make) test)\b")
_FILES_LISTED = 200


class Compactor:
    def __init__(self, context: Context, caller: ModelClient, bench: ToolContext, log: Log) -> None:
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
        latest = steps_as_text(work, part, part // 2)
        facts = await self._facts(part // 2)
        reply = await self._summarize(room, part, unsendable)
        # If no summary can be had, the one before still holds.
        summary = truncate_middle(reply.text.strip(), part) or self._last().summary
        self._start_afresh(remember(summary, *facts, latest), summary, reply)

    async def shrink(self) -> bool:
        """For a fresh history that is still too long. False if there is nothing left to take out."""
        barest = replace_surrogates(remember("", *await self._facts(_LEAST_PART // 3), ""))
        if len(barest) >= len(self._last().memory):
            return False
        self._start_afresh(barest, "", Reply(""))
        return True

    async def _facts(self, most: int) -> tuple[list[Change], list[str]]:
        verifier = self._bench.verifier
        tree = await self._bench.snapshot()
        checks = [check.command for check in await verifier.checks(tree)]
        return await verifier.changes(tree), last_checks(self._log.events, self._caller.agent, checks, most)

    async def _summarize(self, room: int, part: int, unsendable: bool) -> Reply:
        for request in self._summary_requests(
            room, UserMessage(load_prompt("summary", words=str(part // 12))), unsendable
        ):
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
        transcript = steps_as_text(self._context.work, max(room * 3 // 2, _LEAST_PART), _LEAST_PART)
        parts = (*(message.text for message in self._context.instructions), self._last().summary, transcript)
        yield Request(_SUMMARIZER, [UserMessage("\n\n".join(filter(None, parts))), question], ())

    def _last(self) -> Compacted:
        compactions = (event for event in reversed(self._log.events) if isinstance(event, Compacted))
        return next((e for e in compactions if e.agent == self._caller.agent), Compacted("", "", "", Usage(), None))

    def _start_afresh(self, text: str, summary: str, reply: Reply) -> None:
        cost = self._caller.profile.cost(reply.usage)
        self._log.append(Compacted(self._caller.agent, replace_surrogates(text), summary, reply.usage, cost))


def remember(summary: str, changes: Sequence[Change], checks: Sequence[str], latest: str) -> str:
    files = (f"{c.path} ({c.kind})" for c in changes)
    parts = [
        "You have been working on this. The conversation so far was shortened to fit your context.",
        summary and f"Your summary of it:\n{summary}",
        f"Files changed so far: {join_limited(files, _FILES_LISTED) or 'none'}.",
        *checks,
        latest and f"Your latest steps:\n{latest}",
        "Go on from here.",
    ]
    return "\n\n".join(filter(None, parts))


def steps_as_text(work: Sequence[Message], most: int, most_per_message: int) -> str:
    """As many of the latest steps as fit in `most` characters, each call with its result."""
    steps: list[list[str]] = []
    for before, message in zip((None, *work), work, strict=False):
        if isinstance(message, Reply):
            calls = (
                f"You called {call.name}: {truncate_middle(call.arguments, most_per_message)}" for call in message.calls
            )
            steps.append([*[f"You: {truncate_middle(message.text, most_per_message)}"] * bool(message.text), *calls])
        else:
            # A teammate's steps, of which there may be any number, each stand alone.
            steps += [[]] * (not steps or (isinstance(message, UserMessage) and isinstance(before, UserMessage)))
            steps[-1].append(f"You were told: {truncate_middle(message.text, most_per_message)}")
    kept: list[str] = []
    for step in map("\n".join, reversed(steps)):
        if len(step) > most:
            kept = kept or [truncate_middle(step, most)]
            break
        kept.append(step)
        most -= len(step)
    return "\n\n".join(reversed(kept))


def last_checks(log: Sequence[events.Event], agent: str, check_commands: Sequence[str], most: int) -> list[str]:
    """AutoDev's last verdict, and the agent's own last run of the tests, in the order that they came."""
    found: dict[str, str] = {}
    running = ""

    def note(what: str, text: str) -> None:
        found.pop(what, None)
        found[what] = truncate_middle(text, most)

    for event in log:
        match event:
            case events.CommandStarted() if event.agent == agent:
                command = str(event.arguments.get("command", "")) if event.name == "bash" else ""
                tests = _RUNS_TESTS.search(command) or any(check in command for check in check_commands)
                running = "test" if event.name == "test" else command[:200] if tests else ""
            case events.CommandFinished() if running:
                note("Your last run of the tests", f"$ {running}\n{event.output}")
                running = ""
            case events.Feedback():
                note("The last check of your patch", event.text)
            case events.RunFinished(judgement=judgement) if judgement.evidence.checks:
                results = (
                    f"`{c.command}` {describe_run(c.after)}.\n{c.after.output}" for c in judgement.evidence.checks
                )
                note("The last check of your patch", "\n".join([judgement.summary, *results]))
    return [f"{what}:\n{text}" for what, text in found.items()]
