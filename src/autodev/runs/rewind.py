"""Rewinding a run: making a new run that holds its log and its files as they were after one of its steps."""

import shutil
import time
from dataclasses import replace
from itertools import takewhile

from autodev.core import events
from autodev.core.errors import UsageError
from autodev.core.results import NOT_CHECKED, StopReason
from autodev.core.system import remove_folder
from autodev.runs.resume import require_whole_conversation, settings_change_events
from autodev.store.log_file import replace_log
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory

# The first of these after a reply no longer belongs to that reply's step.
_AFTER_A_STEP = (
    events.ModelReplied
    | events.Compacted
    | events.ReasoningDropped
    | events.RunFinished
    | events.Resumed
    | events.Ranked
)


def rewind(source: RunRecord, step: int) -> RunRecord:
    """Return a new run that is stopped after `step`, ready for `resume`. The source stays as it is."""
    step_trees = source.step_trees
    if step not in step_trees:
        last = max(step_trees, default=step)
        if step > last:
            raise UsageError(f"Run {source.id} has the files of steps 0 to {last}. Choose one of those.")
        raise UsageError(f"Run {source.id} has no snapshot of step {step}. Choose another step.")
    require_whole_conversation(source, up_to_step=step)
    source.changes()  # this raises a clear error if the run's files are lost
    directory = source.directory.store.new_run()
    tree = step_trees[step].after
    snapshots = (event for event in reversed(source.events) if isinstance(event, events.Snapshot))
    snapshot = next(event for event in snapshots if event.step == step and event.tree == tree)
    fork = RunRecord(directory, _forked_log(source, snapshot, directory))
    with directory.locked():
        try:
            _copy_snapshots(source.directory, directory)
            fork.trees.keep_patch(fork.base, tree)
            replace_log(directory.log, fork.events)
            directory.sync()
        except BaseException:
            remove_folder(directory.folder)
            raise
    return fork


def _copy_snapshots(source: RunDirectory, target: RunDirectory) -> None:
    """Copy a run's git directory. `shutil.copytree` would put every failure in one error, with no cause to act on."""
    target.trees.mkdir()
    for path in sorted(source.trees.rglob("*")):
        relative = path.relative_to(source.trees)
        if any(part.startswith("tmp") for part in relative.parts):
            continue
        if path.is_dir():
            (target.trees / relative).mkdir()
        else:
            shutil.copy2(path, target.trees / relative)


def _forked_log(source: RunRecord, snapshot: events.Snapshot, directory: RunDirectory) -> list[events.Event]:
    reply_index = 0  # step 0 has no reply, and starts after the first event
    for index, event in enumerate(source.events):
        if isinstance(event, events.ModelReplied) and event.step == snapshot.step:
            reply_index = index
            break
    up_to_reply = source.events[1 : reply_index + 1]
    rest_of_step = takewhile(lambda event: not isinstance(event, _AFTER_A_STEP), source.events[reply_index + 1 :])
    log = [
        replace(source.started, run_id=directory.id, time=time.time()),
        *(event for event in up_to_reply if not isinstance(event, events.Ranked)),
        *rest_of_step,
        snapshot,
        events.Forked(source.id, snapshot.step),
    ]
    # The model, the checks and the budget do not go back.
    settings_then = RunRecord(directory, log).settings
    if settings_then != source.settings:
        log.append(events.Resumed(directory.id, source.settings))
        log += settings_change_events(settings_then, source.settings)
    log.append(events.RunFinished(StopReason.REWOUND, NOT_CHECKED))
    return log
