"""A run's scratch folder, which holds its working copies until their work is safe in the log."""

import errno
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from autodev.core.errors import AutoDevError
from autodev.core.events import Notice, RunFinished, Snapshot
from autodev.core.system import is_disk_full, remove_folder
from autodev.core.text import join_limited
from autodev.sandbox.backends.container import remove_containers
from autodev.store.log_file import log_writer
from autodev.store.record import RunRecord
from autodev.store.repair import may_need_repair, repair
from autodev.store.store import RunDirectory, Store
from autodev.workspace.recovery import is_unsaved, recover_snapshot

_RESERVE_BYTES = 2 * 2**20
_BLOCK_BYTES = 4096


@contextmanager
def lock_scratch(run: RunDirectory) -> Iterator[None]:
    """Lock a run and give it an empty scratch folder. This first recovers the work of any run that was killed."""
    with run.locked():
        for other in run.store.runs_with_scratch():
            recover_if_killed(other)
        recover(run)
        run.scratch.mkdir(parents=True, exist_ok=True)
        # Deleting this makes space for the last snapshot and the last event, should a command fill the disk.
        with suppress(OSError):
            block = os.urandom(_BLOCK_BYTES)  # a file system may store zeros in no space at all
            (run.scratch / "reserve").write_bytes(block * (_RESERVE_BYTES // _BLOCK_BYTES))
        try:
            yield
        finally:
            with suppress(AutoDevError, OSError):
                finalize_scratch(run)


@contextmanager
def temporary_run(store: Store) -> Iterator[RunDirectory]:
    """Yield a run that never gets a log, for its scratch folder. After a crash, the next run removes that."""
    run = store.new_run()
    try:
        with lock_scratch(run):
            yield run
    finally:
        remove_folder(run.folder)


def check_disk(run: RunDirectory) -> None:
    """Raise an error if the disk is full. Commands and checks would fail in misleading ways."""
    if is_disk_full(run.scratch):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(run.home))


def free_disk(run: RunDirectory) -> None:
    """Remove the reserve and all that the agents had beside the team's copy. Their sandboxes must be closed."""
    (run.scratch / "reserve").unlink(missing_ok=True)
    for folder in (*run.scratch.glob("side-*"), *run.scratch.glob("agent/sandbox-*/tmp")):
        remove_folder(folder)


def remove_clean_copies_in_background(run: RunDirectory) -> None:
    """Move the checks' copies to the store's trash, and start a process that empties it. No check may be running.

    Removing the copies of a large repository takes seconds, for which nobody should wait. If that process is killed,
    the next one removes what is left.
    """
    trash = run.store.trash
    trash.mkdir(0o700, exist_ok=True)
    for folder in run.scratch.glob("check-*"):
        folder.rename(trash / f"{run.id}-{folder.name}")
    # A check may have left folders that are closed even to their owner.
    script = 'set -- "$1"/*; (rm -rf -- "$@" || { chmod -R u+rwx -- "$@"; rm -rf -- "$@"; }) &'
    quiet = subprocess.DEVNULL
    subprocess.run(
        ["/bin/sh", "-c", script, "sh", trash], stdin=quiet, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
    )


def recover_if_killed(run: RunDirectory) -> None:
    """Save the last work of a run that was killed, and repair one that a power cut ended.

    A run that is live, or cannot be saved yet, is left as it is.
    """
    if not run.folder.exists():
        remove_folder(run.scratch)
    elif not run.is_live():
        with suppress(AutoDevError, OSError):
            if run.scratch.exists() or may_need_repair(run):
                with run.locked():
                    remove_containers(run.scratch)
                    recover(run)


def recover(run: RunDirectory) -> None:
    """Repair a run if it needs that, save its last work, and remove its scratch folder. The caller holds the lock."""
    if may_need_repair(run):
        repair(run)
    finalize_scratch(run)


def finalize_scratch(run: RunDirectory) -> None:
    """Remove the scratch folder, after taking a snapshot of any work that the log lacks. The caller holds the lock."""
    if run.log.exists() and is_unsaved(run.scratch):
        free_disk(run)
        for folder in run.scratch.glob("check-*"):
            remove_folder(folder)
        record = RunRecord.load(run)
        # A task's own repository lies in a scratch folder too, and the snapshots may need its git objects.
        if not Path(record.started.repository).is_relative_to(run.scratch.parent):
            recover_snapshot(run.scratch, record.trees, record.base, record.tree, partial(_log_snapshot, record))
            run.sync()  # the copy is about to go
    remove_folder(run.scratch)


def _log_snapshot(record: RunRecord, tree: str, left_out: list[str]) -> None:
    """Append a recovered snapshot to the log. If the log had an ending, that is repeated so that it stays last."""
    last = record.events[-1]
    with log_writer(record.directory.log) as write:
        write(Snapshot(len(record.replies), tree, time=last.time))
        if left_out:
            names = join_limited(left_out)
            text = f"Left out of the patch, as compiled, unreadable, too large or refused by git: {names}."
            write(Notice(text, time=last.time))
        if isinstance(last, RunFinished):
            record.directory.sync()
            write(last)
