"""Turning a run's events into the updates that an editor shows."""

from collections.abc import Callable, Sequence
from typing import Any

from acp import schema

from autodev.core import events
from autodev.core.escaping import MarkdownStream, escape_controls, markdown_block, markdown_code
from autodev.core.text import pluralize
from autodev.runs.chat import RECAP_PREFIX
from autodev.runs.derived_setup import Confirm, nobody_to_ask
from autodev.runs.request import Observer
from autodev.store.record import SnapshotTracker
from autodev.store.store import Store
from autodev.tools.registry import TOOLS
from autodev.ui.render.events import command_title, event_lines
from autodev.ui.render.terminal import without_colour
from autodev.workspace.git.objects import SnapshotStore

_MAX_DIFFS = 50
_MAX_FILE_BYTES = 2**19
_SHOWN_AS_THOUGHTS = (
    events.Notice | events.CallFailed | events.Feedback | events.CheckStarted | events.Compacted | events.Rebased
)
_MAX_TITLE_LENGTH = 200


class UpdateSender(Observer):
    """Calls `send` with the updates for each event of one run.

    With `replaying`, it sends the user's messages too, as an editor that loads a session does not have them.
    """

    def __init__(
        self, send: Callable[[Any], None], store: Store, replaying: bool = False, confirm: Confirm = nobody_to_ask
    ) -> None:
        self._confirm = confirm
        self._send = send
        self._replaying = replaying
        self._snapshots = SnapshotTracker(store)
        # These two make a tool call's id, which is then the same when the run is replayed.
        self._run_id = ""
        self._event_count = 0
        self._running_call_id = ""
        self._finished_call_id = ""
        self._finished_call_content: list[Any] = []
        self._call_labels: dict[str, Any] = {}  # the last call's title and kind, which an editor may have forgotten
        self._diff_updates: list[Any] = []  # those that wait for a reply to end
        self._reply_was_streamed = False
        self._reply = MarkdownStream()

    def earlier(self, log: Sequence[events.Event]) -> None:
        for event in log:
            self._track(event)

    async def confirm(self, question: str) -> bool | None:
        return await self._confirm(question)

    def text(self, fragment: str) -> None:
        self._reply_was_streamed = True
        self.say(self._reply.add(fragment))

    def say(self, markdown: str) -> None:
        """Add Markdown to the agent's message. The caller has escaped all that is not AutoDev's."""
        if markdown:
            self._send(schema.AgentMessageChunk(session_update="agent_message_chunk", content=_text_block(markdown)))

    def quote(self, words: str) -> None:
        """Add a model's words to the agent's message, and end the reply that they belong to."""
        self.say(self._reply.add(words) + self._reply.finish())

    def event(self, event: events.Event) -> None:
        self._track(event)
        if isinstance(event, events.CallFailed | events.RunFinished):
            self.quote("")  # a reply may have broken off
        match event:
            case events.RunStarted(objective=text) | events.UserMessageAdded(text=text):
                if self._replaying and not text.startswith(RECAP_PREFIX):
                    self._send(schema.UserMessageChunk(session_update="user_message_chunk", content=_text_block(text)))
            case events.ModelReplied():
                self.quote("" if self._reply_was_streamed else event.prose)
                self._reply_was_streamed = False
            case events.CommandStarted():
                title = markdown_code(command_title(event)[:_MAX_TITLE_LENGTH])
                self._start_call(title, _kind_of(event), event.arguments)
            case events.CommandFinished():
                self._finish_call(event)
            case events.Snapshot() if self._snapshots.has_changed and self._finished_call_id:
                diffs = file_diffs(self._snapshots.trees, self._snapshots.repository, *self._snapshots.tree_range)
                content = [*self._finished_call_content, *diffs]
                self._diff_updates.append(call_update(self._finished_call_id, content=content, **self._call_labels))
            case events.RunFinished() if self._running_call_id:
                self._send(call_update(self._running_call_id, status="failed"))
            case _ if isinstance(event, _SHOWN_AS_THOUGHTS):
                for line in event_lines(event):
                    note = _text_block(code_block(line.text.strip()) + "\n")
                    self._send(schema.AgentThoughtChunk(session_update="agent_thought_chunk", content=note))
        # A snapshot can arrive during the next reply, and some editors would print its update within a sentence.
        if not self._reply_was_streamed or isinstance(event, events.RunFinished):
            for update in self._diff_updates:
                self._send(update)
            self._diff_updates.clear()

    def _track(self, event: events.Event) -> None:
        self._snapshots.read(event)
        self._event_count += 1
        if isinstance(event, events.RunStarted):
            self._run_id = event.run_id

    def _start_call(self, title: str, kind: Any = "other", arguments: object = None) -> None:
        self._running_call_id = f"{self._run_id}-{self._event_count}"
        self._call_labels = {"title": title, "kind": kind}
        self._send(
            schema.ToolCallStart(
                session_update="tool_call",
                tool_call_id=self._running_call_id,
                title=title,
                kind=kind,
                status="in_progress",
                raw_input=arguments,
            )
        )

    def _finish_call(self, event: events.CommandFinished) -> None:
        if not self._running_call_id:
            self._start_call("A command that did not run")
        self._finished_call_id = self._running_call_id
        self._finished_call_content = [call_output(event.output)]
        self._running_call_id = ""
        status = "failed" if event.failed else "completed"
        self._send(call_update(self._finished_call_id, status=status, content=self._finished_call_content))


