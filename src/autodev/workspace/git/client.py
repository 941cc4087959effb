"""Running git on the host."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from autodev.core.errors import AutoDevError, UsageError

_TIMEOUT_SECONDS = 600
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "LC_ALL": "C"}


class GitError(AutoDevError):
    def __init__(self, command: str, stderr: str) -> None:
        super().__init__(f"git {command} failed: {stderr}")
        self.stderr = stderr


@dataclass(frozen=True)
class Git:
    folder: Path
    environment: Mapping[str, str]

    @classmethod
    def of_user(cls, folder: Path) -> "Git":
        """With the user's configuration, for reading their repository. It takes no locks and writes nothing."""
        # A hook that starts AutoDev has GIT_DIR and its like set, and they would override `folder`.
        kept = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith("GIT_CONFIG")}
        return cls(folder, kept | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"})

    @classmethod
    def isolated(cls, folder: Path, **variables: str) -> "Git":
        """With no configuration of the user's or the system's, for git directories that AutoDev made."""
        return cls(folder, {"PATH": os.environ.get("PATH", os.defpath), **_NO_CONFIG, **variables})

    def run(self, *arguments: str | Path, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                ["git", "-c", "core.fsmonitor=false", *arguments],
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
        done = self.run(*arguments, stdin=stdin)
        if done.returncode:
            raise GitError(str(arguments[0]), done.stderr.decode(errors="replace").strip())
        return done.stdout

    def line(self, *arguments: str | Path) -> str:
        return os.fsdecode(self(*arguments)).removesuffix("\n")

    def optional(self, *arguments: str) -> str:
        """The answer, or nothing if git has none."""
        done = self.run(*arguments)
        return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def records(self, *arguments: str) -> list[str]:
        return os.fsdecode(self(*arguments)).split("\0")[:-1]


def as_records(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\0" for item in items))
