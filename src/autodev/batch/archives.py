"""Sending a repository to a worker that shares no disk: its files as they are, without history or secrets."""

import io
import tarfile
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.workspace.git.client import Git
from autodev.workspace.git.repository import list_contents
from autodev.workspace.secrets import SecretFilter

_MAX_BYTES = 256 * 2**20


def paths_to_send(repository: Path, hide: tuple[str, ...]) -> list[str]:
    """Return the repository's folders and files, without its secrets. Refuse a repository that is too large."""
    contents = list_contents(repository)
    SecretFilter(repository, hide).remove_from(contents)
    size = sum((repository / path).lstat().st_size for path in contents.files)
    if size > _MAX_BYTES:
        raise UsageError(f"{repository} has over {_MAX_BYTES >> 20} MB of files to send. Run it without --cluster.")
    return [*contents.folders, *contents.files]


def pack_repository(repository: Path, hide: tuple[str, ...]) -> bytes:
    """Return the repository's files as a compressed tar archive."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as tar:
        for path in paths_to_send(repository, hide):
            tar.add(repository / path, path, recursive=False)
    return buffer.getvalue()


def unpack_repository(archive: bytes, repository: Path) -> None:
    """Make a new repository of one commit from the result of `pack_repository`."""
    repository.mkdir(parents=True)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(repository, filter="tar")
    make_first_commit(repository)


def make_first_commit(folder: Path, *pathspecs: str) -> None:
    """Turn a folder into a repository, with one commit of all its files, ignored or not."""
    git = Git.isolated(folder)
    git("init", "--quiet", "--template=")
    git("add", "--all", "--force", "--", *pathspecs)
    git("-c", "user.name=AutoDev", "-c", "user.email=autodev@localhost", "commit", "-q", "--allow-empty", "-m", "Start")
