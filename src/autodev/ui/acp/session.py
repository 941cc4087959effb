"""One of an editor's conversations."""

import asyncio
from collections.abc import Sequence
from typing import Any

from acp import Client, RequestError, schema

from autodev.core.concurrency import cancel_once, run_in_thread
from autodev.core.errors import AutoDevError, UsageError, to_user_error
from autodev.core.results import StopReason
from autodev.core.text import join_limited, pluralize
from autodev.runs.chat import ChatSession
from autodev.store.apply import apply_run
from autodev.store.record import RunRecord
from autodev.ui.acp.requests import read_prompt
from autodev.ui.acp.updates import Updates, diffs, fenced, output, progress
from autodev.ui.render.evidence import markdown
from autodev.workspace.git.objects import SnapshotStore

_STOP_REASONS: dict[StopReason, Any] = {
    StopReason.INTERRUPTED: "cancelled",
    **dict.fromkeys((StopReason.STEP_LIMIT, StopReason.TIME_LIMIT), "max_turn_requests"),
    **dict.fromkeys((StopReason.TOKEN_LIMIT, StopReason.COST_LIMIT, StopReason.CONTEXT_LIMIT), "max_tokens"),
}
_CHOICES = [
    schema.PermissionOption(option_id="apply", name="Apply to my files", kind="allow_once"),
    schema.PermissionOption(option_id="keep", name="Not now", kind="reject_once"),
    schema.PermissionOption(option_id="discard", name="Discard the patch", kind="reject_once"),
]


class AcpSession:
    def __init__(self, dialogue: ChatSession, client: Client) -> None:
        self._dialogue = dialogue
        self._client = client
        self._unsent = asyncio.Queue[Any]()
        self._sender = asyncio.create_task(self._send_in_order())
        self._turn: asyncio.Task[Any] | None = None

    async def replay(self) -> None:
        for record in self._dialogue.records:
            updates = Updates(self._unsent.put_nowait, replaying=True)
            for event in record.events:
                updates.event(event)
            _report(record, updates)
        await self._unsent.join()

    async def prompt(self, blocks: Sequence[Any]) -> Any:
        """Returns the protocol's reason for stopping."""
        if self._turn and not self._turn.done():
            raise UsageError("AutoDev is still working on your last message. Wait for it, or cancel it.")
        self._turn = turn = asyncio.create_task(self._answer(blocks))
        try:
            await asyncio.wait([turn])
        finally:
            self.cancel()
        await self._unsent.join()
        return "cancelled" if turn.cancelled() else turn.result()

    def cancel(self) -> None:
        cancel_once(self._turn)

    async def close(self) -> None:
        self.cancel()
        await asyncio.gather(*filter(None, [self._turn]), return_exceptions=True)
        self._sender.cancel()

    async def _answer(self, blocks: Sequence[Any]) -> Any:
        message, images = await run_in_thread(read_prompt, blocks)
        record = await self._dialogue.send(message, updates := Updates(self._unsent.put_nowait), images)
        _report(record, updates)
        if record.ending.stop_reason is not StopReason.INTERRUPTED and self._dialogue.undecided:
            await self._offer_patch(record)
        return _STOP_REASONS.get(record.ending.stop_reason, "end_turn")

    async def _offer_patch(self, record: RunRecord) -> None:
        call, send = f"{record.id}-apply-{len(record.events)}", self._unsent.put_nowait
        changes = await run_in_thread(
            diffs, SnapshotStore(record.directory.trees), str(record.repository), record.base, record.tree
        )
        title = f"Apply the patch to {pluralize(len(record.changes()), 'file')} ({record.ending.judgement.verdict})"
        fields: dict[str, Any] = {"tool_call_id": call, "title": title, "kind": "edit", "content": changes}
        send(schema.ToolCallStart(session_update="tool_call", status="pending", **fields))
        await self._unsent.join()
        status, said = "failed", f"Not applied. Follow up, or take it later: autodev apply {record.id}"
        try:
            answer = await self._client.request_permission(
                session_id=self._dialogue.id, tool_call=schema.ToolCallUpdate(**fields), options=_CHOICES
            )
            match getattr(answer.outcome, "option_id", None):
                case "apply":
                    status, said = "completed", f"Applied to: {join_limited(apply_run(record)) or 'no file'}."
                case "discard":
                    self._dialogue.discard()
                    said = "Discarded. Your files are as they were."
        except (RequestError, ConnectionError):
            pass  # no answer is no permission
        except (AutoDevError, OSError) as error:
            said = str(to_user_error(error))
        finally:
            send(progress(call, status=status, content=[*changes, output(said)]))

    async def _send_in_order(self) -> None:
        while True:
            update = await self._unsent.get()
            try:
                await self._client.session_update(session_id=self._dialogue.id, update=update)
            except OSError:  # the editor is gone
                self.cancel()
            finally:
                self._unsent.task_done()


def _report(record: RunRecord, updates: Updates) -> None:
    ending = record.ending
    if ending.report and ending.report != record.replies[-1].prose.strip():
        updates.say(f"{ending.report}\n\n")
    if record.tree_range:
        updates.say(f"{markdown(record)}\n\n")
    elif ending.error:
        updates.say(f"The run did not finish:\n{fenced(ending.error)}\n\n")
