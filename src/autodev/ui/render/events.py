"""A run's events and its result, as styled lines of text."""

from collections.abc import Iterator

from autodev.core import events
from autodev.core.escaping import one_line
from autodev.core.results import StopReason, Verdict
from autodev.core.settings import Settings
from autodev.core.text import dollars, join_limited, pluralize, truncate_middle
from autodev.core.usage import UsageTracker
from autodev.store.record import RunRecord
from autodev.ui.render.evidence import evidence_lines, ranking_lines
from autodev.ui.render.terminal import Line, labelled, quoted, without_colour

INDENT = " " * 5  # the width of the column of step numbers
_VERDICT_COLOURS = {Verdict.VERIFIED: "green", Verdict.PASSING: "green", Verdict.FAILED: "red"}
_MAX_FILES = 30
_MAX_REPORT_LENGTH = 10_000
_MAX_SUMMARY_LENGTH = 1000
_STOP_NOTES = {
    StopReason.REWOUND: "The run is a fork that has not been resumed yet.",
    StopReason.INTERRUPTED: "The run was interrupted. Its work so far is kept.",
    StopReason.KILLED: "The run was killed. Its work up to the last snapshot is kept.",
    StopReason.RUNNING: "The run is still going.",
}
# The arguments that hold a file's text, which is too long for a command's title.
_FILE_TEXT_ARGUMENTS = ("content", "file_text", "old_str", "new_str", "old", "new")


def event_lines(event: events.Event, full: bool = False, name_agent: bool = False) -> Iterator[Line]:
    """Describe an event in one short line, or with `full` give all its text. Some events have no line."""
    clip = not full

    def step_prefix(step: int, agent: str) -> str:
        return f"{step:3}  {agent}: " if name_agent else f"{step:3}  "

    match event:
        case events.RunStarted(kind="verify" | "hook"):
            yield Line(f"Verification {event.run_id}: {one_line(event.compared)}, {_sandbox(event.settings)}", "bold")
            if full:
                yield Line(f"Repository: {one_line(event.repository)}")
        case events.RunStarted():
            yield Line(f"Run {event.run_id}: {_describe_settings(event.settings)}", "bold")
            if full:
                yield Line(f"Repository: {one_line(event.repository)}")
                yield Line(f"Objective: {event.objective}")
        case events.Resumed():
            yield Line(f"Resumed {event.run_id}: {_describe_settings(event.settings)}", "bold")
        case events.Forked():
            yield Line(f"Forked from {event.source} at step {event.step}", "bold")
        case events.Rebased():
            yield Line(describe_rebase(event), "bold")
            if full:
                yield Line(INDENT + _format_text(event.text, full), "yellow")
        case events.UserMessageAdded() if full:
            yield Line(f"You: {event.text}", "bold")
        case events.CallFailed(retry_in=float(seconds)):
            wait = format_duration(max(seconds, 1))
            yield Line(f"{INDENT}Trying again in {wait}. {_format_text(event.error, full)}", "yellow")
        case events.Compacted() if full:
            yield Line(f"{INDENT}The history was compacted:\n{_format_text(event.memory, full)}", "yellow")
        case events.Compacted():
            yield Line(f"{INDENT}The history was compacted.", "yellow")
        case events.ModelReplied() if event.prose.strip():
            yield Line(step_prefix(event.step, event.agent) + _format_text(event.prose, full), "dim", clip)
        case events.CommandStarted(name="talk" | "handoff"):
            # These are not clipped, as their text shows nowhere else. That of `ask` and `stop` does.
            yield Line(step_prefix(event.step, event.agent) + command_title(event, full), "blue")
        case events.CommandStarted():
            yield Line(step_prefix(event.step, event.agent) + command_title(event, full), "cyan", clip)
        case events.CommandFinished() if full or event.failed:
            yield quoted(_format_text(event.output, full), "red" if event.failed else "", clip)
        case events.CheckStarted():
            yield Line(f"{INDENT}check {event.copy}: {_format_text(event.command, full)}", "magenta", clip)
        case events.Feedback() | events.SystemReminder():
            yield Line(INDENT + _format_text(event.text, full), "yellow", clip)
        case events.Notice() | events.Examined():
            yield Line(f"Note: {event.text}", "yellow")


def describe_rebase(event: events.Rebased) -> str:
    """Say onto what a run was rebased, and which conflicts that left."""
    commit = f" (at commit {event.origin.head[:12]})" if event.origin.head else ""
    conflicts = f"conflicts in {one_line(join_limited(event.conflicts))}" if event.conflicts else "no conflict"
    return f"Rebased onto your files{commit}, with {conflicts}. Earlier verdicts were for the old files."


