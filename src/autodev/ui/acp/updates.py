"""A run's events as updates of an editor's session."""

from collections.abc import Callable, Sequence
from typing import Any

from acp import schema

from autodev.core import events
from autodev.core.text import fence_for, pluralize
from autodev.runs.chat import RECAP
from autodev.runs.request import Observer
from autodev.store.record import SnapshotTracker
from autodev.store.store import Store
from autodev.tools.registry import TOOLS
from autodev.ui.render.events import command_title, event_lines
from autodev.ui.render.terminal import escape_controls, without_colour
from autodev.workspace.git.objects import SnapshotStore

_MOST_DIFFS, _DIFF_BYTES = 50, 2**19
_TITLE_LENGTH = 200


class Updates(Observer):
    def __init__(self, send: Callable[[Any], None], replaying: bool = False) -> None:
        self._send = send
        self._replaying = replaying
        self._files = SnapshotTracker(Store.from_environment())
        self._run_id, self._position = "", 0  # of the event in its log, which names a tool call
        self._call = self._last_call = ""
        self._last_output: list[Any] = []
        self._has_streamed = False

    def earlier(self, log: Sequence[events.Event]) -> None:
        for event in log:
            self._follow(event)

    def text(self, fragment: str) -> None:
        self._has_streamed = True
        self.say(fragment)

    def say(self, text: str) -> None:
        self._send(schema.AgentMessageChunk(session_update="agent_message_chunk", content=_text(text)))

    def event(self, event: events.Event) -> None:
        self._follow(event)
        match event:
            case events.RunStarted(objective=text) | events.UserMessageAdded(text=text):
                if self._replaying and not text.startswith(RECAP):
                    self._send(schema.UserMessageChunk(session_update="user_message_chunk", content=_text(text)))
            case events.ModelReplied():
                if self._has_streamed or event.prose.strip():
                    self.say("\n\n" if self._has_streamed else f"{event.prose}\n\n")
                self._has_streamed = False
            case events.CommandStarted():
                self._start(command_title(event), _kind_of(event), event.arguments)
            case events.CommandFinished():
                self._finish(event)
            case events.Snapshot() if self._files.has_changed and self._last_call:
                changed = diffs(self._files.trees, self._files.repository, *self._files.tree_range)
                self._send(progress(self._last_call, content=[*self._last_output, *changed]))
            case events.RunFinished() if self._call:
                self._send(progress(self._call, status="failed"))
            case events.Notice() | events.CallFailed() | events.Feedback() | events.CheckStarted() | events.Compacted():
                for line in event_lines(event):
                    note = _text(fenced(line.text.strip()) + "\n")
                    self._send(schema.AgentThoughtChunk(session_update="agent_thought_chunk", content=note))

    def _follow(self, event: events.Event) -> None:
        self._files.read(event)
        self._position += 1
        if isinstance(event, events.RunStarted):
            self._run_id = event.run_id

    def _start(self, title: str, kind: Any = None, arguments: object = None) -> None:
        self._call = f"{self._run_id}-{self._position}"
        self._send(
            schema.ToolCallStart(
                session_update="tool_call",
                tool_call_id=self._call,
                title=escape_controls(title[:_TITLE_LENGTH]),
                kind=kind or "other",
                status="in_progress",
                raw_input=arguments,
            )
        )

    def _finish(self, event: events.CommandFinished) -> None:
        if not self._call:
            self._start("A command that did not run")
        self._last_call, self._call, self._last_output = self._call, "", [output(event.output)]
        self._send(
            progress(self._last_call, status="failed" if event.failed else "completed", content=self._last_output)
        )


def progress(call: str, **fields: Any) -> schema.ToolCallProgress:
    return schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=call, **fields)


def diffs(trees: SnapshotStore, repository: str, old: str, new: str) -> list[Any]:
    """Each file whole, before and after, as the protocol wants it."""
    changes, shown = trees.changes(old, new), list[Any]()
    for change in changes[:_MOST_DIFFS]:
        contents = trees.read(filter(None, (change.old, change.new)))
        if any(len(content) > _DIFF_BYTES or b"\0" in content for content in contents.values()):
            shown.append(output(f"{change.path} changes too, but is binary or too large to show."))
            continue
        before, after = (blob and contents[blob].decode(errors="replace") for blob in (change.old, change.new))
        path = escape_controls(f"{repository}/{change.path}")
        shown.append(schema.FileEditToolCallContent(type="diff", path=path, old_text=before, new_text=after or ""))
    if rest := changes[_MOST_DIFFS:]:
        shown.append(output(f"And {pluralize(len(rest), 'more file')}. `autodev diff` shows them all."))
    return shown


def output(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(type="content", content=_text(fenced(text)))


def fenced(text: str) -> str:
    """Editors read Markdown, and within a longer fence than it holds, no text is markup."""
    fence = fence_for(text)
    return f"{fence}\n{without_colour(text)}\n{fence}"


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=escape_controls(text))


def _kind_of(call: events.CommandStarted) -> Any:
    """Return the protocol's kind of tool call, from which an editor picks an icon."""
    tool = TOOLS.get(call.name)
    if not tool or tool.kind == "message":
        return None
    if tool.only_reads_if and tool.only_reads_if(call.arguments):
        return "read"
    return tool.kind
