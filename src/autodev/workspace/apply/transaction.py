"""Changing several of the user's files, and the run's journal, so that all change or none does.

1. Stage. Store the plan. Write every new file and the new journal under temporary names, and sync them. Nearly all
   the space that is needed is taken here, before any of the user's files is touched.
2. Replace. Swap each file with its staged version. Then check that each displaced file is the one that was read, and
   that no program has it open for writing. That notices a save by rename, in place or by appending, whenever it began.
3. Commit, by renaming the journal. So `applied.json` always tells which way an unfinished transaction will end.
4. Clean up. Move the displaced files to a folder of backups, and remove the plan.

`settle` ends a transaction from any point, going by what is on the disk. It is the one path for success, for an error,
and for the next command after a kill, and it can itself be interrupted. Before the commit it rolls back by renaming,
which needs no free space. It never deletes a version of a file that it does not recognize.
"""

import os
import secrets
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from autodev.workspace.apply.files import FileChanged, is_folder, is_reachable, parents_of
from autodev.workspace.apply.metadata import Metadata, owner_only, write_metadata
from autodev.workspace.apply.plan import Phase, Plan, PlanFile, common_git_directory
from autodev.workspace.apply.replacement import Replacement
from autodev.workspace.apply.staging import STAGING_PREFIX, StagingFolder
from autodev.workspace.apply.system_calls import remove_empty_tree, remove_if_empty, sync, write_new_file
from autodev.workspace.git.merge import Edit
from autodev.workspace.git.plain_folders import is_plain_folder


@dataclass(frozen=True)
class Writes:
    """What a transaction is to do."""

    edits: dict[str, Edit]  # each `old` is the file as it was read
    journal: bytes | None  # the run's next journal, or None to remove it
    folders_to_create: set[str]
    folders_to_remove: set[str]  # if they end up empty
    metadata: Mapping[str, Metadata]  # for the files and folders that are created, where it is known


@dataclass
class Settlement:
    """How a transaction ended."""

    plan: Plan
    is_committed: bool = False
    not_restored: list[str] = field(default_factory=list)  # changed by the user, so that rolling back conflicts
    saves: list[tuple[str, Path]] = field(default_factory=list)  # a file, and where a displaced save of it is


