"""Forking a run at one of its steps."""

import shutil
import time
from dataclasses import replace
from itertools import takewhile

from autodev.core import events
from autodev.core.errors import UsageError
from autodev.core.outcome import NOT_CHECKED, StopReason
from autodev.runs.changes import consequences
from autodev.runs.log_file import log_writer
from autodev.runs.record import Record
from autodev.runs.store import Store
from autodev.workspace.removal import remove_folder
from autodev.workspace.trees import Trees

_AFTER_A_STEP = (
    events.Replied | events.Compacted | events.ReasoningDropped | events.RunFinished | events.Resumed | events.Ranked
)


def rewind(source: Record, step: int) -> Record:
    """A new run, stopped and ready for `resume`. The source stays as it is."""
    snapshots = {event.step: event for event in source.events if isinstance(event, events.Snapshot)}
    if step not in snapshots:
        raise UsageError(
            f"Run {source.stored.id} has the files of steps 0 to {max(snapshots, default=0)}. Choose one of those."
        )
    start = next((n for n, e in enumerate(source.events) if isinstance(e, events.Replied) and e.step == step), 0) + 1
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
    if (then := Record(fork, log).settings) != source.settings:
        log += [events.Resumed(fork.id, source.settings), *consequences(then, source.settings)]
    log.append(events.RunFinished(StopReason.REWOUND, NOT_CHECKED))
    with fork.locked():
        try:
            shutil.copytree(source.stored.trees, fork.trees, ignore=shutil.ignore_patterns("tmp*"))
            Trees(fork.trees).keep_patch(source.base, snapshots[step].tree)
            with log_writer(staged := fork.log.with_suffix(".part")) as write:
                for event in log:
                    write(event)
            staged.replace(fork.log)
        except BaseException:
            remove_folder(fork.folder)
            raise
    return Record(fork, log)
