"""Freeing the disk space that stored runs take up."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from autodev.core.errors import AutoDevError
from autodev.core.system import remove_folder
from autodev.store.scratch import recover
from autodev.store.store import RunDirectory, Store
from autodev.workspace.apply.plan import unfinished_plan
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.setup import SetupCache

_DAY = 24 * 3600


@dataclass
class Pruned:
    """What pruning did: the ids of the runs that it deleted, and the space that it freed."""

    deleted: list[str]
    freed_bytes: int = 0
    interrupted: list[str] = field(default_factory=list)  # the runs that were kept because their apply is unfinished


def prune(store: Store, repository: Path | None, older_than_days: float | None) -> Pruned:
    """Delete the runs of that age. Of the others nothing is lost: leftover copies go, and snapshots are packed."""
    pruned = Pruned([])
    runs = {run: Path(started["repository"]) for run, started in store.runs(repository)}
    for run in (*runs, *store.runs_without_log()):
        if run.is_live():
            continue
        size_before = _size(run)
        # A run that cannot be saved on a full disk is left as it is, and pruning the others may make space.
        with suppress(AutoDevError, OSError), run.locked():
            if run not in runs:
                _delete(run)
            elif older_than_days is not None and time.time() - run.log.stat().st_mtime >= older_than_days * _DAY:
                plan = unfinished_plan(runs[run])
                if plan and plan.journal_file.parent.name == run.id:
                    pruned.interrupted.append(run.id)
                else:
                    _delete(run)
                    pruned.deleted.append(run.id)
            else:
                recover(run)
                SnapshotStore(run.trees).pack()
        pruned.freed_bytes += size_before - _size(run)
    _prune_caches(store)
    return pruned


def _prune_caches(store: Store) -> None:
    for folder in store.trash.glob("*"):
        remove_folder(folder)
    for cache in (store.setups, store.recipes):
        SetupCache(cache).expire()
    in_use = {Path(started["repository"]).parent for _, started in store.runs()}
    for folder in {*store.images.glob("*"), *store.clones.glob("*")} - in_use:
        if time.time() - folder.stat().st_mtime > _DAY:
            remove_folder(folder)


def _delete(run: RunDirectory) -> None:
    remove_folder(run.scratch)
    remove_folder(run.folder)


def _size(run: RunDirectory) -> int:
    """Return the bytes that a run takes up on disk."""
    total = 0
    for top in (run.folder, run.scratch):
        for folder, subfolders, names in os.walk(top):
            for name in (*subfolders, *names):
                with suppress(OSError):
                    total += os.lstat(f"{folder}/{name}").st_blocks * 512
    return total
