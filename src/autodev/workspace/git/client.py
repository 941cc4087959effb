"""Running git on the host."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.core.errors import AutoDevError, DiskFullError, UsageError, describe_full_disk, mentions_full_disk
from autodev.core.system import is_disk_full

_TIMEOUT_SECONDS = 600
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "LC_ALL": "C"}
# git often says only this much of a full disk.
_FAILED_WRITE = re.compile(r"out of diskspace|(unable to|could ?n.t|cannot|failed to) (write|create)", re.IGNORECASE)


class GitError(AutoDevError):
    """A git command failed or timed out."""

    def __init__(self, command: str, stderr: str) -> None:
        super().__init__(f"git {command} failed: {stderr}")
        self.stderr = stderr


class GitDiskFullError(GitError, DiskFullError):
    """A git command failed because the disk that holds `path` is full."""

    def __init__(self, path: Path, stderr: str) -> None:
        AutoDevError.__init__(self, describe_full_disk(path))
        self.stderr = stderr


@dataclass(frozen=True)
class Git:
    """Runs git commands in one folder, with a fixed environment. Call it with git's arguments."""

    folder: Path
    environment: Mapping[str, str]
    options: tuple[str, ...] = ()  # these come before each command

    @classmethod
    def of_user(cls, folder: Path) -> "Git":
        """Return a git with the user's configuration, for their repository. Reading with it takes no locks."""
        # A hook that starts AutoDev has GIT_DIR and its like set, and they would override `folder`.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
        }
        return cls(folder, inherited | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"})

    @classmethod
    def isolated(cls, folder: Path, **variables: str) -> "Git":
        """Return a git without the user's or the system's configuration, for git directories that AutoDev made."""
        return cls(folder, {"PATH": os.environ.get("PATH", os.defpath), **_NO_CONFIG, **variables})

    def with_settings(self, settings: Mapping[str, str]) -> "Git":
        """Return this git with further configuration."""
        options = [part for name, value in settings.items() for part in ("-c", f"{name}={value}")]
        return replace(self, options=(*self.options, *options))

    def run(self, *arguments: str | Path, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Run a command, and return the finished process whatever its exit code."""
        try:
            return subprocess.run(
                ["git", "-c", "core.fsmonitor=false", *self.options, *arguments],
                cwd=self.folder,
                env=self.environment,
                input=stdin,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
                start_new_session=True,  # Ctrl-C must not cut a snapshot short
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise UsageError("git is not installed. Install it, for example with `sudo apt install git`.") from None
        except subprocess.TimeoutExpired:
            raise GitError(str(arguments[0]), f"no answer in {_TIMEOUT_SECONDS} seconds") from None

    def __call__(self, *arguments: str | Path, stdin: bytes = b"") -> bytes:
        """Run a command and return its output. Raise GitError if it fails."""
        return self.checked(*arguments, stdin=stdin).stdout

    def checked(self, *arguments: str | Path, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Run a command and return the finished process, with its warnings. Raise GitError if it fails."""
        process = self.run(*arguments, stdin=stdin)
        if process.returncode == 0:
            return process
        stderr = process.stderr.decode(errors="replace").strip()
        if path := self._full_disk(stderr):
            raise GitDiskFullError(path, stderr)
        raise GitError(str(arguments[0]), stderr)

    def _full_disk(self, stderr: str) -> Path | None:
        """Return a folder on the disk whose being full made a command fail, or None if it failed otherwise."""
        if "remote:" in stderr or not (mentions_full_disk(stderr) or _FAILED_WRITE.search(stderr)):
            return None
        named = [self.environment.get(variable) for variable in ("GIT_OBJECT_DIRECTORY", "GIT_DIR")]
        folders = [*(self.folder / name for name in named if name), self.folder]
        for folder in folders:
            if folder.exists() and is_disk_full(folder):
                return folder
        # git removes a large file that it could not finish, and a quota does not show in the free space.
        is_certain = mentions_full_disk(stderr) or "Out of diskspace" in stderr
        return folders[0] if is_certain else None

    def line(self, *arguments: str | Path, stdin: bytes = b"") -> str:
        """Run a command, and return its output as text without the final newline."""
        return os.fsdecode(self(*arguments, stdin=stdin)).removesuffix("\n")

    def optional(self, *arguments: str) -> str:
        """Run a query that git fails when it has no answer, and return the answer or an empty string."""
        process = self.run(*arguments)
        if process.returncode != 0:
            return ""
        return os.fsdecode(process.stdout).removesuffix("\n")

    def records(self, *arguments: str) -> list[str]:
        """Run a command that has `-z`, and return the NUL-terminated records of its output."""
        return os.fsdecode(self(*arguments)).split("\0")[:-1]


def as_records(items: Iterable[str]) -> bytes:
    """Encode input for a git command that has `-z`: each item ends in a NUL."""
    return os.fsencode("".join(f"{item}\0" for item in items))


def as_lines(items: Iterable[str]) -> bytes:
    """Encode input for git that has one item on each line."""
    return os.fsencode("".join(f"{item}\n" for item in items))