def command_title(event: events.CommandStarted, full: bool = False) -> str:
    """Return a command's name and arguments. Only with `full` does that include the text that it writes."""
    hidden = (*_FILE_TEXT_ARGUMENTS, "timeout")
    text = " ".join(str(value) for name, value in event.arguments.items() if name not in hidden)
    if full:
        for name in _FILE_TEXT_ARGUMENTS:
            if name in event.arguments:
                text += f"\n{name}:\n{event.arguments[name]}"
    return f"{event.name} {_format_text(text, full)}"


def verdict_lines(ending: events.RunFinished, explain_stop: bool = True) -> Iterator[Line]:
    verdict = ending.judgement.verdict
    yield Line(f"{verdict.upper()}: {one_line(ending.judgement.summary)}", _VERDICT_COLOURS.get(verdict, "yellow"))
    if explain_stop and ending.stop_reason in _STOP_NOTES:
        yield Line(_STOP_NOTES[ending.stop_reason], "yellow")


def result_lines(record: RunRecord) -> Iterator[Line]:
    """Describe how a run ended: its verdict, its evidence, the changed files, the agent's report and the cost."""
    ending = record.ending
    yield from verdict_lines(ending, explain_stop=not record.is_verification)
    yield from evidence_lines(ending.judgement.evidence)
    changes = record.changes()
    for change in changes[:_MAX_FILES]:
        yield labelled(change.kind, change.path)
    if len(changes) > _MAX_FILES:
        yield Line(f"  and {len(changes) - _MAX_FILES:,} more")
    if ending.report:
        author = record.replies[-1].agent if record.replies else "agent"
        yield Line(f"The {author}'s own words, unchecked:")
        yield quoted(truncate_middle(ending.report, _MAX_REPORT_LENGTH))
    yield from ranking_lines(record.ranking, record.id)
    if not record.is_verification or record.settings.acceptance:
        yield usage_line(record)


def run_lines(record: RunRecord) -> Iterator[Line]:
    """Describe every step of a run in full, then the output of the checks that fail, then the result."""
    is_team = any(len(settings.agents) > 1 for settings in record.all_settings)
    for event in record.events:
        yield from event_lines(event, full=True, name_agent=is_team)
    if record.ending.error:
        yield Line(f"Error: {record.ending.error}", "red")
    for check in record.ending.judgement.evidence.checks:
        if not check.after.passed:
            yield Line("")
            yield Line(f"Output of `{one_line(check.command)}`, with the patch:", "bold")
            yield quoted(check.after.output.rstrip())
    yield Line("")
    yield from result_lines(record)


def usage_line(record: RunRecord) -> Line:
    """Describe a run's steps, time, tokens and cost."""
    spent = UsageTracker(record.events)
    usage = spent.usage
    tokens_in = f"{usage.input_tokens:,} tokens in"
    if usage.cache_read_tokens:
        tokens_in += f" ({usage.cache_read_tokens / usage.input_tokens:.0%} cached)"
    parts = [
        pluralize(record.steps, "step"),
        format_duration(record.seconds),
        tokens_in,
        f"{usage.output_tokens:,} out",
    ]
    if spent.cost_usd is not None:
        parts.append(dollars(spent.cost_usd))
    return Line(", ".join(parts), "dim")


def report_not_yet_shown(record: RunRecord) -> str:
    """Return the agent's final report, or "" if it is the text of its last reply, which a chat has already shown."""
    report = record.ending.report
    if record.replies and report == record.replies[-1].prose.strip():
        return ""
    return report


def format_duration(seconds: float) -> str:
    """Return "42s" or "3m 05s"."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def _sandbox(settings: Settings) -> str:
    return "NO SANDBOX" if settings.sandbox == "none" else f"sandbox {settings.sandbox}"


def _describe_settings(settings: Settings) -> str:
    agents = f"preset {settings.preset}" if settings.preset else " + ".join(agent.name for agent in settings.agents)
    return f"{join_limited(settings.models)}, {agents}, {_sandbox(settings)}"


def _format_text(text: str, full: bool) -> str:
    """Return all of a text with `full`, or else put its start on one line."""
    text = without_colour(text).strip("\n")
    if full:
        return text
    return " ".join(text[:_MAX_SUMMARY_LENGTH].split())
