"""Leaving secrets out of a copy. What is not there can neither be read nor show as deleted."""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from autodev.workspace.generated import holds_dependencies
from autodev.workspace.git.client import Git
from autodev.workspace.git.repository import Contents

_BY_NAME = re.compile(
    r"(?:\.env(?:~|[._-](?!(?:.*\.)?(?:example|sample|template|dist)$)[^/]*)?|\.envrc|\.netrc|\.pypirc"
    r"|\.git-credentials|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|[^/]+\.(?:env|key|p12|pfx|ppk|jks|keystore))$"
)
# An ignored folder may hold a hundred thousand files, so past the first few only these are opened.
_WORTH_OPENING = re.compile(r"\.(?:pem|p8|asc|npmrc|git/config)$|key|secret|cred|account|ssh|/id_", re.I)
_BY_CONTENT = re.compile(
    rb'\A(?:\xef\xbb\xbf)?(?:[\w\s:/+=.,@*-]*\n)?-----BEGIN [A-Z ]*PRIVATE KEY|"private_key": *"-----BEGIN'
)
_IN_SETTINGS = re.compile(rb"_auth|_password|://[^/\s]+@|extraheader", re.IGNORECASE)
_OPENED_IN_A_FOLDER = 2000
_BYTES_READ = 2**14


@dataclass
class SecretFilter:
    repository: Path
    patterns: Sequence[str]  # as in .gitignore, and so able to take back what is hidden by default
    hidden: list[str] = field(default_factory=list)
    tracked: list[str] = field(default_factory=list)  # in git's history, and so beyond hiding

    def __post_init__(self) -> None:
        if self.patterns:
            from pathspec import GitIgnoreSpec

            self._spec = GitIgnoreSpec.from_lines(self.patterns)

    def remove_from(self, contents: Contents) -> None:
        tracked = {prefix + path for prefix in contents.repositories for path in self._tracked_in(prefix)}
        self.tracked = sorted(self._spec.match_files(tracked)) if self.patterns else []
        self.hidden = [path for path in contents.files if path not in tracked and self._is_secret(path, True)]
        gone = set(self.hidden)
        contents.files = [path for path in contents.files if path not in gone]
        ignored: list[str] = []
        for path in contents.ignored:
            self.hidden += (found := list(self._within(path)))
            ignored += self._around(path, set(found))
        contents.ignored = ignored

    def _tracked_in(self, prefix: str) -> list[str]:
        return Git.of_user(self.repository / prefix).optional("--git-dir=.git", "ls-files", "-z").split("\0")

    def _is_secret(self, path: str, may_open: bool) -> bool:
        if (said := self._said(path)) is not None:
            return said
        if _BY_NAME.match(path.rpartition("/")[2]):
            return not (self.repository / path).is_dir()
        if may_open or _WORTH_OPENING.search(path):
            with suppress(OSError), open(f"{self.repository}/{path}", "rb", opener=_open_plain) as file:
                content = file.read(_BYTES_READ) or b""
                if path.endswith((".npmrc", ".git/config")):
                    return bool(_IN_SETTINGS.search(content))
                return b"-----BEGIN" in content and bool(_BY_CONTENT.search(content))
        return False

    def _said(self, path: str) -> bool | None:
        return self._spec.check_file(path).include if self.patterns else None

    def _within(self, top: str) -> Iterator[str]:
        if (place := self.repository / top).is_symlink() or not place.is_dir():
            yield from [top] * self._is_secret(top, True)
            return
        # Installed packages come with sample keys, so only the user's own patterns count there.
        pending, numbers = deque([(top, False)]), count()
        while pending:
            folder, is_installed = pending.popleft()
            if self._said(f"{folder}/"):
                yield folder
                continue
            is_installed = is_installed or holds_dependencies(self.repository / folder)
            with suppress(OSError):
                for entry in list(os.scandir(self.repository / folder)) if self.patterns or not is_installed else ():
                    path = f"{folder}/{entry.name}"
                    if entry.is_dir(follow_symlinks=False):
                        pending.append((path, is_installed))
                    elif (
                        self._said(path) if is_installed else self._is_secret(path, next(numbers) < _OPENED_IN_A_FOLDER)
                    ):
                        yield path

    def _around(self, path: str, secrets: set[str]) -> Iterator[str]:
        """`path`, or those of its parts that hold none of `secrets`."""
        if inside := {secret for secret in secrets if secret.startswith(f"{path}/")}:
            for name in sorted(os.listdir(self.repository / path)):
                yield from self._around(f"{path}/{name}", inside)
        elif path not in secrets:
            yield path


def _open_plain(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
