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
from autodev.runs.resume import resume
from autodev.runs.start import run
from autodev.store.record import RunRecord
from autodev.store.scratch import recover_if_killed
from autodev.store.store import RunDirectory
from autodev.workspace.git.client import Git
from autodev.workspace.git.repository import find_project, uncommitted_paths

# A message that starts with this is written by AutoDev, and was never typed by the user.
RECAP_PREFIX = "For background, this came earlier in our conversation:"
_RUNS_IN_RECAP = 5
_RECAP_TEXT_LENGTH = 4000
_LAST_ANSWER_LENGTH = 100_000  # it may be a plan, which must arrive whole
_DISCARDED = "-"  # before a run's id, in the index file
_OUT_OF_BUDGET = (StopReason.COST_LIMIT, StopReason.TOKEN_LIMIT)


class ChatSession:
    """The runs of one conversation. Once it has been saved, an index file in the store lists them."""

    def __init__(self, folder: Path, request: RunRequest) -> None:
        self.request = request  # the settings for each run, with no message
        self.id = secrets.token_hex(8)
        self.records: list[RunRecord] = []
        self._folder = folder
        self._discarded: set[str] = set()
        self._files_at_last_run: object = None

    def load(self, name: str) -> None:
        """Go on with a saved conversation. `name` is its id, or the id of any run."""
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise UsageError(f'There is no conversation "{name[:100]}". Start a new one.')
        self.id = name
        store = self.request.store
        repository = find_project(self._folder)
        entries = self._index.read_text().split() if self._index.exists() else [store.find(name).id]
        for entry in entries:
            directory = RunDirectory(store.home, entry.removeprefix(_DISCARDED))
            if entry.startswith(_DISCARDED):
                self._discarded.add(directory.id)
            if not directory.first_event():
                continue  # it was pruned, or could not begin
            recover_if_killed(directory)
            record = RunRecord.load(directory)
            if record.repository != repository:
                raise UsageError(f"That conversation is about {record.repository}. Open it there.")
            self.records.append(record)
        self.save()

    def save(self, *more_run_ids: str) -> None:
        """Write the index file. From here on, the conversation keeps that file up to date."""
        run_ids = [*(record.id for record in self.records), *more_run_ids]
        entries = [_DISCARDED + run_id if run_id in self._discarded else run_id for run_id in run_ids]
        self._index.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._index.write_text("\n".join(entries))

    @property
    def undecided(self) -> RunRecord | None:
        """The latest run, if it has a patch that is neither applied nor discarded."""
        if self.records and self.records[-1].tree_range and self._is_open(self.records[-1]):
            return self.records[-1]
        return None

    def discard(self) -> None:
        """Drop the latest run's patch, so that the next message starts a new run."""
        self._discarded.add(self.records[-1].id)
        self._update_index()

    async def send(
        self, message: str, observer: Observer, images: Sequence[UserMessageAdded] = (), agrees_to_plan: bool = False
    ) -> RunRecord:
        """Work on a message, by resuming the latest run or by starting a new one."""
        request = replace(self.request, message=clean_message(message, "message"), extra_messages=tuple(images))
        files = await run_in_thread(_state_of_files, self._folder)
        if self._can_follow_up(files):
            self.records[-1] = await resume(self.records[-1].directory, request, observer)
            return self.records[-1]

        if self.records and agrees_to_plan:
            # "Go ahead" is no objective by itself.
            objective = self.records[-1].started.objective
            extra_messages = (*self._recap(), UserMessageAdded(request.message))
        else:
            objective = await run_in_thread(expand_issue_url, request.message, self._folder)
            extra_messages = (*self._recap(), *images)
        request = replace(
            request,
            message=objective,
            extra_messages=extra_messages,
            # The index gets the run as soon as it starts, so that a run that is killed can be loaded too.
            on_start=lambda directory: self._update_index(directory.id),
        )
        self.records.append(await run(self._folder, request, observer))
        self._files_at_last_run = files
        return self.records[-1]

    async def accept_changed_tests(self, patterns: Sequence[str], observer: Observer) -> RunRecord:
        """Judge the latest run's patch again, with these tests expected to change. No model is called."""
        request = replace(self.request, overrides={"expect_change": tuple(patterns)}, config=None)
        self.records[-1] = await resume(self.records[-1].directory, request, observer)
        return self.records[-1]

    def _can_follow_up(self, files: object) -> bool:
        """Whether the next message belongs to the latest run."""
        if not self.records:
            return False
        if self.undecided:
            return True
        last = self.records[-1]
        has_budget = last.ending.stop_reason not in _OUT_OF_BUDGET
        return self._is_open(last) and files == self._files_at_last_run and has_budget

    def _is_open(self, record: RunRecord) -> bool:
        """Whether a run has been neither discarded nor applied."""
        return record.id not in self._discarded and not record.directory.journal.exists()

    def _update_index(self, *more_run_ids: str) -> None:
        if self._index.exists():
            self.save(*more_run_ids)

    def _recap(self) -> list[UserMessageAdded]:
        """Return a message that tells a new run of the last few, or none if there were none."""
        if not self.records:
            return []
        parts = [RECAP_PREFIX]
        for record in self.records[-_RUNS_IN_RECAP:]:
            messages = [event.text for event in record.events if isinstance(event, UserMessageAdded)]
            follow_ups = [text for text in messages if not text.startswith(RECAP_PREFIX)]
            asked = truncate_middle("\n".join([record.started.objective, *follow_ups]), _RECAP_TEXT_LENGTH)
            limit = _LAST_ANSWER_LENGTH if record is self.records[-1] else _RECAP_TEXT_LENGTH
            answer = truncate_middle(record.ending.report, limit)
            is_applied = record.directory.journal.exists()
            outcome = "I applied that patch." if is_applied else "Nothing of that is in the files."
            parts.append(f"I said: {asked}\nYou said: {answer}\n{outcome}")
        return [UserMessageAdded("\n\n".join(parts))]

    @property
    def _index(self) -> Path:
        return self.request.store.home / "conversations" / self.id


def _state_of_files(folder: Path) -> object:
    """Return a value that differs once the user has edited a file, committed or switched branches."""
    repository = find_project(folder)
    paths = [repository / path for path in uncommitted_paths(repository)]
    change_times = {path: path.lstat().st_ctime_ns if os.path.lexists(path) else None for path in paths}
    return Git.of_user(repository).optional("rev-parse", "HEAD"), change_times
