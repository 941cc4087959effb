"""Making a run whole again after a power cut, from what reached the disk.

Between two syncs, the system writes files in any order. So the log may hold zeros, a git object may be empty, and the
log may name a snapshot that is not there.
"""

from collections.abc import Sequence
from contextlib import suppress

from autodev.core.events import Committed, Event, Notice, RunFinished, Snapshot
from autodev.store.json_lines import lines_backwards, parse_object
from autodev.store.log_file import has_zeros, replace_log
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory
from autodev.workspace.git.objects import SnapshotStore


def may_need_repair(run: RunDirectory) -> bool:
    """Whether a run has no ending or lacks its last snapshot. To be quick, this reads only the ends of the log."""
    match run.first_event():
        case {"origin": {"tree": str(base)}}:
            pass
        case _:
            return False  # there is nothing to repair it from
    if run.last_event().get("type") != "run_finished":
        return True
    tree = _last_tree(run)
    return tree not in (None, base) and not SnapshotStore(run.trees).is_complete([str(tree)], known=[base])


def _last_tree(run: RunDirectory) -> object:
    with suppress(OSError), run.log.open("rb") as log:
        for line in lines_backwards(log):
            event = parse_object(line) or {}
            if event.get("type") == "snapshot":
                return event.get("tree")
            if event.get("type") == "rebased":
                break  # its files were on disk before it was logged
    return None


def repair(run: RunDirectory) -> None:
    """Take out of the log all that names something which is not on disk. The caller holds the run's lock."""
    record = RunRecord.load(run)
    record.trees.remove_damaged_objects()
    lost = _lost_objects(record)
    if not lost and not has_zeros(run.log):
        return
    events = _without(record.events, lost)
    remaining = RunRecord(run, events)
    if remaining.tree != record.tree:
        step = remaining.last_snapshot.step
        text = f"The changes after step {step} never reached the disk, as after a power cut. The patch lacks them."
        events.append(Notice(text, time=record.events[-1].time))
    replace_log(run.log, events)
    run.sync()


def _lost_objects(record: RunRecord) -> set[str]:
    """Return the snapshots and the commits that the log names, and that git does not have whole."""
    trees = record.trees
    ids = {event.tree for event in record.events_on_base if isinstance(event, Snapshot)} - {record.base}
    ids |= {event.head for event in record.events_on_base if isinstance(event, Committed)}
    known = [record.base]
    if record.origin.head:
        known.append(record.origin.head)

    def incomplete(candidates: list[str]) -> set[str]:
        if not candidates or trees.is_complete(candidates, known):
            return set()
        if len(candidates) == 1:
            return set(candidates)
        middle = len(candidates) // 2
        return incomplete(candidates[:middle]) | incomplete(candidates[middle:])

    if not ids or trees.is_complete(ids, known):
        return set()
    # The snapshots use the objects of the user's repository. If that has only been moved, they are not lost.
    if not trees.is_complete([record.base]) or trees.missing(known):
        return set()
    return incomplete(sorted(ids))


def _without(events: Sequence[Event], lost: set[str]) -> list[Event]:
    """Leave out the lost snapshots and commits, and each verdict that is about a lost snapshot."""
    kept = []
    latest_is_lost = False
    for event in events:
        if isinstance(event, Snapshot):
            latest_is_lost = event.tree in lost
        if isinstance(event, Snapshot | RunFinished) and latest_is_lost:
            continue
        if isinstance(event, Committed) and event.head in lost:
            continue
        kept.append(event)
    return kept
