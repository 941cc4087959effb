"""One conversation with an editor: working on each prompt, and asking whether to apply the patch."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from acp import Client, RequestError, schema

from autodev.core.concurrency import cancel_once, run_in_thread, shielded
from autodev.core.errors import AutoDevError, UsageError, to_user_error
from autodev.core.escaping import markdown_code, one_line
from autodev.core.results import StopReason
from autodev.core.text import join_limited, pluralize, yes_or_no
from autodev.runs.chat import ChatSession
from autodev.store.apply import RebaseNeededError, apply_run, changed_since_verdict, describe_later_edits
from autodev.store.record import RunRecord
from autodev.ui.acp.requests import read_prompt
from autodev.ui.acp.updates import UpdateSender, call_output, call_update, code_block, file_diffs, locations_of
from autodev.ui.render.events import report_not_yet_shown
from autodev.ui.render.evidence import markdown

# The protocol's word for each reason. Any other is "end_turn".
_STOP_REASONS = {
    StopReason.INTERRUPTED: "cancelled",
    StopReason.STEP_LIMIT: "max_turn_requests",
    StopReason.TIME_LIMIT: "max_turn_requests",
    StopReason.TOKEN_LIMIT: "max_tokens",
    StopReason.COST_LIMIT: "max_tokens",
    StopReason.CONTEXT_LIMIT: "max_tokens",
}
_OFFER_OF_REBASE = "The patch conflicts with your changes. Have the agent merge the two, and check the result?"
_PATCH_CHOICES = [
    schema.PermissionOption(option_id="apply", name="Apply to my files", kind="allow_once"),
    schema.PermissionOption(option_id="keep", name="Not now", kind="reject_once"),
    # Some editors bind a key to each kind. Of two options with one kind, their key for "no" could discard the work.
    schema.PermissionOption(option_id="discard", name="Discard the patch", kind="reject_always"),
]
_YES_OR_NO = [
    schema.PermissionOption(option_id="yes", name="Yes, for this repository", kind="allow_always"),
    schema.PermissionOption(option_id="later", name="Not now", kind="reject_once"),
    schema.PermissionOption(option_id="no", name="No, and do not ask again", kind="reject_always"),
]


class AcpSession:
    """Connects a `ChatSession` to an editor. Updates go through a queue, as events come from synchronous code."""

    def __init__(self, chat: ChatSession, client: Client) -> None:
        self._chat = chat
        self._client = client
        self._outbox = asyncio.Queue[Any]()
        self._outbox_task = asyncio.create_task(self._send_outbox())
        self._turn: asyncio.Task[str] | None = None

    async def replay(self) -> None:
        """Send the whole conversation so far, for an editor that has loaded it."""
        for record in self._chat.records:
            updates = UpdateSender(self._outbox.put_nowait, self._chat.request.store, replaying=True)
            for event in record.events:
                updates.event(event)
            _send_result(record, updates)
        await self._outbox.join()

    async def prompt(self, blocks: Sequence[Any]) -> Any:
        """Work on a prompt, and return the protocol's reason for stopping."""
        if self._turn and not self._turn.done():
            raise UsageError("AutoDev is still working on your last message. Wait for it, or cancel it.")
        turn = asyncio.create_task(self._run_turn(blocks))
        self._turn = turn
        try:
            await asyncio.wait([turn])
        finally:
            self.cancel()
        await self._outbox.join()
        return "cancelled" if turn.cancelled() else turn.result()

    def cancel(self) -> None:
        cancel_once(self._turn)

    async def close(self) -> None:
        """Stop the turn that is under way, and wait until its work is saved."""
        self.cancel()
        if self._turn:
            await asyncio.gather(self._turn, return_exceptions=True)
        self._outbox_task.cancel()

    async def _run_turn(self, blocks: Sequence[Any]) -> str:
        message, images = await run_in_thread(read_prompt, blocks)
        updates = UpdateSender(self._outbox.put_nowait, self._chat.request.store, confirm=self._confirm)
        record = await self._chat.send(message, updates, images)
        _send_result(record, updates)
        while record.ending.stop_reason is not StopReason.INTERRUPTED and self._chat.undecided:
            needs_rebase = await self._offer_patch(record, updates)
            if not needs_rebase or not await self._confirm(_OFFER_OF_REBASE):
                break
            record = await self._chat.rebase(updates)
            _send_result(record, updates)
        return _STOP_REASONS.get(record.ending.stop_reason, "end_turn")

    async def _confirm(self, question: str) -> bool | None:
        """Ask a question as a tool call that needs permission. Some editors show only its title, so that has it all."""
        call_id = f"question-{secrets.token_hex(4)}"
        title = markdown_code(one_line(" ".join(question.split())))
        call: dict[str, Any] = {"tool_call_id": call_id, "title": title, "content": [call_output(question)]}
        self._outbox.put_nowait(schema.ToolCallStart(session_update="tool_call", status="pending", **call))
        await self._outbox.join()
        answer = None
        try:
            with suppress(RequestError, ConnectionError):
                reply = await self._client.request_permission(
                    session_id=self._chat.id, tool_call=schema.ToolCallUpdate(**call), options=_YES_OR_NO
                )
                if isinstance(reply.outcome, schema.AllowedOutcome):
                    answer = yes_or_no(reply.outcome.option_id)
        finally:
            self._outbox.put_nowait(call_update(call_id, status="completed" if answer else "failed"))
        return answer

    async def _offer_patch(self, record: RunRecord, updates: UpdateSender) -> bool:
        """Show the patch as a call that needs permission, and do what the user chooses.

        Return True if the user chose to apply it, and it conflicts with their files, so that it needs a rebase.
        """
        call_id = f"{record.id}-apply-{len(record.events)}"
        diffs = await run_in_thread(file_diffs, record.trees, str(record.repository), record.base, record.tree)
        title = f"Apply the patch to {pluralize(len(record.changes()), 'file')} ({record.ending.judgement.verdict})"
        call: dict[str, Any] = {"tool_call_id": call_id, "title": title, "kind": "edit", "content": diffs}
        call["locations"] = locations_of(diffs)
        self._outbox.put_nowait(schema.ToolCallStart(session_update="tool_call", status="pending", **call))
        await self._outbox.join()

        status = "failed"
        outcome = f"Not applied. Follow up, or take it later: autodev apply {record.id}"
        try:
            answer = await self._client.request_permission(
                session_id=self._chat.id, tool_call=schema.ToolCallUpdate(**call), options=_PATCH_CHOICES
            )
            match answer.outcome:
                case schema.AllowedOutcome(option_id="apply"):
                    later_edits = await run_in_thread(changed_since_verdict, record)
                    outcome = f"Applied to: {one_line(join_limited(await _apply(record))) or 'no file'}."
                    if later_edits:
                        outcome += f" {describe_later_edits(later_edits)}"
                    status = "completed"
                case schema.AllowedOutcome(option_id="discard"):
                    self._chat.discard()
                    outcome = "Discarded. Your files are as they were."
        except (RequestError, ConnectionError):
            pass  # without an answer, there is no permission
        except RebaseNeededError as error:
            outcome = str(error)
            return True
        except (AutoDevError, OSError) as error:
            outcome = str(to_user_error(error))
        finally:
            self._outbox.put_nowait(call_update(call_id, status=status, content=[*diffs, call_output(outcome)]))
            updates.say(f"{code_block(outcome)}\n\n")  # not every editor shows a tool call's output
        return False

    async def _send_outbox(self) -> None:
        while True:
            update = await self._outbox.get()
            try:
                await self._client.session_update(session_id=self._chat.id, update=update)
            except OSError:  # the editor is gone
                self.cancel()
            finally:
                self._outbox.task_done()


async def _apply(record: RunRecord) -> list[str]:
    """Apply the patch in a thread, as that may wait for another apply. A cancellation still gets its outcome."""
    applying = asyncio.create_task(asyncio.to_thread(apply_run, record))
    with suppress(asyncio.CancelledError):
        await shielded(applying)
    return list(applying.result())


def _send_result(record: RunRecord, updates: UpdateSender) -> None:
    """End the agent's message with its report, and with the verdict or the error."""
    if report := report_not_yet_shown(record):
        updates.quote(report)
    if record.tree_range:
        updates.say(f"{markdown(record)}\n\n")
    elif record.ending.error:
        updates.say(f"The run did not finish:\n{code_block(record.ending.error)}\n\n")
