"""A conversation with the user, as a series of runs. The terminal and editors both talk through it.

A message follows up the latest run while its patch is undecided. After that it starts a new one, as only a new run
sees the user's files as they are now.
"""

import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.core.events import UserSaid
from autodev.core.text import clipped
from autodev.core.threads import in_thread
from autodev.runs.github import expand_issue_url
from autodev.runs.log_file import read_log
from autodev.runs.observer import Observer
from autodev.runs.options import Options, as_message
from autodev.runs.record import Record
from autodev.runs.run import resume, run
from autodev.runs.scratch import tidy
from autodev.runs.store import Store, StoredRun
from autodev.workspace.git import Git
from autodev.workspace.repository import find_repository, uncommitted_paths

RECAP = "For background, this came earlier in our conversation:"
_RUNS_RECALLED, _RECALLED_LENGTH = 5, 4000


class Dialogue:
    def __init__(self, directory: Path, options: Options) -> None:
        self.options = options
        self.id = secrets.token_hex(8)
        self.records: list[Record] = []
        self._directory = directory
        self._discarded = False
        self._files_seen: object = None

    def load(self, name: str) -> None:
        """By its own id, or by that of any run."""
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise UsageError(f'There is no conversation "{name[:100]}". Start a new one.')
        self.id, store = name, Store()
        ids = self._index.read_text().split() if self._index.exists() else [store.find(name).id]
        for stored in (StoredRun(store.home, run_id) for run_id in ids):
            if stored.first_event():  # unless it was pruned, or could not begin
                tidy(stored)
                self.records.append(Record(stored, read_log(stored.log)))
        self.save()

    def save(self, *more: str) -> None:
        self._index.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._index.write_text("\n".join([*(record.stored.id for record in self.records), *more]))

    @property
    def undecided(self) -> Record | None:
        """The latest run, if it has a patch that is neither applied nor discarded."""
        for record in self.records[-1:]:
            if record.span and not self._discarded and not record.stored.journal.exists():
                return record
        return None

    def discard(self) -> None:
        self._discarded = True

    async def send(self, message: str, observer: Observer, images: Sequence[UserSaid] = ()) -> Record:
        options = replace(self.options, message=as_message(message, "message"), said=tuple(images))
        files = await in_thread(_state_of_files, self._directory)
        if self.undecided or (self.records and not self.records[-1].span and files == self._files_seen):
            self.records[-1] = await resume(self.records[-1].stored, options, observer)
        else:
            objective = await in_thread(expand_issue_url, options.message, self._directory)
            options = replace(options, message=objective, said=(*self._recap(), *images), on_start=self._enter)
            self.records.append(await run(self._directory, options, observer))
            self._discarded, self._files_seen = False, files
        return self.records[-1]

    def _enter(self, stored: StoredRun) -> None:
        """As soon as it starts, so that a run that is killed can be loaded too."""
        if self._index.exists():
            self.save(stored.id)

    def _recap(self) -> list[UserSaid]:
        parts = []
        for record in self.records[-_RUNS_RECALLED:]:
            later = (e.text for e in record.events if isinstance(e, UserSaid) and not e.text.startswith(RECAP))
            asked = clipped("\n".join([record.started.objective, *later]), _RECALLED_LENGTH)
            fate = "I applied that patch." if record.stored.journal.exists() else "Nothing of that is in the files."
            parts.append(f"I said: {asked}\nYou said: {clipped(record.ending.report, _RECALLED_LENGTH)}\n{fate}")
        return [UserSaid("\n\n".join([RECAP, *parts]))] if parts else []

    @property
    def _index(self) -> Path:
        return Store().home / "conversations" / self.id


def _state_of_files(directory: Path) -> object:
    """It differs once the user has edited, committed or switched branches."""
    repository = find_repository(directory)
    paths = (repository / path for path in uncommitted_paths(repository))
    times = {path: os.path.lexists(path) and path.lstat().st_ctime_ns for path in paths}
    return Git.of_user(repository).optional("rev-parse", "HEAD"), times
