"""A conversation with the user, as a series of runs. The terminal and editors both talk through it.

A message follows up the latest run while its patch is undecided. After that it starts a new one, from the
user's files as they are then.
"""

import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import UsageError
from autodev.core.events import UserMessageAdded
from autodev.core.results import StopReason
from autodev.core.settings import ModelChoice, Settings
from autodev.core.text import truncate_middle
from autodev.github.issues import expand_issue_url
from autodev.runs.request import Observer, RunRequest, clean_message
from autodev.runs.resume import resume
from autodev.runs.settings import layered_settings, resumed_settings, with_model
from autodev.runs.start import run
from autodev.store.apply import changed_since_verdict
from autodev.store.record import RunRecord
from autodev.store.scratch import recover_if_killed
from autodev.store.store import RunDirectory
from autodev.workspace.git.client import Git
from autodev.workspace.git.repository import find_project, list_contents, uncommitted_paths
from autodev.workspace.secrets import SecretFilter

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
        self._first_model: ModelChoice | None = None  # the one in use before the user chose another

    def load(self, name: str) -> None:
        """Go on with a saved conversation. `name` is its id, or the id of any run."""
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise UsageError(f'There is no conversation "{name[:100]}". Start a new one.')
        self.id = name
        store = self.request.store
        repository = self.repository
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

    def switch_to(self, name: str) -> RunRecord:
        """Leave this conversation for the stored run that `name` names, and return that run."""
        directory = self.request.store.find(name)
        if directory.is_live():
            raise UsageError(f"Run {directory.id} is in use by another process. Wait for it to end.")
        recover_if_killed(directory)
        record = RunRecord.load(directory)
        record.refuse_if_verification("resumed")
        if record.repository != self.repository:
            raise UsageError(f"Run {record.id} is about {record.repository}. Open it there.")
        self.records = [record]
        self._discarded.clear()
        self._files_at_last_run = None if changed_since_verdict(record) else _state_of_files(self._folder)
        return record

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

    @property
    def repository(self) -> Path:
        return find_project(self._folder)

    def next_settings(self) -> Settings:
        """Return the settings with which the next message would be worked on. This blocks."""
        return self._settings_for(self.request)

    def set_model(self, model: str) -> None:
        """Use another model from the next message on.

        The first model's address and price hold again if the user goes back to it, and its address within its provider.
        """
        self._first_model = self._first_model or self.next_settings()
        choice = self._first_model.with_overrides({"model": model})
        of_model = {field.name: getattr(choice, field.name) for field in fields(ModelChoice)}
        request = replace(self.request, overrides={**self.request.overrides, **of_model})
        self._settings_for(request)  # this refuses a name that is not a model's
        self.request = request

    def files(self) -> list[str]:
        """List the files that the agent can see, relative to the folder in which it works. This blocks."""
        repository = self.repository
        contents = list_contents(repository)
        SecretFilter(repository, self.next_settings().hide).remove_from(contents)
        paths = set(contents.files)
        folder = os.path.relpath(self._folder.resolve(), repository)
        if record := self.undecided:
            paths.update(change.path for change in record.changes() if change.new)
            folder = record.started.folder
        if folder == ".":
            return list(paths)
        return [os.path.relpath(path, folder) for path in paths]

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

    async def rebase(self, observer: Observer) -> RunRecord:
        """Move the latest run onto the user's files as they are. A model is called only to settle conflicts."""
        # The run has its checks already, and naming them again would hand it to the agents.
        overrides = {name: value for name, value in self.request.overrides.items() if name != "checks"}
        request = replace(self.request, overrides=overrides, rebase=True)
        self.records[-1] = await resume(self.records[-1].directory, request, observer)
        return self.records[-1]

    def _settings_for(self, request: RunRequest) -> Settings:
        if self.records and self._can_follow_up(_state_of_files(self._folder)):
            return resumed_settings(self.records[-1].settings, request)
        settings = layered_settings(self.repository, request, notice=lambda _: None)
        return with_model(settings, notice=lambda _: None)

    def _can_follow_up(self, files: object) -> bool:
        """Whether the next message belongs to the latest run."""
        if not self.records:
            return False
        if self.undecided:
            return True
        last = self.records[-1]
        has_budget = last.ending.stop_reason not in _OUT_OF_BUDGET
        # A run with no patch has nothing to lose, so it goes on only while its copy is still like the user's files.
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
            if not record.directory.journal.exists():
                outcome = "Nothing of that is in the files."
            elif record.has_changed_since_apply:
                outcome = "I applied an earlier version of that patch, so your latest changes are not in the files."
            else:
                outcome = "I applied that patch."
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
