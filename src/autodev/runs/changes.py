"""What follows when a run goes on under other settings."""

from collections.abc import Iterator

from autodev.core.events import Event, Notice, ReasoningDropped
from autodev.core.settings import Settings
from autodev.core.text import listed


def consequences(before: Settings, now: Settings) -> Iterator[Event]:
    models = {agent.name: before.model_of(agent).model for agent in before.agents}
    for agent in now.agents:
        if models.get(agent.name, before.model) != now.model_of(agent).model:
            yield ReasoningDropped(agent.name)  # one model cannot read another's
    if dropped := [f"`{check}`" for check in before.checks if check not in now.checks]:
        yield Notice(f"No longer checked, as new checks replace the old: {listed(dropped)}.")
