"""What the chat shows of a run: its events as they happen, and then its diff and its evidence."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from io import StringIO
from itertools import islice

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from autodev.core import events
from autodev.core.escaping import one_line
from autodev.core.results import CheckResult
from autodev.core.text import dollars, join_limited, pluralize, yes_or_no
from autodev.runs.request import Observer
from autodev.store.record import RunRecord, SnapshotTracker
from autodev.store.store import Store
from autodev.ui.chat.markdown import RenderedLine, ReplyRenderer, render_reply
from autodev.ui.chat.screen import Screen
from autodev.ui.render.events import INDENT, event_lines, verdict_lines
from autodev.ui.render.evidence import describe_check_run, evidence_lines
from autodev.ui.render.progress import RunStatus
from autodev.ui.render.terminal import Line, patch_lines, quoted, without_colour

_FIRST_OUTPUT_LINES = 2
_LAST_OUTPUT_LINES = 4
_MAX_STEP_DIFF_LINES = 40


class Transcript(Observer):
    """Shows one turn of the chat on the screen, as its events arrive."""

    def __init__(self, screen: Screen, store: Store, ask: Callable[[str, str], Awaitable[str | None]]) -> None:
        self._screen = screen
        self._ask = ask
        self._snapshots = SnapshotTracker(store)
        self._status = RunStatus()
        self._reply = ReplyRenderer()
        self._reply_was_streamed = False
        self._has_replied = False

    def status(self) -> str:
        """Return the status line. What matters most comes first, as a narrow window cuts off the end."""
        status = self._status
        parts = []
        if status.agent:
            parts += [status.agent, f"step {status.step}"]
        if status.context_tokens:
            parts.append(f"{status.context_tokens / 1000:.1f}k context")
        if status.spent.cost_usd is not None:
            parts.append(dollars(status.spent.cost_usd))
        elif status.replies:
            parts.append("cost unknown")
        return " · ".join([*parts, status.elapsed, status.activity])

    def earlier(self, log: Sequence[events.Event]) -> None:
        self._status.read_earlier(log)
        for event in log:
            self._snapshots.read(event)

    def progress(self, text: str) -> None:
        self._status.activity = text

    async def ask(self, question: str) -> str | None:
        return await self._ask(question, "Your answer? Enter leaves it to the agent")

    async def confirm(self, question: str) -> bool | None:
        return yes_or_no(await self._ask(question, "y or n? Enter means not now"))

    def text(self, fragment: str) -> None:
        """Print the blocks of a reply that are complete, and keep the end of the next one above the prompt."""
        self._reply_was_streamed = True
        if lines := self._reply.add(fragment, self._screen.width):
            self._screen.show(*lines)
        self._screen.unfinished_text = self._reply.pending
        self._screen.refresh()

    def end_reply(self) -> None:
        """Print what is left of a reply that has ended or broken off."""
        if lines := self._reply.finish(self._screen.width):
            self._screen.show(*lines)
        self._screen.unfinished_text = ""

    def event(self, event: events.Event) -> None:
        self._status.read(event)
        self._snapshots.read(event)
        can_arrive_during_reply = isinstance(event, events.Snapshot | events.Notice | events.CheckStarted)
        if not can_arrive_during_reply:
            self.end_reply()
        self._screen.show(*self._lines(event))

    def _lines(self, event: events.Event) -> Iterator[Line | RenderedLine]:
        match event:
            case events.ModelReplied():
                if not self._reply_was_streamed and event.prose.strip():
                    yield from render_reply(event.prose, self._screen.width)
                self._reply_was_streamed = False
                self._has_replied = True
            case events.CommandStarted(name="ask"):
                pass  # `ask` shows the question
            case events.Resumed():
                pass
            case events.SystemReminder() if not self._has_replied:
                pass  # it tells the agent of its new sandbox, or asks for a plan
            case events.CommandFinished() if not (event.asks_to_stop or event.hands_off):
                yield from _output_lines(event)
            case events.Snapshot() if self._snapshots.has_changed:
                diff = diff_lines(self._snapshots.patch())
                indented = (Line(INDENT + line.text, line.style, clip=True) for line in diff)
                yield from limit_lines(indented, _MAX_STEP_DIFF_LINES)
            case _:
                yield from event_lines(event, name_agent=self._status.is_team)


def diff_lines(patch: bytes) -> Iterator[Line]:
    """Colour a patch, and leave out the header lines that only repeat a file's name."""
    for line in patch_lines(patch):
        is_header = line.style == "bold"
        if not (is_header and line.text.startswith(("index ", "--- ", "+++ "))):
            yield line


def verdict_and_evidence(record: RunRecord, width: int) -> Iterator[Line]:
    """Describe a run's verdict, with its checks in a table that fits in `width` columns."""
    evidence = record.ending.judgement.evidence
    yield from verdict_lines(record.ending)
    if evidence.checks:
        yield from _checks_table(evidence.checks, width)
    yield from evidence_lines(replace(evidence, checks=()))


def recap_lines(record: RunRecord, width: int) -> Iterator[Line | RenderedLine]:
    """Remind the user where an earlier run stands: its last answer, its files and its verdict."""
    yield from render_reply(record.ending.report, width)
    if not record.tree_range:
        yield Line("It changed no file.", "dim")
        return
    yield Line(f"It changes {one_line(join_limited(change.path for change in record.changes()))}.")
    yield from verdict_and_evidence(record, width)
    if record.has_changed_since_apply:
        yield Line("An earlier patch of it is applied. /apply adds the work that came since.")
        yield Line("Your next message starts a new run, from your files as they are.")
    elif record.directory.journal.exists():
        yield Line("Its patch is applied, so your next message starts a new run.")


def limit_lines(lines: Iterator[Line], limit: int) -> Iterator[Line]:
    """Give the first lines, and then one that counts the rest."""
    yield from islice(lines, limit)
    if left_out := sum(1 for _ in lines):
        yield Line(f"{INDENT}… and {pluralize(left_out, 'more line')}", "dim")


def _output_lines(event: events.CommandFinished) -> list[Line]:
    """Return the first and the last lines of a command's output."""
    output = without_colour(event.output).removeprefix("[exit code 0]").strip("\n").splitlines()
    hidden = len(output) - _FIRST_OUTPUT_LINES - _LAST_OUTPUT_LINES
    if hidden > 1:
        output[_FIRST_OUTPUT_LINES:-_LAST_OUTPUT_LINES] = [f"… {hidden:,} lines"]
    style = "red" if event.failed else "dim"
    return [quoted(line, style, clip=True) for line in output]


def _checks_table(checks: Sequence[CheckResult], width: int) -> list[Line]:
    table = Table(box=box.SQUARE)
    for heading in ("Check", "Before", "After"):
        table.add_column(heading, overflow="fold")
    for check in checks:
        cells = (check.command, describe_check_run(check.before), describe_check_run(check.after))
        table.add_row(*(Text(one_line(cell)) for cell in cells))
    buffer = StringIO()
    Console(file=buffer, width=width, color_system=None).print(table)
    return [Line(text) for text in buffer.getvalue().splitlines()]
