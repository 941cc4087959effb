"""Calling GitHub's API through `gh`, which holds the user's token. AutoDev never reads it."""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autodev.core.errors import UsageError

TOKEN_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_FOR_A_TERMINAL = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
_UNATTENDED = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_PROMPT_DISABLED": "1"}
_NOT_SIGNED_IN = 4
_SECONDS = 120
_REMEDIES = {
    401: "Sign in again with `gh auth login`, or renew GH_TOKEN.",
    403: "See what your token may do with `gh auth status`.",
    404: "Check the address, and that the account in `gh auth status` can see it.",
}


class GitHubError(UsageError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class GitHub:
    """One repository there."""

    host: str
    owner: str
    name: str
    folder: Path  # where gh starts

    def __post_init__(self) -> None:
        """gh would send GH_ENTERPRISE_TOKEN to any host at all, so only one that the user chose is called."""
        if self.host in ("github.com", os.environ.get("GH_HOST", "").lower()):
            return
        if self._run("auth", "token", f"--hostname={self.host}", without=TOKEN_VARIABLES).returncode:
            raise UsageError(
                f"gh is not signed in to {self.host}, so nothing was sent there. If it is your GitHub Enterprise "
                f"server, run `gh auth login --hostname {self.host}`, or set GH_HOST."
            )

    def __str__(self) -> str:
        return f"{self.owner}/{self.name}"

    def get(self, path: str = "") -> Any:
        return self._api(path)[0]

    def list_all(self, path: str) -> list[Any]:
        return self._api(path, "--paginate", "--jq=.[]")

    def send(self, method: str, path: str, body: Mapping[str, object]) -> Any:
        return self._api(path, f"--method={method}", "--input=-", stdin=json.dumps(body).encode())[0]

    def _api(self, path: str, *options: str, stdin: bytes = b"") -> list[Any]:
        done = self._run("api", f"--hostname={self.host}", *options, f"repos/{self}{path}", stdin=stdin)
        if done.returncode:
            raise self._failure(done, path.partition("?")[0])
        try:
            return list(map(json.loads, done.stdout.splitlines() if "--paginate" in options else [done.stdout]))
        except ValueError:
            raise GitHubError(f"{self.host} did not answer as GitHub does. Check `gh auth status`.") from None

    def _failure(self, done: subprocess.CompletedProcess[bytes], path: str) -> GitHubError:
        said = " ".join(done.stderr.decode(errors="replace").removeprefix("gh: ").split())[:500]
        if done.returncode == _NOT_SIGNED_IN:
            return GitHubError(f"gh is not signed in to {self.host}. Run `gh auth login`, or set GH_TOKEN.")
        if not (found := re.search(r"HTTP (\d{3})", said)):
            return GitHubError(f"gh could not ask {self.host}: {said.rstrip('.')}. Check the network, and try again.")
        with suppress(ValueError, LookupError, TypeError):
            said += "".join(f": {error['message'].rstrip('.')}" for error in json.loads(done.stdout)["errors"])
        remedy = _REMEDIES.get(status := int(found[1]), "Try again later." * (status >= 500))
        return GitHubError(f"{self.host} refused {self}{path}: {said}. {remedy}".strip(), status)

    def _run(
        self, *arguments: str, stdin: bytes = b"", without: tuple[str, ...] = ()
    ) -> subprocess.CompletedProcess[bytes]:
        environment = {name: value for name, value in os.environ.items() if name not in (*_FOR_A_TERMINAL, *without)}
        try:
            return subprocess.run(
                ["gh", *arguments],
                cwd=self.folder if self.folder.is_dir() else None,
                env=environment | _UNATTENDED,
                input=stdin,
                capture_output=True,
                timeout=_SECONDS,
            )
        except FileNotFoundError:
            raise UsageError(
                "This needs GitHub's gh. Install it, for example with `sudo apt install gh`, and run `gh auth login`."
            ) from None
        except subprocess.TimeoutExpired:
            raise GitHubError(f"{self.host} gave no answer in {_SECONDS} seconds. Try again.") from None
