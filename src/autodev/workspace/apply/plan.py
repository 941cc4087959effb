"""The plan of a transaction, which is kept in the repository's git directory until the transaction has ended.

It is there, and not with the run, so that a command for any run and any AUTODEV_HOME finds it. The file is written
once. Its name gives the phase, because renaming is a single step and works on a full disk.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from autodev.core.errors import AutoDevError, UsageError
from autodev.workspace.apply.journal import DAMAGE_ERRORS, checked_path, edits_from_json, edits_to_json
from autodev.workspace.apply.staging import STAGING_PREFIX
from autodev.workspace.apply.system_calls import sync, write_new_file
from autodev.workspace.git.merge import Edit
from autodev.workspace.git.plain_folders import is_plain_folder, state_folder


class Phase(StrEnum):
    """How far a transaction has got."""

    STAGING = "staging"  # none of the user's files has been touched
    REPLACING = "replacing"  # some may have been, and the run's journal tells whether all were
    COMMITTED = "committed"  # all were, and only cleaning up is left
    RESTORED = "restored"  # all are back, and only cleaning up is left


@dataclass(frozen=True)
class Plan:
    """All that is needed to finish a transaction, or to roll it back."""

    id: str
    is_undo: bool
    journal_file: Path
    backups: Path  # the folder that gets the replaced files
    edits: dict[str, Edit]
    prefixes: dict[str, str]  # for each edit, the start of its temporary names
    folders_to_create: list[str]  # each after its parent
    folders_to_remove: list[str]  # if they end up empty; each before its parent


class PlanFile:
    """The stored plan of a repository's one unfinished transaction. `phase` is None if there is none."""

    def __init__(self, repository: Path) -> None:
        folder = _git_directory(repository)
        if not folder:
            raise UsageError(
                f"git cannot open the repository in {repository}, so nothing was changed. "
                "Run `git status` there to see why, or pipe `autodev diff` to `git apply`."
            )
        self.folder = folder
        self.phase = next((phase for phase in Phase if self._path(phase).exists()), None)

    def write(self, plan: Plan) -> None:
        stored = vars(plan) | {"edits": edits_to_json(plan.edits)}
        self.phase = Phase.STAGING
        write_new_file(self._path(self.phase), json.dumps(stored, default=str).encode())
        sync(self._path(self.phase))
        sync(self.folder)

    def read(self) -> Plan | None:
        """Return the plan, or None if there is none or writing it was cut short."""
        if not self.phase:
            return None
        try:
            stored = json.loads(self._path(self.phase).read_bytes())
            edits = edits_from_json(stored["edits"])
            return Plan(
                id=checked_path(stored["id"]),
                is_undo=stored["is_undo"],
                journal_file=Path(stored["journal_file"]),
                backups=Path(stored["backups"]),
                edits=edits,
                prefixes={path: _checked_prefix(stored["prefixes"][path]) for path in edits},
                folders_to_create=[checked_path(folder) for folder in stored["folders_to_create"]],
                folders_to_remove=[checked_path(folder) for folder in stored["folders_to_remove"]],
            )
        except FileNotFoundError:  # a reader without the lock may be too late
            return None
        except DAMAGE_ERRORS:
            if self.phase is Phase.STAGING:
                return None
            raise AutoDevError(
                f"An apply was interrupted, and its record, {self._path(self.phase)}, is damaged. Your files may hold "
                "a part of the patch, with their other versions beside them in .autodev-* folders. "
                "Sort those out with `git status --ignored`, and then delete the record."
            ) from None

    def advance(self, phase: Phase) -> None:
        self._path(self.phase).rename(self._path(phase))
        self.phase = phase
        sync(self.folder)

    def remove(self) -> None:
        if self.phase and self._path(self.phase).exists():
            self._path(self.phase).unlink()
        self.phase = None

    def _path(self, phase: Phase | None) -> Path:
        return self.folder / f"autodev-apply.{phase}"


def unfinished_plan(repository: Path) -> Plan | None:
    """Return the plan of a transaction that is running or was interrupted. A repository that is gone has none."""
    return PlanFile(repository).read() if _git_directory(repository) else None


def may_be_half_patched(repository: Path) -> bool:
    """Tell whether a transaction, running or interrupted, may have replaced only some of its files."""
    return bool(_git_directory(repository)) and PlanFile(repository).phase is Phase.REPLACING


def common_git_directory(git_directory: Path) -> Path:
    """Return the main checkout's git directory. That of a linked worktree is deleted with the worktree."""
    try:
        return _follow(git_directory / "commondir")
    except FileNotFoundError:
        return git_directory


def _git_directory(repository: Path) -> Path | None:
    """Find a checkout's git directory without starting git, as every new run does this."""
    folder = state_folder(repository) if is_plain_folder(repository) else repository / ".git"
    with suppress(OSError, ValueError):
        if folder.is_file():  # a linked worktree, or a submodule
            folder = _follow(folder, label="gitdir: ")
        if folder.is_dir():
            return folder
    return None


def _follow(file: Path, label: str = "") -> Path:
    """Return the path that one of git's one-line files names."""
    line = os.fsdecode(file.read_bytes()).rstrip("\r\n")
    if not line.startswith(label):
        raise ValueError(line)
    return (file.parent / line.removeprefix(label)).resolve()


def _checked_prefix(prefix: str) -> str:
    """Raise ValueError unless a stored prefix is in a staging folder, as cleaning up removes that folder."""
    if not Path(checked_path(prefix)).parent.name.startswith(STAGING_PREFIX):
        raise ValueError(prefix)
    return prefix
