"""Where runs are kept. docs/runs.md describes the files."""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from autodev.core.errors import UsageError, is_full_disk
from autodev.core.text import join_limited
from autodev.store.json_lines import lines_backwards, parse_object

_ID = "????????-??????-??????"
_LATEST_TIME = 2**33  # some systems cannot print a date that is much later
_LOCK_ATTEMPTS = 25


@dataclass(frozen=True)
class RunDirectory:
    home: Path
    id: str

    @property
    def folder(self) -> Path:
        return self.home / "runs" / self.id

    @property
    def log(self) -> Path:
        return self.folder / "events.jsonl"

    @property
    def trees(self) -> Path:
        return self.folder / "snapshots.git"

    @property
    def journal(self) -> Path:
        return self.folder / "applied.json"

    @property
    def scratch(self) -> Path:
        return self.home / "scratch" / self.id

    @contextmanager
    def locked(self, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
        """The kernel drops the lock of a process that dies, so a held lock means a live run."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            # `is_live` holds a shared lock for a moment, which must not make a run look taken.
            for attempt in range(_LOCK_ATTEMPTS if kind == fcntl.LOCK_EX else 1):
                time.sleep(0.02 if attempt else 0)
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
                    break
            else:
                raise UsageError(f"Run {self.id} is in use by another process. Wait for it to end.")
            yield
        finally:
            os.close(descriptor)

    def is_live(self) -> bool:
        try:
            with self.locked(fcntl.LOCK_SH):
                return False
        except UsageError:
            return True
        except FileNotFoundError:
            return False

    def mark_resumed(self) -> None:
        """This makes it the repository's latest run."""
        (self.folder / "resumed").write_text(str(time.time()))

    def resumed_at(self) -> float:
        try:
            return float((self.folder / "resumed").read_text())
        except (OSError, ValueError):
            return 0

    def first_event(self) -> dict[str, Any]:
        """Without reading the whole log. Empty if there is none that is whole."""
        try:
            with self.log.open("rb") as log:
                return parse_object(log.readline()) or {}
        except OSError:
            return {}

    def last_event(self) -> dict[str, Any]:
        """The one that `read_log` ends with. Empty if the run has just been deleted."""
        with suppress(OSError), self.log.open("rb") as log:
            for event in filter(None, map(parse_object, lines_backwards(log))):
                if event.get("type") == "run_finished":
                    return event
                from autodev.store.log_file import KNOWN_TYPES  # slow to import, and most runs have finished

                if event.get("type") in KNOWN_TYPES:
                    return event
        return {}


class Store:
    def __init__(self) -> None:
        chosen = os.environ.get("AUTODEV_HOME")
        self.home = (Path(chosen).expanduser() if chosen else platformdirs.user_data_path("autodev")).resolve()
        self.setups = self.home / "setups"
        self.images = self.home / "images"  # repositories that were copied out of one
        self.clones = self.home / "clones"  # of the URLs in batches
        self.recipes = self.home / "recipes"  # tasks that were built from one

    def new_run(self) -> RunDirectory:
        run = RunDirectory(self.home, f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}")
        try:
            # Runs hold source code and whatever commands printed, so they are the user's alone.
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
        """Each with its first event, the one that was last started or resumed first."""
        return sorted(self._started(repository), key=_age)

    def latest(self, repository: Path, applied: bool = False) -> RunDirectory:
        """With `applied`, the latest whose patch is applied, if there is one."""
        runs = self._started(repository)
        if best := min(runs, key=lambda pair: (applied and not pair[0].journal.exists(), _age(pair)), default=None):
            return best[0]
        raise UsageError(f"{repository} has no runs yet. Start one with `autodev run`, or see `autodev runs --all`.")

    def _started(self, repository: Path | None) -> Iterator[tuple[RunDirectory, dict[str, Any]]]:
        """A damaged run is passed over, or it would keep all the others from being listed."""
        for run in (RunDirectory(self.home, folder.name) for folder in (self.home / "runs").glob("*")):
            match event := run.first_event():
                case {
                    "type": "run_started",
                    "time": float(when) | int(when),
                    "repository": str(place),
                    "objective": str(),
                    "settings": {"model": str()},
                } if 0 <= when < _LATEST_TIME and (not repository or place == str(repository)):
                    yield run, event

    def find(self, name: str) -> RunDirectory:
        """By its id, or by a start or an end of it that fits only one."""
        ids = [folder.name for folder in (self.home / "runs").glob("*")]
        match [run_id for run_id in ids if run_id.startswith(name) or run_id.endswith(name)]:
            case [run_id]:
                return RunDirectory(self.home, run_id)
            case []:
                raise UsageError(f'There is no run "{name}". `autodev runs --all` lists them.')
            case several:
                raise UsageError(f'"{name}" fits several runs: {join_limited(sorted(several))}. Give more of the id.')

    def with_scratch(self) -> list[RunDirectory]:
        return [RunDirectory(self.home, folder.name) for folder in (self.home / "scratch").glob(_ID)]

    def without_log(self) -> list[RunDirectory]:
        """Killed before they began. One that is only just starting has no log either, so it must not be new."""
        runs = (RunDirectory(self.home, folder.name) for folder in (self.home / "runs").glob(_ID))
        return [run for run in runs if not run.log.exists() and time.time() - run.folder.stat().st_mtime > 60]


def _age(started: tuple[RunDirectory, dict[str, Any]]) -> float:
    return -max(float(started[1]["time"]), started[0].resumed_at())
