"""Putting stored files into a copy whose sandbox is running.

It goes through the sandbox, as a background job there could lead a write of the host's anywhere.

How permissions hold: an agent with restrictions works on a copy of its own, in a sandbox of its own.

Only what it may change is carried over to the team's copy, from which the patch comes. So its background jobs, hooks
and ignored files cannot reach the team, and nor can a command that a crash cuts off.
"""

import io
import os
import stat
import tarfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from shlex import quote

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.core.text import join_limited
from autodev.sandbox.protocol import Sandbox
from autodev.workspace.git.objects import Blob, SnapshotStore
from autodev.workspace.git.sandbox_git import Refs, import_commits, read_refs, set_refs
from autodev.workspace.permissions import Permissions

_SECONDS = 300


async def put_files(sandbox: Sandbox, trees: SnapshotStore, files: Mapping[str, Blob | None]) -> None:
    """None removes a path."""
    if not files:
        return
    archive = f"{sandbox.tmp}/.autodev-files"
    await sandbox.write(archive, await run_in_thread(_archive, trees, files))
    # In order, so that a link goes before anything could be removed through it.
    paths = " ".join(map(quote, sorted(files)))
    emptied = {str(PurePosixPath(path).parent) for path, blob in files.items() if not blob} - {"."}
    script = [
        f"cd {quote(sandbox.root)} || exit",
        f"printf '%s\\0' {paths} {' '.join(filter(None, map(stale_bytecode, files)))} | xargs -0 rm -rf -- || exit",
        *(f"rmdir -p -- {quote(folder)} 2>/dev/null" for folder in emptied),
        f"tar -xm --no-same-owner -f {quote(archive)}",
    ]
    result = await sandbox.execute("\n".join(script), _SECONDS)
    if result.exit_code != 0:
        raise ToolError(f"Some files could not be written: {result.output.excerpt(500).strip()}")


def stale_bytecode(path: str) -> str:
    """A shell pattern, or nothing. Python trusts its cache after an edit of the same size within the same second."""
    file = PurePosixPath(path)
    return quote(f"{file.parent}/__pycache__/{file.stem}.") + "*.pyc" if file.suffix == ".py" else ""


def _archive(trees: SnapshotStore, files: Mapping[str, Blob | None]) -> bytes:
    present = {path: blob for path, blob in files.items() if blob}
    contents = trees.read(present.values())
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, blob in present.items():
            entry = tarfile.TarInfo(path)
            if stat.S_ISLNK(blob.mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.fsdecode(contents[blob])
            else:
                entry.mode, entry.size = stat.S_IMODE(blob.mode), len(contents[blob])
            archive.addfile(entry, io.BytesIO(contents[blob]))
    return packed.getvalue()


@dataclass(frozen=True)
class MountedCopy:
    sandbox: Sandbox
    snapshot: Callable[[], Awaitable[str]]
    trees: SnapshotStore
    start: str  # the commit that it began at

    async def commits(self) -> Refs:
        """Its refs, once the host has all that they lead to."""
        await import_commits(self.sandbox, self.trees, refs := await read_refs(self.sandbox), self.start)
        return refs


class RestrictedCopy:
    def __init__(self, own: MountedCopy, team: MountedCopy, permissions: Permissions, tree: str, refs: Refs) -> None:
        self.sandbox = own.sandbox
        self._own = own
        self._team = team
        self._trees = own.trees
        self._permissions = permissions
        # What both copies last agreed on.
        self._tree = tree
        self._refs = refs

    async def sync_in(self) -> list[str]:
        """Before a command: take the team's latest work. Returns what to tell the agent."""
        return await _notes(self._take_files, self._take_refs)

    async def sync_out(self) -> list[str]:
        """After a command: pass on what is allowed, and take back the rest. Returns what to tell the agent."""
        return await _notes(self._hand_in_files, self._hand_in_refs)

    async def _take_files(self) -> None:
        if (tree := await self._team.snapshot()) != self._tree:
            changes = await run_in_thread(self._trees.changes, self._tree, tree)
            await put_files(self.sandbox, self._trees, {change.path: change.new for change in changes})
            self._tree = tree

    async def _take_refs(self) -> None:
        if (refs := await self._team.commits()).head:
            await set_refs(self.sandbox, self._refs, refs)
            self._refs = refs

    async def _hand_in_files(self) -> str | None:
        if (tree := await self._own.snapshot()) == self._tree:
            return None
        changes = await run_in_thread(self._trees.changes, self._tree, tree)
        forbidden = self._permissions.forbidden(changes)
        if allowed := {change.path: change.new for change in changes if change.path not in forbidden}:
            await put_files(self._team.sandbox, self._trees, allowed)
            self._tree = await run_in_thread(self._trees.edited, self._tree, allowed)
        if not forbidden:
            return None
        await put_files(self.sandbox, self._trees, {c.path: c.old for c in changes if c.path in forbidden})
        return f"Your changes to {join_limited(sorted(forbidden))} were reverted. {self._permissions.write_limits_text}"

    async def _hand_in_refs(self) -> str | None:
        refs = await read_refs(self.sandbox)
        if refs == self._refs:
            return None
        try:
            await import_commits(self.sandbox, self._trees, refs, self._own.start)
            objection = await run_in_thread(self._permissions.objection, self._trees, self._refs, refs, self._tree)
        except ToolError as error:
            objection = str(error).rstrip(".")
        if objection or not refs.head:
            await set_refs(self.sandbox, refs, self._refs)
            return f"Your changes to git's commits and branches were reverted, as {objection or 'HEAD was gone'}."
        await set_refs(self._team.sandbox, self._refs, refs)
        self._refs = refs
        return None


async def _notes(*steps: Callable[[], Awaitable[str | None]]) -> list[str]:
    """A copy that an agent has made unwritable is its own loss, and no reason to end the run."""
    notes = []
    for step in steps:
        try:
            notes.append(await step())
        except ToolError as error:
            notes.append(str(error))
    return list(filter(None, notes))
