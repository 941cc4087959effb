"""The folder in which runs are stored, and the folder of each run. docs/runs.md describes the files.

`autodev runs` uses only this module, so it imports nothing that is slow to load.
"""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Self

from autodev.core.errors import UsageError, is_full_disk
from autodev.core.system import store_home, sync_parents, sync_path, sync_tree
from autodev.core.text import join_limited
from autodev.store.json_lines import lines_backwards, parse_object

_ID_PATTERN = "????????-??????-??????"
MAX_TIMESTAMP = 2**33  # some systems cannot print a date that is much later
_LOCK_ATTEMPTS = 25
_LOCK_RETRY_SECONDS = 0.02
_STARTUP_SECONDS = 60


@dataclass(frozen=True)
class RunDirectory:
    """The paths of one stored run, and its lock."""

    home: Path  # of the store
    id: str

    @property
    def store(self) -> "Store":
        return Store(self.home)

    @property
    def folder(self) -> Path:
        return self.home / "runs" / self.id

    @property
    def log(self) -> Path:
        return self.folder / "events.jsonl"

    @property
    def trees(self) -> Path:
        """The git directory that holds the run's snapshots."""
        return self.folder / "snapshots.git"

    @property
    def journal(self) -> Path:
        """What `apply` wrote, for `--undo`. It exists only while the patch is applied."""
        return self.folder / "applied.json"

    @property
    def scratch(self) -> Path:
        """The folder of the run's working copies. It exists only while the run is live, or after a crash."""
        return self.home / "scratch" / self.id

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the run's lock. The kernel drops the lock of a process that dies, so a held lock means a live run."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            # `is_live` holds a shared lock for a moment, which must not make a run look taken.
            for _ in range(_LOCK_ATTEMPTS):
                if _try_lock(descriptor, fcntl.LOCK_EX):
                    break
                time.sleep(_LOCK_RETRY_SECONDS)
            else:
                raise UsageError(f"Run {self.id} is in use by another process. Wait for it to end.")
            yield
        finally:
            os.close(descriptor)

    def is_live(self) -> bool:
        """Whether some process is working on the run."""
        try:
            descriptor = os.open(self.folder, os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            return not _try_lock(descriptor, fcntl.LOCK_SH)
        finally:
            os.close(descriptor)

    def sync(self) -> None:
        """Wait until the log, the snapshots and the folders that name them are on disk."""
        sync_tree(self.folder)
        sync_parents(self.folder)

    def sync_log(self) -> None:
        sync_path(self.log)

    def mark_resumed(self) -> None:
        """Make this the repository's latest run."""
        (self.folder / "resumed").write_text(str(time.time()))

    def resumed_at(self) -> float:
        """Return when the run was last resumed, or 0 if it never was."""
        try:
            return float((self.folder / "resumed").read_text())
        except (OSError, ValueError):
            return 0

    def first_event(self) -> dict[str, Any]:
        """Return the log's first event as JSON, without reading the rest. It is empty if there is no whole one."""
        try:
            with self.log.open("rb") as log:
                return parse_object(log.readline()) or {}
        except OSError:
            return {}

    def last_event(self) -> dict[str, Any]:
        """Return the event that `read_log` ends with, as JSON. It is empty if the run has just been deleted."""
        with suppress(OSError), self.log.open("rb") as log:
            for line in lines_backwards(log):
                event = parse_object(line) or {}
                if event and _is_known_type(event.get("type")):
                    return event
        return {}


@dataclass(frozen=True)
class Store:
    """The folder that holds a user's runs and caches."""

    home: Path

    @classmethod
    def from_environment(cls) -> Self:
        """Return the store that AUTODEV_HOME names, or else the one in the user's data folder."""
        return cls(store_home())

    @property
    def setups(self) -> Path:
        """The cached results of setup commands."""
        return self.home / "setups"

    @property
    def baselines(self) -> Path:
        """The cached results of checks on unchanged files."""
        return self.home / "baselines"

    @property
    def hooks(self) -> Path:
        """The hook's records of the files at each session's latest prompt."""
        return self.home / "hooks"

    @property
    def trash(self) -> Path:
        """The copies that a process in the background is removing."""
        return self.home / "trash"

    @property
    def indexes(self) -> Path:
        """The search indexes of `retrieve`."""
        return self.home / "indexes"

    @property
    def images(self) -> Path:
        """The repositories that were copied out of container images."""
        return self.home / "images"

    @property
    def clones(self) -> Path:
        """The clones of the URLs that batches name."""
        return self.home / "clones"

    @property
    def recipes(self) -> Path:
        """The benchmark tasks that were built from a recipe."""
        return self.home / "recipes"

    def new_run(self) -> RunDirectory:
        """Make the empty folder of a new run."""
        run = RunDirectory(self.home, f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}")
        try:
            # Runs hold source code and whatever commands printed, so only the user may read them.
            for folder in (run.folder.parent, run.scratch.parent, run.folder):
                folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            if is_full_disk(error):
                raise
            raise UsageError(
                f"Cannot store runs in {self.home}: {error.strerror}. Set AUTODEV_HOME to a folder that you can write."
            ) from None
        return run

    def runs(self, repository: Path | None = None) -> list[tuple[RunDirectory, dict[str, Any]]]:
        """Return the runs, each with its first event. The one that was last started or resumed comes first."""
        found = []
        for run_id in self._ids():
            run = RunDirectory(self.home, run_id)
            started = run.first_event()
            # A damaged run is passed over, or it would keep all the others from being listed.
            if _is_valid_start(started) and (not repository or started["repository"] == str(repository)):
                found.append((run, started))
        return sorted(found, key=lambda pair: -max(pair[1]["time"], pair[0].resumed_at()))

    def latest(self, repository: Path, applied: bool = False, verifications: bool = False) -> RunDirectory:
        """Return the repository's latest run. With `applied`, prefer the latest whose patch is applied.

        A verification counts only with `verifications`, and one of the hook's only if there is nothing else.
        """
        all_kinds = {run: started.get("kind", "run") for run, started in self.runs(repository)}
        kinds = {run: kind for run, kind in all_kinds.items() if kind != "examiner"}
        if verifications:
            runs = [run for run, kind in kinds.items() if kind != "hook"] or list(kinds)
        else:
            runs = [run for run, kind in kinds.items() if kind == "run" or (applied and run.journal.exists())]
        self._refuse_unreadable_run(newer_than=runs[0] if runs else None)
        if not runs and kinds:
            raise UsageError(f"{repository} has only verifications. Name one, or start a run with `autodev run`.")
        if not runs:
            raise UsageError(
                f"{repository} has no runs yet. Start one with `autodev run`, or see `autodev runs --all`."
            )
        if applied:
            return next((run for run in runs if run.journal.exists()), runs[0])
        return runs[0]

    def _refuse_unreadable_run(self, newer_than: RunDirectory | None) -> None:
        """Raise an error if a later run does not say whose it is. Passing over it could apply the wrong patch."""
        for run_id in self._ids():
            run = RunDirectory(self.home, run_id)
            if (newer_than and run_id <= newer_than.id) or not fnmatch(run_id, _ID_PATTERN):
                continue
            if _is_valid_start(run.first_event()) or not run.log.exists() or run.is_live():
                continue
            if newer_than and run.log.stat().st_mtime < newer_than.resumed_at():
                continue
            run.log.open("rb").close()  # an unreadable file gets the system's error
            raise UsageError(
                f"The log of run {run_id} is empty or damaged, and that may be this repository's latest run. "
                f"Name the run that you want, or delete {run.folder}."
            )

    def _ids(self) -> list[str]:
        try:
            return os.listdir(self.home / "runs")
        except (FileNotFoundError, NotADirectoryError):
            return []

    def find(self, name: str) -> RunDirectory:
        """Return the run whose id is `name`, or the only one whose id starts or ends with it."""
        match [run_id for run_id in self._ids() if run_id.startswith(name) or run_id.endswith(name)]:
            case [run_id]:
                return RunDirectory(self.home, run_id)
            case []:
                raise UsageError(f'There is no run "{name}". `autodev runs --all` lists them.')
            case several:
                raise UsageError(f'"{name}" fits several runs: {join_limited(sorted(several))}. Give more of the id.')

    def runs_with_scratch(self) -> list[RunDirectory]:
        """Return the runs that have working copies: those that are live, and those that were killed."""
        return [RunDirectory(self.home, folder.name) for folder in (self.home / "scratch").glob(_ID_PATTERN)]

    def runs_without_log(self) -> list[RunDirectory]:
        """Return the runs that were killed before they began. A new run has no log yet either, and is left out."""
        runs = (RunDirectory(self.home, folder.name) for folder in (self.home / "runs").glob(_ID_PATTERN))
        cutoff = time.time() - _STARTUP_SECONDS
        return [run for run in runs if not run.log.exists() and run.folder.stat().st_mtime < cutoff]


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_known_type(event_type: object) -> bool:
    if event_type == "run_finished":
        return True
    from autodev.store.log_file import KNOWN_TYPES  # slow to import, and most runs have finished

    return event_type in KNOWN_TYPES


def _is_valid_start(event: dict[str, Any]) -> bool:
    """Whether a log's first event has all that a list of runs shows."""
    match event:
        case {
            "type": "run_started",
            "time": float(timestamp) | int(timestamp),
            "repository": str(),
            "objective": str(),
            "settings": {"model": str()},
        }:
            return 0 <= timestamp < MAX_TIMESTAMP
    return False
