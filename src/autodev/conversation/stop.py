"""Deciding whether the team may stop: the patch gets its verdict, and what the team can improve goes back to it."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import LimitReached
from autodev.core.events import Feedback, ModelReplied, Rebased, UserMessageAdded
from autodev.core.log import Log
from autodev.core.results import StopReason
from autodev.core.text import join_limited, replace_surrogates
from autodev.verification.feedback import build_feedback
from autodev.verification.verifier import Verifier
from autodev.workspace.permissions import Permissions

MAX_FEEDBACK_ROUNDS = 3
_GIVES_UP = re.compile(
    r"(^|[.!] )\W{0,5}((sorry|unfortunately),? )?((I|we)(.m|.re| am| are)? )?(can ?not|can.t|unable to) "
    r"(go on|continue|proceed)\b",
    re.IGNORECASE | re.MULTILINE,
)
_QUOTATION = re.compile(
    r"""
      ```.*?(```|\Z)                               # a fenced block
    | ^[ ]*>[^\n]*                                 # a block quote
    | `[^`\n]*`                                    # inline code
    | "[^"\n]*" | “[^“”\n]*” | «[^«»\n]*»          # double quotes
    | (?<!\w)['‘]([^'‘’\n]|(?<=\w)['’](?=\w))*['’] # single quotes, around text that may hold an apostrophe
    """,  # noqa: RUF001
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
# The prompt shows these words in quotes, and a model may copy the quotes with them.
_STARTS_AS_PROMPTED = re.compile(r"\W{0,5}cannot go on\W?:", re.IGNORECASE)


def gives_up(message: str) -> bool:
    """Whether an agent's final message says that it cannot do the work. Words that it only quotes do not count."""
    message = message.strip()
    if _STARTS_AS_PROMPTED.match(message):
        return True
    # A message that is one quotation from end to end, as in `stop "I can't continue"`, is the agent's own.
    if not _QUOTATION.fullmatch(message):
        message = _QUOTATION.sub("quotation", message)
    return bool(_GIVES_UP.search(message))


class StopCheck(Protocol):
    """Whatever answers the agents' request to stop."""

    async def accepts(self, final_message: str) -> bool:
        """Whether the run may end. If not, this has logged the reason as feedback."""


@dataclass(frozen=True)
class StopGate:
    """Answers the team's request to stop. It accepts, or it logs feedback that sends the team back to work."""

    verifier: Verifier
    snapshot: Callable[[], Awaitable[str]]
    permissions: Sequence[Permissions]  # of each agent
    max_feedback_bytes: int
    log: Log
    files_with_markers: Callable[[str], list[str]]  # returns the files of a tree that hold a rebase's conflict markers

    async def accepts(self, final_message: str) -> bool:
        """Whether the run may end. If the message gives up, this raises `LimitReached`."""
        agent = next(event.agent for event in reversed(self.log.events) if isinstance(event, ModelReplied))
        if gives_up(final_message):
            raise LimitReached(StopReason.GAVE_UP, f"The {agent} gave up. {final_message}")

        tree = await self.snapshot()
        earlier = self._feedback_on_this_request()
        nobody_may_write = all(permissions.write == () for permissions in self.permissions)
        may_send_back = not nobody_may_write and len(earlier) < MAX_FEEDBACK_ROUNDS
        if may_send_back and (marked := await run_in_thread(self.files_with_markers, tree)):
            text = f"Conflict markers are left in {join_limited(marked)}. Settle each conflict, and remove its markers."
            await self.log.append_synced(Feedback(agent, replace_surrogates(text)))
            return False

        verification = await self.verifier.verify(tree)
        if not may_send_back:
            return True
        already_asked = {request for feedback in earlier for request in feedback.requests}
        may_write_anywhere = any(permissions.write is None for permissions in self.permissions)
        feedback = build_feedback(verification, already_asked, may_write_anywhere, self.max_feedback_bytes)
        if not feedback:
            return True
        await self.log.append_synced(Feedback(agent, replace_surrogates(feedback.text), feedback.requests))
        return False

    def _feedback_on_this_request(self) -> list[Feedback]:
        """Return the feedback that the team has had since the user last sent a message or rebased the run."""
        found = []
        for event in reversed(self.log.events):
            if isinstance(event, UserMessageAdded | Rebased):
                break
            if isinstance(event, Feedback):
                found.append(event)
        return found
