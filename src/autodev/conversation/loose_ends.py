"""What a run that stopped was in the middle of."""

from collections.abc import Sequence
from itertools import takewhile

from autodev.core import events

_CUT_OFF = (
    "This command was cut off when the run stopped. It may have done all, part or none of its work. "
    "Look at its effects before you run it again."
)
_NOT_STARTED = "The run was cut off before this command started, so it did not run. Give it again if you still need it."


def missing_results(log: Sequence[events.Event]) -> list[events.CommandFinished]:
    """One for each command of the last reply that has none. None is run again, as the shell is no longer the same."""
    replied, since = _last_step(log)
    if not replied:
        return []
    marks = [event for event in since if isinstance(event, events.CommandStarted | events.CommandFinished)]
    done = sum(isinstance(event, events.CommandFinished) for event in marks)
    was_running = bool(marks) and isinstance(marks[-1], events.CommandStarted)
    call_ids: Sequence[str | None] = [call.id for call in replied.reply.calls] or (None,) * replied.commands
    return [
        events.CommandFinished(
            replied.step, replied.agent, call_ids[n], _CUT_OFF if was_running and n == done else _NOT_STARTED, True
        )
        for n in range(done, replied.commands)
    ]


def has_unsaved_work(log: Sequence[events.Event]) -> bool:
    """Whether a command started after the last snapshot."""
    kinds = events.Snapshot | events.CommandStarted
    return isinstance(next((event for event in reversed(log) if isinstance(event, kinds)), None), events.CommandStarted)


def feedback_so_far(log: Sequence[events.Event]) -> list[events.Feedback]:
    """Since the user last spoke."""
    since = takewhile(lambda event: not isinstance(event, events.UserMessageAdded), reversed(log))
    return [event for event in since if isinstance(event, events.Feedback)]


def _last_step(log: Sequence[events.Event]) -> tuple[events.ModelReplied | None, Sequence[events.Event]]:
    for position in reversed(range(len(log))):
        if isinstance(event := log[position], events.ModelReplied):
            return event, log[position + 1 :]
    return None, ()
