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

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import UsageError
from autodev.core.events import UserMessageAdded
from autodev.core.results import StopReason
from autodev.core.text import truncate_middle
from autodev.github.issues import expand_issue_url
from autodev.runs.request import Observer, RunRequest, clean_message
from autodev.runs.start import resume, run
from autodev.store.log_file import read_log
from autodev.store.record import RunRecord
from autodev.store.scratch import recover_if_killed
from autodev.store.store import RunDirectory, Store
from autodev.workspace.git.client import Git
from autodev.workspace.git.repository import find_repository, uncommitted_paths

RECAP = "For background, this came earlier in our conversation:"
_RUNS_RECALLED, _RECALLED_LENGTH, _LAST_WORDS_LENGTH = 5, 4000, 100_000
_DISCARDED = "-"  # before a run's id, in the index
_SPENT = (StopReason.COST_LIMIT, StopReason.TOKEN_LIMIT)


class ChatSession:
    def __init__(self, directory: Path, options: RunRequest) -> None:
        self.options = options
        self.id = secrets.token_hex(8)
        self.records: list[RunRecord] = []
        self._directory = directory
        self._discarded: set[str] = set()
        self._files_seen: object = None

    def load(self, name: str) -> None:
        """By its own id, or by that of any run."""
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise UsageError(f'There is no conversation "{name[:100]}". Start a new one.')
        self.id, store, here = name, Store(), find_repository(self._directory)
        entries = self._index.read_text().split() if self._index.exists() else [store.find(name).id]
        self._discarded = {entry.removeprefix(_DISCARDED) for entry in entries if entry.startswith(_DISCARDED)}
        for stored in (RunDirectory(store.home, entry.removeprefix(_DISCARDED)) for entry in entries):
            if stored.first_event():  # unless it was pruned, or could not begin
                recover_if_killed(stored)
                self.records.append(record := RunRecord(stored, read_log(stored.log)))
                if record.repository != here:
                    raise UsageError(f"That conversation is about {record.repository}. Open it there.")
        self.save()

    def save(self, *more: str) -> None:
        """From here on it can be loaded."""
        ids = (*(record.stored.id for record in self.records), *more)
        self._index.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._index.write_text("\n".join(_DISCARDED * (name in self._discarded) + name for name in ids))

    @property
    def undecided(self) -> RunRecord | None:
        """The latest run, if it has a patch that is neither applied nor discarded."""
        return next((record for record in self.records[-1:] if record.span and self._is_open(record)), None)

    def discard(self) -> None:
        self._discarded.add(self.records[-1].stored.id)
        self._keep_saved()

    async def send(
        self, message: str, observer: Observer, images: Sequence[UserMessageAdded] = (), agrees: bool = False
    ) -> RunRecord:
        """A message that `agrees` to a plan is no objective by itself."""
        options = replace(self.options, message=clean_message(message, "message"), said=tuple(images))
        files = await run_in_thread(_state_of_files, self._directory)
        last = self.records[-1] if self.records else None
        is_current = last and self._is_open(last) and files == self._files_seen
        if last and (self.undecided or (is_current and last.ending.stop_reason not in _SPENT)):
            self.records[-1] = await resume(last.stored, options, observer)
            return self.records[-1]
        if last and agrees:
            objective, said = last.started.objective, (*self._recap(), UserMessageAdded(options.message))
        else:
            objective = await run_in_thread(expand_issue_url, options.message, self._directory)
            said = (*self._recap(), *images)
        # Saved as soon as it starts, so that a run that is killed can be loaded too.
        options = replace(options, message=objective, said=said, on_start=lambda new: self._keep_saved(new.id))
        self.records.append(await run(self._directory, options, observer))
        self._files_seen = files
        return self.records[-1]

    def _is_open(self, record: RunRecord) -> bool:
        return record.stored.id not in self._discarded and not record.stored.journal.exists()

    def _keep_saved(self, *more: str) -> None:
        if self._index.exists():
            self.save(*more)

    def _recap(self) -> list[UserMessageAdded]:
        parts = []
        for record in self.records[-_RUNS_RECALLED:]:
            later = (e.text for e in record.events if isinstance(e, UserMessageAdded) and not e.text.startswith(RECAP))
            asked = truncate_middle("\n".join([record.started.objective, *later]), _RECALLED_LENGTH)
            # The last words may be a plan, which must arrive whole.
            answer = truncate_middle(
                record.ending.report, _LAST_WORDS_LENGTH if record is self.records[-1] else _RECALLED_LENGTH
            )
            fate = "I applied that patch." if record.stored.journal.exists() else "Nothing of that is in the files."
            parts.append(f"I said: {asked}\nYou said: {answer}\n{fate}")
        return [UserMessageAdded("\n\n".join([RECAP, *parts]))] if parts else []

    @property
    def _index(self) -> Path:
        return Store().home / "conversations" / self.id


def _state_of_files(directory: Path) -> object:
    """It differs once the user has edited, committed or switched branches."""
    repository = find_repository(directory)
    paths = (repository / path for path in uncommitted_paths(repository))
    times = {path: os.path.lexists(path) and path.lstat().st_ctime_ns for path in paths}
    return Git.of_user(repository).optional("rev-parse", "HEAD"), times
