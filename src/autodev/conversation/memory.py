"""What a new history keeps of the old one, as text. Text needs no matching call and carries no signature."""

import re
from collections.abc import Sequence

from autodev.core import events
from autodev.core.messages import Message, Reply, UserMessage
from autodev.core.text import clipped, listed
from autodev.verify.status import describe
from autodev.workspace.trees import Change

_RUNS_TESTS = re.compile(r"\b(pytest|unittest|runtests|tox|jest|vitest|ctest|(npm|yarn|pnpm|cargo|go|mvn|make) test)\b")
_FILES_LISTED = 200


def remember(summary: str, changes: Sequence[Change], checks: Sequence[str], latest: str) -> str:
    files = (f"{c.path} ({c.kind})" for c in changes)
    parts = [
        "You have been working on this. The conversation so far was shortened to fit your context.",
        summary and f"Your summary of it:\n{summary}",
        f"Files changed so far: {listed(files, _FILES_LISTED) or 'none'}.",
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
            calls = (f"You called {call.name}: {clipped(call.arguments, most_per_message)}" for call in message.calls)
            steps.append([*[f"You: {clipped(message.text, most_per_message)}"] * bool(message.text), *calls])
        else:
            # A teammate's steps, of which there may be any number, each stand alone.
            steps += [[]] * (not steps or (isinstance(message, UserMessage) and isinstance(before, UserMessage)))
            steps[-1].append(f"You were told: {clipped(message.text, most_per_message)}")
    kept: list[str] = []
    for step in map("\n".join, reversed(steps)):
        if len(step) > most:
            kept = kept or [clipped(step, most)]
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
        found[what] = clipped(text, most)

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
                results = (f"`{c.command}` {describe(c.after)}.\n{c.after.output}" for c in judgement.evidence.checks)
                note("The last check of your patch", "\n".join([judgement.summary, *results]))
    return [f"{what}:\n{text}" for what, text in found.items()]
