"""A teammate's step, as an agent is told of it."""

import json
from textwrap import indent

from autodev.core import events
from autodev.core.text import clipped

_SPEECH = {"talk": "says", "ask": "asks the user", "handoff": "hands off", "stop": "asks to stop"}


def hearsay(event: events.Event, output_bytes: int) -> str | None:
    """Words come whole, and commands and results short. Indented, no text can pass for another agent's."""

    def told(agent: str, what: str, text: str, most: int) -> str:
        return f"[{agent} {what}] {indent(clipped(text.strip(), most), '  ').lstrip()}".rstrip()

    match event:
        case events.Replied() if event.prose.strip():
            return told(event.agent, "says", event.prose, output_bytes)
        case events.CommandStarted() if event.name in _SPEECH:
            return told(event.agent, _SPEECH[event.name], "".join(event.arguments.values()), output_bytes)
        case events.CommandStarted():
            arguments = json.dumps(event.arguments, ensure_ascii=False) if event.arguments else ""
            return told(event.agent, "runs", f"{event.name} {arguments}", output_bytes // 8)
        case events.CommandFinished() if not (event.hands_off or event.asks_to_stop):
            return told(event.agent, "is told", event.output, output_bytes // 8)
    return None