class Transaction:
    """One attempt at a set of writes. The caller holds the repository's lock."""

    def __init__(self, repository: Path, plan_file: PlanFile, plan: Plan) -> None:
        self._repository = repository
        self._plan_file = plan_file
        self._plan = plan
        self._staged_journal = plan.journal_file.with_name(f"{plan.journal_file.name}.{plan.id}")
        replacements = [Replacement(repository, path, edit, plan.prefixes[path]) for path, edit in plan.edits.items()]
        # Deletions come first, as a file may give way to a folder, or a folder to a file.
        self._deletions = [replacement for replacement in replacements if not replacement.edit.new]
        self._others = [replacement for replacement in replacements if replacement.edit.new]
        self._all = self._deletions + self._others
        # Each staging folder, with one of the replacements that use it.
        self._staging = {os.path.dirname(replacement.prefix): replacement for replacement in self._all}
        self._untouched: set[str] = set()  # known only to the process that began the transaction

    @classmethod
    def of(cls, repository: Path, journal_file: Path, writes: Writes) -> Self:
        """Plan a new transaction. This writes nothing."""
        plan_file = PlanFile(repository)
        token = secrets.token_hex(4)
        name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{token}"
        if journal_file.parent.stat().st_dev == repository.stat().st_dev:
            backups = journal_file.parent / "replaced" / name
        elif is_plain_folder(repository):  # a file can be renamed only within its file system
            backups = repository / ".autodev-replaced" / name
        else:
            backups = common_git_directory(plan_file.folder) / "autodev-replaced" / name
        prefixes = {
            path: f"{_lasting_folder(repository, path, writes.edits)}{STAGING_PREFIX}{token}/{number}"
            for number, path in enumerate(writes.edits)
        }
        plan = Plan(
            id=token,
            is_undo=writes.journal is None,
            journal_file=journal_file,
            backups=backups,
            edits=writes.edits,
            prefixes=prefixes,
            folders_to_create=sorted(writes.folders_to_create),
            folders_to_remove=sorted(writes.folders_to_remove, reverse=True),
        )
        return cls(repository, plan_file, plan)

    def attempt(self, writes: Writes) -> None:
        """Stage, replace and commit. Whether or not this raises, `settle` must follow."""
        self._untouched = set(self._plan.edits)
        self._stage(writes)
        for replacement in self._all:
            replacement.check_target()
        self._plan_file.advance(Phase.REPLACING)

        self._perform(self._deletions)
        for folder in self._plan.folders_to_create:
            self._create_folder(folder, writes.metadata.get(folder))
        self._perform(self._others)
        self._sync_folders()
        for replacement in self._all:
            replacement.check_displaced()

        if self._plan.is_undo:
            self._plan.journal_file.rename(self._staged_journal)
        else:
            self._staged_journal.rename(self._plan.journal_file)

    def settle(self) -> Settlement:
        """Finish the transaction if it was committed, or else roll it back. Leave no temporary file."""
        settlement = Settlement(self._plan)
        if self._plan_file.phase is Phase.REPLACING:
            if self.is_committed():
                sync(self._plan.journal_file.parent)
                self._plan_file.advance(Phase.COMMITTED)
            else:
                settlement.not_restored = self._restore()
                self._sync_folders()
                self._plan_file.advance(Phase.RESTORED)
        settlement.is_committed = self.is_committed()

        for replacement in self._all:
            if self._plan_file.phase is Phase.STAGING:
                replacement.discard()
            else:
                replacement.clean_up(self._plan.backups)
        for folder in self._staging:
            StagingFolder(self._repository, folder).remove()
        settlement.saves = [(replacement.path, save) for replacement in self._all for save in replacement.saves()]
        if settlement.is_committed:
            self._remove_if_empty(self._plan.folders_to_remove)
        if self._staged_journal.exists():
            self._staged_journal.unlink()
        remove_empty_tree(self._plan.backups)
        remove_if_empty(self._plan.backups.parent)
        self._plan_file.remove()
        return settlement

    def is_committed(self) -> bool:
        """Tell whether the transaction will end with all of its writes, rather than with none."""
        if self._plan_file.phase is not Phase.REPLACING:
            return self._plan_file.phase is Phase.COMMITTED
        if self._plan.is_undo:
            return self._staged_journal.exists()
        # If the run has been deleted, neither file exists.
        return self._plan.journal_file.exists() and not self._staged_journal.exists()

    def _stage(self, writes: Writes) -> None:
        self._plan_file.write(self._plan)
        if writes.journal is not None:
            write_new_file(self._staged_journal, writes.journal)
            sync(self._staged_journal)
            sync(self._staged_journal.parent)
        self._plan.backups.parent.mkdir(0o700, exist_ok=True)
        for folder in {os.path.dirname(path) for path, edit in self._plan.edits.items() if edit.old} | {""}:
            (self._plan.backups / folder).mkdir(parents=True, exist_ok=True)
        for replacement in self._staging.values():
            replacement.create_staging_folder()
        for replacement in self._others:
            replacement.stage(writes.metadata.get(replacement.path))
        for replacement in self._others:  # syncing is far quicker once all are written
            replacement.sync()
        for folder in self._staging:
            StagingFolder(self._repository, folder).sync_ignore_file()
        self._sync_folders()

    def _perform(self, replacements: list[Replacement]) -> None:
        for replacement in replacements:
            replacement.check_target()
            self._untouched.remove(replacement.path)
            replacement.perform()

    def _restore(self) -> list[str]:
        """Put every file back. Return the paths for which that is not possible."""

        def restore(replacements: list[Replacement]) -> list[str]:
            touched = (replacement for replacement in replacements if replacement.path not in self._untouched)
            return [replacement.path for replacement in touched if not replacement.restore()]

        not_restored = restore(self._others)
        self._remove_if_empty(self._plan.folders_to_create[::-1])
        return not_restored + restore(self._deletions)

    def _create_folder(self, folder: str, metadata: Metadata | None) -> None:
        path = self._repository / folder
        if not is_reachable(self._repository, folder) or os.path.lexists(path):
            raise FileChanged(folder)
        path.mkdir()
        write_metadata(path, metadata or owner_only(path.parent, path.lstat().st_mode))

    def _remove_if_empty(self, folders: list[str]) -> None:
        for folder in folders:
            if is_reachable(self._repository, folder):
                remove_if_empty(self._repository / folder)

    def _sync_folders(self) -> None:
        for folder in {parent for path in self._plan.edits for parent in parents_of(path)} | {"", *self._staging}:
            if is_folder(self._repository / folder):
                sync(self._repository / folder)


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Delay Ctrl-C and termination, so that they do not leave a transaction for the next command to settle."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _lasting_folder(repository: Path, path: str, edits: Mapping[str, Edit]) -> str:
    """Return the innermost folder above `path` that exists and is not replaced, with a slash, or "" for the top."""
    found = ""
    for parent in parents_of(path):
        if parent in edits or not is_folder(f"{repository}/{parent}"):
            break
        found = f"{parent}/"
    return found
