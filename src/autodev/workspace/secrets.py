"""Leaving secrets out of a copy. What is not there can neither be read nor show as deleted."""

import codecs
import os
import posixpath
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autodev.workspace.generated import holds_dependencies
from autodev.workspace.git.repository import Contents

_SECRET_NAME = re.compile(
    r"(?:\.env(?:~|[._-](?!(?:.*\.)?(?:example|sample|template|dist)$)[^/]*)?|\.envrc|\.netrc|\.pypirc"
    r"|\.git-credentials|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|[^/]+\.(?:env|key|p12|pfx|ppk|jks|keystore))$"
)
# A key file, or a cloud account's key in JSON. Source code that merely quotes a key does not match.
_PRIVATE_KEY = re.compile(
    rb'\A(?:\xef\xbb\xbf)?(?:[\w\s:/+=.,@*-]*\n)?-----BEGIN [A-Z ]*PRIVATE KEY|"private_key": *"-----BEGIN'
)
_CREDENTIAL_IN_SETTINGS = re.compile(rb"_auth|_password|://[^/\s]+@|extraheader", re.IGNORECASE)
_MAX_BYTES_READ = 2**14
# An ignored folder may hold a hundred thousand files. Past this many, only those with a suspicious path are read.
_MAX_FILES_READ_PER_FOLDER = 2000
_SUSPICIOUS_PATH = re.compile(r"\.(?:pem|p8|asc|npmrc|git/config)$|key|secret|cred|account|ssh|/id_", re.IGNORECASE)
_IN_TEST_FOLDER = re.compile(r"(^|/)(tests?|spec|testdata|fixtures|__tests__|__fixtures__)/")
_MAX_NEIGHBOURS_READ = 200


@dataclass
class SecretFilter:
    """Finds the untracked files that hold secrets: by the user's patterns, by their names, or by their content."""

    repository: Path
    patterns: Sequence[str]  # as in .gitignore, so `!.env` shows a file that is hidden by default
    hidden: list[str] = field(default_factory=list)  # what `remove_from` took out
    not_ignored: list[str] = field(default_factory=list)  # those of `hidden` that git would add
    tracked: list[str] = field(default_factory=list)  # these match a pattern, but git's history would show them anyway

    def __post_init__(self) -> None:
        if self.patterns:
            from pathspec import GitIgnoreSpec

            self._spec = GitIgnoreSpec.from_lines(self.patterns)

    def remove_from(self, contents: Contents) -> None:
        """Take the secrets out of the lists of files and of ignored paths, and fill `hidden` and `tracked`."""
        tracked = contents.tracked
        self.tracked = sorted(self._spec.match_files(tracked)) if self.patterns else []
        suspects = [path for path in contents.files if path not in tracked and self._is_secret(path)]
        self.not_ignored = [path for path in suspects if not self._is_harmless_fixture(path, tracked)]
        self.hidden = list(self.not_ignored)
        hidden_files = set(self.hidden)
        contents.files = [path for path in contents.files if path not in hidden_files]

        ignored: list[str] = []
        for path in contents.ignored:
            secrets = list(self._secrets_in_ignored(path))
            self.hidden.extend(secrets)
            ignored.extend(self._parts_without(path, set(secrets)))
        contents.ignored = ignored

    def hides(self, path: str) -> bool:
        """Whether this file may be left out if git does not track it."""
        return self._is_secret(path)

    def _is_secret(self, path: str, always_read: bool = True) -> bool:
        hidden_by_user = self._match_patterns(path)
        if hidden_by_user is not None:
            return hidden_by_user
        if _SECRET_NAME.match(path.rpartition("/")[2]):
            return not (self.repository / path).is_dir()
        if always_read or _SUSPICIOUS_PATH.search(path):
            return self._has_secret_content(path)
        return False

    def _is_harmless_fixture(self, path: str, tracked: Collection[str]) -> bool:
        """Whether a file is a test's data that tells nothing new, as the tracked files beside it hold all its values.

        Its place alone proves nothing, since people also keep real credentials beside their tests.
        """
        if self._match_patterns(path) or not _IN_TEST_FOLDER.search(path):
            return False
        folder = posixpath.dirname(path)
        neighbours = sorted(other for other in tracked if posixpath.dirname(other) == folder)
        if not any(_SECRET_NAME.match(posixpath.basename(other)) for other in neighbours):
            return False
        content = self._read_start(path)
        if not content or len(content) == _MAX_BYTES_READ:
            return False
        neighbours += sorted(other for other in tracked if posixpath.dirname(other) == posixpath.dirname(folder))
        visible = b"\n".join(map(self._read_start, neighbours[:_MAX_NEIGHBOURS_READ]))
        lines = content.removeprefix(codecs.BOM_UTF8).splitlines()
        return all(part.strip(b" \t\"'") in visible for line in lines for part in line.split(b"=", 1))

    def _read_start(self, path: str) -> bytes:
        try:
            with open(f"{self.repository}/{path}", "rb", opener=_open_without_following) as file:
                return file.read(_MAX_BYTES_READ) or b""  # a named pipe gives None
        except OSError:
            return b""  # a link, or a file that cannot be copied either

    def _has_secret_content(self, path: str) -> bool:
        content = self._read_start(path)
        if path.endswith((".npmrc", ".git/config")):
            return bool(_CREDENTIAL_IN_SETTINGS.search(content))
        # The plain search is far quicker than the pattern, and rules out nearly every file.
        return b"-----BEGIN" in content and bool(_PRIVATE_KEY.search(content))

    def _match_patterns(self, path: str) -> bool | None:
        """Return True if the user's patterns hide `path`, False if they show it, and None if none matches."""
        return self._spec.check_file(path).include if self.patterns else None

    def _secrets_in_ignored(self, top: str) -> Iterator[str]:
        """Yield the secrets at or under an ignored path."""
        full_path = self.repository / top
        if full_path.is_symlink() or not full_path.is_dir():
            if self._is_secret(top):
                yield top
            return
        files_examined = 0
        pending = deque([(top, False)])
        while pending:
            folder, in_dependencies = pending.popleft()
            if self._match_patterns(f"{folder}/"):
                yield folder
                continue
            # Installed packages come with sample keys, so only the user's patterns count there.
            in_dependencies = in_dependencies or holds_dependencies(self.repository / folder)
            if in_dependencies and not self.patterns:
                continue
            try:
                entries = list(os.scandir(self.repository / folder))
                for entry in entries:
                    path = f"{folder}/{entry.name}"
                    if entry.is_dir(follow_symlinks=False):
                        pending.append((path, in_dependencies))
                    elif in_dependencies:
                        if self._match_patterns(path):
                            yield path
                    else:
                        if self._is_secret(path, always_read=files_examined < _MAX_FILES_READ_PER_FOLDER):
                            yield path
                        files_examined += 1
            except OSError:
                continue  # a folder that cannot be read cannot be copied either

    def _parts_without(self, path: str, secrets: set[str]) -> Iterator[str]:
        """Yield `path` if it holds none of `secrets`, and otherwise the largest parts of it that hold none."""
        if inside := {secret for secret in secrets if secret.startswith(f"{path}/")}:
            for name in sorted(os.listdir(self.repository / path)):
                yield from self._parts_without(f"{path}/{name}", inside)
        elif path not in secrets:
            yield path


def _open_without_following(path: str, flags: int) -> int:
    """Open a file without following a link or waiting on a named pipe."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
