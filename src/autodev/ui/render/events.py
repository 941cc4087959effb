"""Events and results as lines of text, each with a style."""

from collections.abc import Iterator
from textwrap import indent
from typing import Any

from autodev.core import events
from autodev.core.results import StopReason, Verdict
from autodev.core.settings import Settings
from autodev.core.text import dollars, join_limited, pluralize, truncate_middle
from autodev.core.usage import UsageTracker
from autodev.store.record import RunRecord
from autodev.ui.render.evidence import evidence_lines, one_line, ranking_lines
from autodev.ui.render.terminal import Line, without_colour

_VERDICT_COLOURS = {Verdict.VERIFIED: "green", Verdict.PASSING: "green", Verdict.FAILED: "red"}
_FILES_LISTED = 30
_REPORT_LENGTH = 10_000
_ENDINGS = {
    StopReason.REWOUND: "The run is a fork that has not been resumed yet.",
    StopReason.INTERRUPTED: "The run was interrupted. Its work so far is kept.",
    StopReason.KILLED: "The run was killed. Its work up to the last snapshot is kept.",
    StopReason.RUNNING: "The run is still going.",
}


def event_lines(event: events.Event, whole: bool = False, names: bool = False) -> Iterator[Line]:
    """One line for each event worth showing, or with `whole` all that it holds. `names` says which agent acts."""
    who = f"{getattr(event, 'agent', '')}: " * names
    match event:
        case events.RunStarted():
            yield Line(f"Run {event.run_id}: {_setup(event.settings)}", "bold")
            if whole:
                yield Line(f"Repository: {event.repository}\nObjective: {event.objective}")
        case events.Resumed():
            yield Line(f"Resumed {event.run_id}: {_setup(event.settings)}", "bold")
        case events.Forked():
            yield Line(f"Forked from {event.source} at step {event.step}", "bold")
        case events.UserMessageAdded() if whole:
            yield Line(f"You: {event.text}", "bold")
        case events.CallFailed(retry_in=float(wait)):
            yield Line(f"     Trying again in {clock(max(wait, 1))}. {_body(event.error, whole)}", "yellow")
        case events.Compacted():
            yield Line(
                "     The history was compacted" + (f":\n     {_body(event.memory, whole)}" if whole else "."), "yellow"
            )
        case events.ModelReplied() if event.prose.strip():
            yield Line(f"{event.step:3}  {who}{_body(event.prose, whole)}", "dim", clip=not whole)
        case events.CommandStarted(name="talk" | "handoff"):
            yield Line(f"{event.step:3}  {who}{command_title(event, whole)}", "blue")
        case events.CommandStarted():
            yield Line(f"{event.step:3}  {who}{command_title(event, whole)}", "cyan", clip=not whole)
        case events.CommandFinished() if whole or event.failed:
            yield Line(f"     {_body(event.output, whole)}", "red" if event.failed else "", clip=not whole)
        case events.CheckStarted():
            yield Line(f"     check {event.copy}: {_body(event.command, whole)}", "magenta", clip=not whole)
        case events.Feedback() | events.SystemReminder():
            yield Line(f"     {_body(event.text, whole)}", "yellow", clip=not whole)
        case events.Notice():
            yield Line(f"Note: {event.text}", "yellow")


def command_title(event: events.CommandStarted, whole: bool = False) -> str:
    return f"{event.name} {_arguments(event.arguments, whole)}"


def verdict_lines(ending: events.RunFinished) -> Iterator[Line]:
    verdict = ending.judgement.verdict
    yield Line(f"{verdict.upper()}: {ending.judgement.summary}", _VERDICT_COLOURS.get(verdict, "yellow"))
    if ending.stop_reason in _ENDINGS:
        yield Line(_ENDINGS[ending.stop_reason], "yellow")


def result_lines(record: RunRecord) -> Iterator[Line]:
    ending, changes = record.ending, record.changes()
    yield from verdict_lines(ending)
    yield from evidence_lines(ending.judgement.evidence)
    for change in changes[:_FILES_LISTED]:
        yield Line(f"  {change.kind:9} {one_line(change.path)}")
    if len(changes) > _FILES_LISTED:
        yield Line(f"  and {len(changes) - _FILES_LISTED:,} more")
    if ending.report:
        # Marked on every line, so that no model's words can pass for a verdict.
        report = indent(truncate_middle(ending.report, _REPORT_LENGTH), "  | ", lambda _: True)
        yield Line(f"The {record.replies[-1].agent}'s own words, unchecked:\n{report}")
    yield from ranking_lines(record.ranking, record.id)
    yield Line(
        f"{pluralize(record.steps, 'step')}, {clock(record.seconds)}, {_spent(UsageTracker(record.events))}", "dim"
    )


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def _setup(settings: Settings) -> str:
    sandbox = "NO SANDBOX" if settings.sandbox == "none" else f"sandbox {settings.sandbox}"
    agents = f"preset {settings.preset}" if settings.preset else " + ".join(agent.name for agent in settings.agents)
    return f"{join_limited(settings.models)}, {agents}, {sandbox}"


def _spent(spending: UsageTracker) -> str:
    usage = spending.usage
    cached = f" ({usage.cache_read_tokens / usage.input_tokens:.0%} cached)" if usage.cache_read_tokens else ""
    cost = "" if spending.cost_usd is None else f", {dollars(spending.cost_usd)}"
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out{cost}"


def _body(text: str, whole: bool) -> str:
    text = without_colour(text).strip("\n")
    return text.replace("\n", "\n     ") if whole else " ".join(text[:1000].split())


def _arguments(arguments: dict[str, Any], whole: bool) -> str:
    bulky = ("content", "file_text", "old_str", "new_str", "old", "new")
    head = " ".join(str(value) for name, value in arguments.items() if name not in bulky and name != "timeout")
    bodies = [f"\n{name}:\n{arguments[name]}" for name in bulky if whole and name in arguments]
    return _body(head + "".join(bodies), whole)
