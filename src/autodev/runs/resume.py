"""What follows when a run goes on under other settings.

Forking a run at one of its steps.
"""

import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from autodev.core import events
from autodev.core.errors import UsageError
from autodev.core.events import Event, Notice, ReasoningDropped
from autodev.core.results import NOT_CHECKED, StopReason
from autodev.core.settings import Settings
from autodev.core.system import remove_folder
from autodev.core.text import join_limited
from autodev.store.log_file import log_writer
from autodev.store.record import RunRecord
from autodev.store.store import Store
from autodev.workspace.git.objects import SnapshotStore

_AFTER_A_STEP = (
    events.ModelReplied
    | events.Compacted
    | events.ReasoningDropped
    | events.RunFinished
    | events.Resumed
    | events.Ranked
)


def settings_change_events(before: Settings, now: Settings) -> Iterator[Event]:
    models = {agent.name: before.model_of(agent).model for agent in before.agents}
    for agent in now.agents:
        if models.get(agent.name, before.model) != now.model_of(agent).model:
            yield ReasoningDropped(agent.name)  # one model cannot read another's
    if dropped := [f"`{check}`" for check in before.checks if check not in now.checks]:
        yield Notice(f"No longer checked, as new checks replace the old: {join_limited(dropped)}.")


def rewind(source: RunRecord, step: int) -> RunRecord:
    """A new run, stopped and ready for `resume`. The source stays as it is."""
    snapshots = {event.step: event for event in source.events if isinstance(event, events.Snapshot)}
    if step not in snapshots:
        raise UsageError(
            f"Run {source.stored.id} has the files of steps 0 to {max(snapshots, default=0)}. Choose one of those."
        )
    start = (
        next((n for n, e in enumerate(source.events) if isinstance(e, events.ModelReplied) and e.step == step), 0) + 1
    )
    rest = takewhile(lambda event: not isinstance(event, _AFTER_A_STEP), source.events[start:])

    fork = Store().new_run()
    log = [
        replace(source.started, run_id=fork.id, time=time.time()),
        *(event for event in source.events[1:start] if not isinstance(event, events.Ranked)),
        *rest,
        snapshots[step],
        events.Forked(source.stored.id, step),
    ]
    # The model, the checks and the budget do not go back.
    if (then := RunRecord(fork, log).settings) != source.settings:
        log += [events.Resumed(fork.id, source.settings), *settings_change_events(then, source.settings)]
    log.append(events.RunFinished(StopReason.REWOUND, NOT_CHECKED))
    with fork.locked():
        try:
            shutil.copytree(source.stored.trees, fork.trees, ignore=shutil.ignore_patterns("tmp*"))
            SnapshotStore(fork.trees).keep_patch(source.base, snapshots[step].tree)
            with log_writer(staged := fork.log.with_suffix(".part")) as write:
                for event in log:
                    write(event)
            staged.replace(fork.log)
        except BaseException:
            remove_folder(fork.folder)
            raise
    return RunRecord(fork, log)