def call_update(call_id: str, **fields: Any) -> schema.ToolCallProgress:
    """Make the update that changes some fields of a tool call."""
    return schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=call_id, **fields)


def call_output(text: str) -> schema.ContentToolCallContent:
    """Make the content of a tool call from plain text."""
    return schema.ContentToolCallContent(type="content", content=_text_block(code_block(text)))


def file_diffs(trees: SnapshotStore, repository: str, old_tree: str, new_tree: str) -> list[Any]:
    """Make the content of a tool call that changed files. The protocol wants each file whole, before and after."""
    changes = trees.changes(old_tree, new_tree)
    diffs: list[Any] = []
    for change in changes[:_MAX_DIFFS]:
        contents = trees.read(blob for blob in (change.old, change.new) if blob)
        if any(len(content) > _MAX_FILE_BYTES or b"\0" in content for content in contents.values()):
            diffs.append(call_output(f"{change.path} changes too, but is binary or too large to show."))
            continue
        old_text = contents[change.old].decode(errors="replace") if change.old else None
        new_text = contents[change.new].decode(errors="replace") if change.new else ""
        path = escape_controls(f"{repository}/{change.path}")
        diffs.append(schema.FileEditToolCallContent(type="diff", path=path, old_text=old_text, new_text=new_text))
    if left_out := changes[_MAX_DIFFS:]:
        diffs.append(call_output(f"And {pluralize(len(left_out), 'more file')}. `autodev diff` shows them all."))
    return diffs


def locations_of(diffs: Sequence[Any]) -> list[schema.ToolCallLocation]:
    """Return the files that a tool call's diffs are about. An editor may misread the paths in the diffs."""
    edits = [diff for diff in diffs if isinstance(diff, schema.FileEditToolCallContent)]
    return [schema.ToolCallLocation(path=edit.path) for edit in edits]


def code_block(text: str) -> str:
    """Put a program's output in a code block, as editors render Markdown."""
    return markdown_block(without_colour(text))


def _text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=escape_controls(text))


def _kind_of(call: events.CommandStarted) -> str:
    """Return the protocol's kind of tool call, from which an editor picks an icon."""
    tool = TOOLS.get(call.name)
    if not tool or tool.kind == "message":
        return "other"
    if tool.only_reads_if and tool.only_reads_if(call.arguments):
        return "read"
    return tool.kind
