"""Enforcing permissions: an agent with restrictions works on a separate copy, in a separate sandbox.

Only what it may change is carried over to the team's copy, from which the patch comes. So its background jobs, hooks
and ignored files cannot reach the team, and nor can a command that a crash cuts off.
"""

import io
import os
import stat
import tarfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from shlex import quote

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.core.text import join_limited
from autodev.sandbox.protocol import Sandbox
from autodev.workspace.git.objects import Blob, SnapshotStore
from autodev.workspace.git.refs import Refs, import_commits, read_refs, set_refs
from autodev.workspace.permissions import Permissions

_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class MountedCopy:
    """A copy of the repository whose sandbox is running."""

    sandbox: Sandbox
    snapshot: Callable[[], Awaitable[str]]
    trees: SnapshotStore
    start: str  # the commit at which the copy began
    first_tips: frozenset[str] = frozenset()  # the commits to which its branches and tags pointed at the start

    async def commits(self) -> Refs:
        """Import the copy's commits into the snapshot store, and return its refs."""
        refs = await read_refs(self.sandbox)
        await import_commits(self.sandbox, self.trees, refs, self.start, self.first_tips)
        return refs

    async def put_files(self, files: Mapping[str, Blob | None]) -> None:
        """Write stored files into the copy, and remove each path whose value is None.

        This goes through the sandbox. A background job there could redirect a write by the host to any path.
        """
        if not files:
            return
        archive = f"{self.sandbox.tmp}/.autodev-files"
        await self.sandbox.write(archive, await run_in_thread(_tar_archive, self.trees, files))
        result = await self.sandbox.execute(_unpack_script(self.sandbox.root, archive, files), _TIMEOUT_SECONDS)
        if result.exit_code != 0:
            raise ToolError(f"Some files could not be written: {result.output.excerpt(500).strip()}")


class RestrictedCopy:
    """A restricted agent's copy, which is synchronised with the team's before and after each command."""

    def __init__(
        self, copy: MountedCopy, path: Path, team: MountedCopy, permissions: Permissions, tree: str, refs: Refs
    ) -> None:
        self.path = path  # on the host
        self.sandbox = copy.sandbox
        self._copy = copy
        self._team = team
        self._trees = copy.trees
        self._permissions = permissions
        # The files and refs that the two copies last had in common.
        self._tree = tree
        self._refs = refs

    async def sync_in(self) -> list[str]:
        """Take the team's latest work, before a command. Return the messages for the agent."""
        return await _collect_messages(self._sync_files_in, self._sync_refs_in)

    async def sync_out(self) -> list[str]:
        """Pass on what is allowed and revert the rest, after a command. Return the messages for the agent."""
        return await _collect_messages(self._sync_files_out, self._sync_refs_out)

    async def _sync_files_in(self) -> None:
        tree = await self._team.snapshot()
        if tree != self._tree:
            changes = await run_in_thread(self._trees.changes, self._tree, tree)
            await self._copy.put_files({change.path: change.new for change in changes})
            self._tree = tree

    async def _sync_refs_in(self) -> None:
        refs = await self._team.commits()
        if refs.head:
            await set_refs(self.sandbox, old=self._refs, new=refs)
            self._refs = refs

    async def _sync_files_out(self) -> str | None:
        tree = await self._copy.snapshot()
        if tree == self._tree:
            return None
        changes = await run_in_thread(self._trees.changes, self._tree, tree)
        forbidden = self._permissions.forbidden_paths(changes)
        if allowed := {change.path: change.new for change in changes if change.path not in forbidden}:
            await self._team.put_files(allowed)
            self._tree = await run_in_thread(self._trees.edited, self._tree, allowed)
        if not forbidden:
            return None
        await self._copy.put_files({change.path: change.old for change in changes if change.path in forbidden})
        return f"Your changes to {join_limited(sorted(forbidden))} were reverted. {self._permissions.write_limits_text}"

    async def _sync_refs_out(self) -> str | None:
        refs = await read_refs(self.sandbox)
        if refs == self._refs:
            return None
        if reason := await self._reason_to_revert(refs):
            await set_refs(self.sandbox, old=refs, new=self._refs)
            return f"Your changes to git's commits and branches were reverted, as {reason}."
        await set_refs(self._team.sandbox, old=self._refs, new=refs)
        self._refs = refs
        return None

    async def _reason_to_revert(self, refs: Refs) -> str | None:
        """Import the agent's commits, and say why its refs cannot be passed to the team, if they cannot."""
        try:
            await import_commits(self.sandbox, self._trees, refs, self._copy.start)
        except ToolError as error:
            return str(error).rstrip(".")
        reason = await run_in_thread(self._permissions.why_refs_forbidden, self._trees, self._refs, refs, self._tree)
        if not reason and not refs.head:
            return "HEAD was gone"
        return reason


async def _collect_messages(*steps: Callable[[], Awaitable[str | None]]) -> list[str]:
    """Run each step, and return their messages and errors.

    An agent that has made its copy unwritable loses only its own work, which is no reason to end the run.
    """
    messages = []
    for step in steps:
        try:
            message = await step()
        except ToolError as error:
            message = str(error)
        if message:
            messages.append(message)
    return messages


def stale_bytecode(path: str) -> str:
    """Return a shell pattern for a Python file's cached bytecode, or "" for any other file.

    Python trusts that cache after an edit of the same size within the same second, so it must be removed.
    """
    file = PurePosixPath(path)
    if file.suffix != ".py":
        return ""
    return quote(f"{file.parent}/__pycache__/{file.stem}.") + "*.pyc"


def _unpack_script(root: str, archive: str, files: Mapping[str, Blob | None]) -> str:
    """Return a shell script that removes every path of `files`, and unpacks the new versions from `archive`."""
    # Sorted, so that a link is removed before anything could be removed through it.
    to_remove = [quote(path) for path in sorted(files)]
    for path in files:
        if pattern := stale_bytecode(path):
            to_remove.append(pattern)
    maybe_empty = {str(PurePosixPath(path).parent) for path, blob in files.items() if not blob} - {"."}
    lines = [
        f"cd {quote(root)} || exit",
        f"printf '%s\\0' {' '.join(to_remove)} | xargs -0 rm -rf -- || exit",
        *(f"rmdir -p -- {quote(folder)} 2>/dev/null" for folder in maybe_empty),
        f"tar -xm --no-same-owner -f {quote(archive)}",
    ]
    return "\n".join(lines)


def _tar_archive(trees: SnapshotStore, files: Mapping[str, Blob | None]) -> bytes:
    """Pack the stored content of the files that are not deleted."""
    blobs = {path: blob for path, blob in files.items() if blob}
    contents = trees.read(blobs.values())
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, blob in blobs.items():
            entry = tarfile.TarInfo(path)
            if stat.S_ISLNK(blob.mode):
                entry.type = tarfile.SYMTYPE
                entry.linkname = os.fsdecode(contents[blob])
            else:
                entry.mode = stat.S_IMODE(blob.mode)
                entry.size = len(contents[blob])
            archive.addfile(entry, io.BytesIO(contents[blob]))
    return buffer.getvalue()
