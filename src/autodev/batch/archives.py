"""Sending a repository to a worker that shares no disk: its files as they are, without history or secrets."""

import io
import tarfile
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.workspace.git.client import Git
from autodev.workspace.git.repository import list_contents
from autodev.workspace.secrets import SecretFilter

MOST_BYTES = 256 * 2**20


def contents_of(repository: Path, hide: tuple[str, ...]) -> list[str]:
    contents = list_contents(repository)
    SecretFilter(repository, hide).remove_from(contents)
    if sum((repository / path).lstat().st_size for path in contents.files) > MOST_BYTES:
        raise UsageError(f"{repository} has over {MOST_BYTES >> 20} MB of files to send. Run it without --cluster.")
    return [*contents.folders, *contents.files]


def pack_repository(repository: Path, hide: tuple[str, ...]) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
        for path in contents_of(repository, hide):
            archive.add(repository / path, path, recursive=False)
    return buffer.getvalue()


def unpack_repository(parcel: bytes, repository: Path) -> None:
    repository.mkdir(parents=True)
    with tarfile.open(fileobj=io.BytesIO(parcel)) as archive:
        archive.extractall(repository, filter="tar")
    start_history(repository)


def start_history(repository: Path, *pathspecs: str) -> None:
    """One commit of all that is there, ignored or not."""
    git = Git.isolated(repository)
    git("init", "--quiet", "--template=")
    git("add", "--all", "--force", "--", *pathspecs)
    git("-c", "user.name=AutoDev", "-c", "user.email=autodev@localhost", "commit", "-q", "--allow-empty", "-m", "Start")
