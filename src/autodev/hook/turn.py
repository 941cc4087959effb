"""Recording the working tree at a prompt, and telling at a stop whether it has changed since.

This runs at every prompt and every stop, so it imports little and reads no committed file. The record is the HEAD
commit, with a copy of each file that differs from it.
"""

import hashlib
import json
import os
import stat
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from autodev.core.system import remove_folder, write_atomically
from autodev.workspace.generated import PATTERNS
from autodev.workspace.git.client import Git
from autodev.workspace.secrets import SecretFilter
from autodev.workspace.staging import MAX_NEW_FILE_BYTES

_STATE_FILE = "turn.json"
_RULES_FILES = ("autodev.yaml", "autodev.yml")  # as in runs/settings.py, which is too slow to import here
_MAX_RULES_BYTES = 2**21  # more than the loader accepts, which then says so
_MAX_AGE_SECONDS = 7 * 24 * 3600


class FileState(NamedTuple):
    """What tells whether an uncommitted file has been touched. `mode` is 0 for one that is deleted."""

    mode: int = 0
    size: int = 0
    changed_at: int = 0


@dataclass
class Turn:
    """The working tree when the user sent a prompt, and what the hook has told the agent since."""

    repository: str
    folder: str  # where the agent was, as its program gave it
    head: str  # empty before the first commit
    files: dict[str, FileState]  # those that differ from `head`
    untracked: list[str]
    rules: str  # the rules file's bytes, as `os.fsdecode` gives them
    times_sent_back: int = 0
    has_asked_about_tests: bool = False
    not_copied: list[str] = field(default_factory=list)  # secrets, folders and very large files
    began_at: int = 0  # by the clock that dates files, in nanoseconds

    @classmethod
    def of(cls, repository: Path, folder: Path) -> Self:
        """Return the state of the working tree as it is."""
        git = Git.of_user(repository)
        without_lfs = ("-c", "filter.lfs.required=false")  # otherwise a missing git-lfs would fail the command
        status = git.records(*without_lfs, "status", "--porcelain", "-z", "--untracked-files=no", "--no-renames")
        excludes = [f"--exclude={pattern}" for pattern in PATTERNS]
        untracked = git.records("ls-files", "-z", "--others", "--exclude-standard", *excludes)
        paths = [*(record[3:] for record in status), *untracked]
        return cls(
            repository=str(repository),
            folder=str(folder),
            head=git.optional("rev-parse", "--verify", "--quiet", "HEAD"),
            files={path: _state_of(repository / path) for path in paths},
            untracked=untracked,
            rules=os.fsdecode(_read_rules(repository)),
        )

    def has_changed(self) -> bool:
        """Whether a file has been touched or HEAD has moved. The content may still be the same."""
        now = Turn.of(Path(self.repository), Path(self.folder))
        return now.head != self.head or now.files != self.files


class TurnFolder:
    """Keeps the latest turn of one session of an agent's program, in the store."""

    def __init__(self, hooks: Path, session: str) -> None:
        self._folder = hooks / _digest(session)

    def load(self) -> Turn | None:
        """Return the recorded turn, or None if there is none or it is damaged."""
        try:
            turn = Turn(**json.loads((self._folder / _STATE_FILE).read_bytes()))
            turn.files = {path: FileState(*state) for path, state in turn.files.items()}
        except (FileNotFoundError, ValueError, TypeError):
            return None
        return turn

    def save(self, turn: Turn) -> None:
        write_atomically(self._folder / _STATE_FILE, json.dumps(asdict(turn)).encode())

    def forget(self) -> None:
        """Drop the recorded turn, so that no stop is compared with an earlier prompt."""
        (self._folder / _STATE_FILE).unlink(missing_ok=True)

    def record(self, turn: Turn) -> None:
        """Start a new turn. A file that was copied for the last one, and has not been touched, is not copied again."""
        # The copies are the user's source code, so only the user may read them.
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        os.utime(self._folder)
        turn.began_at = self._folder.stat().st_ctime_ns
        secrets = SecretFilter(Path(turn.repository), patterns=())
        untracked = set(turn.untracked)
        unused = set(self._folder.iterdir())
        for path, state in turn.files.items():
            copy = self.copy_of(turn, path)
            if copy in unused:
                unused.remove(copy)
            elif state.mode:
                is_secret = path in untracked and secrets.hides(path)
                if is_secret or not _copy_file(Path(turn.repository, path), state, copy):
                    turn.not_copied.append(path)
        for copy in unused:
            copy.unlink(missing_ok=True)
        self.save(turn)
        self._remove_old_sessions()

    def copy_of(self, turn: Turn, path: str) -> Path:
        """Return the file that holds what an uncommitted file held at the prompt. For a link, that is its target."""
        return self._folder / _digest(repr([turn.repository, path, *turn.files[path]]))

    def _remove_old_sessions(self) -> None:
        for folder in self._folder.parent.iterdir():
            with suppress(FileNotFoundError):  # another session has just removed it
                if time.time() - folder.stat().st_mtime > _MAX_AGE_SECONDS:
                    remove_folder(folder)


def _state_of(path: Path) -> FileState:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return FileState()
    return FileState(status.st_mode, status.st_size, status.st_ctime_ns)


def _copy_file(path: Path, state: FileState, copy: Path) -> bool:
    """Copy a file's content or a link's target, and return whether that could be done."""
    try:
        if stat.S_ISLNK(state.mode):
            content = os.fsencode(os.readlink(path))
        elif stat.S_ISREG(state.mode) and state.size <= MAX_NEW_FILE_BYTES:
            content = path.read_bytes()
        else:
            return False
    except OSError:
        return False
    write_atomically(copy, content)
    return True


def _read_rules(repository: Path) -> bytes:
    for path in (repository / name for name in _RULES_FILES):
        if path.is_file() and path.resolve().is_relative_to(repository):
            with path.open("rb") as file:
                return file.read(_MAX_RULES_BYTES)
    return b""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
