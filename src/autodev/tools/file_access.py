"""Text files in a sandbox, as the editing tools see them."""

import posixpath
from collections import deque
from pathlib import PurePosixPath
from shlex import quote

from autodev.core.errors import ToolError
from autodev.sandbox.protocol import PathInfo, Sandbox
from autodev.workspace.permissions import Permissions
from autodev.workspace.restricted import stale_bytecode

FILE_BYTES = 10 * 2**20
_UNDO_DEPTH = 10
_LISTING_SECONDS = 30


class FileAccess:
    def __init__(self, sandbox: Sandbox, permissions: Permissions) -> None:
        self._sandbox = sandbox
        self._permissions = permissions
        self.edits: list[tuple[PathInfo, str | None, str]] = []  # before and after, until someone takes them
        self._earlier: dict[str, deque[str | None]] = {}

    async def locate(self, path: str) -> PathInfo:
        """A relative path starts from the folder that the run was started in."""
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        path = posixpath.join(self._sandbox.folder, path)
        found = await self._sandbox.inspect(path)
        root, real = self._sandbox.root, PurePosixPath(found.real_path)
        if PurePosixPath(posixpath.normpath(path)).is_relative_to(root) and not real.is_relative_to(root):
            raise ToolError(f"{path} is a link that leaves the repository, for {real}. Work on files in {root}.")
        if not (self._sandbox.confined or real.is_relative_to(root) or real.is_relative_to(self._sandbox.tmp)):
            raise ToolError(f"{path} is outside your copy of the repository. Work on files in {root}.")
        return found

    async def locate_to_change(self, path: str) -> PathInfo:
        self.require_permission(file := await self.locate(path))
        return file

    def require_permission(self, file: PathInfo) -> None:
        if (inside := self.in_repository(file)) and not self._permissions.may_write(inside):
            raise ToolError(f"Nothing was changed, as {inside} is not yours to change. {self._permissions.about_files}")

    def in_repository(self, file: PathInfo) -> str | None:
        """Its path from the repository's root, if it is inside."""
        real, root = PurePosixPath(file.real_path), self._sandbox.root
        return str(real.relative_to(root)) if real.is_relative_to(root) else None

    async def read(self, file: PathInfo) -> str:
        """Bytes that are not UTF-8 come as surrogates, which `save` turns back."""
        path = file.real_path
        if file.kind != "file":
            problem = {"missing": "does not exist", "folder": "is a folder"}.get(file.kind, "is not a regular file")
            raise ToolError(f"{path} {problem}. Check the path.")
        content = await self._sandbox.read(path, FILE_BYTES + 1)
        if len(content) > FILE_BYTES:
            raise ToolError(f"{path} is over {FILE_BYTES >> 20} MB, which is too large for this command.")
        if b"\0" in content:
            raise ToolError(f"{path} is a binary file, and this command works on text.")
        return content.decode(errors="surrogateescape")

    async def read_if_there(self, file: PathInfo) -> str | None:
        return None if file.kind == "missing" else await self.read(file)

    async def save(self, file: PathInfo, text: str, earlier: str | None) -> None:
        await self._write(file.real_path, text)
        self.edits.append((file, earlier, text))
        self._earlier.setdefault(file.real_path, deque(maxlen=_UNDO_DEPTH)).append(earlier)

    async def undo(self, file: PathInfo) -> None:
        if not (versions := self._earlier.get(file.real_path)):
            raise ToolError(f"There is no edit of {file.real_path} to undo.")
        if (earlier := versions[-1]) is None:
            await self.remove(file.real_path)
        else:
            await self._write(file.real_path, earlier)
        versions.pop()

    async def remove(self, path: str) -> None:
        result = await self._sandbox.execute(f"rm -- {quote(path)}", _LISTING_SECONDS)
        if result.exit_code != 0:
            raise ToolError(f"Nothing was deleted: {result.output.excerpt(500).strip().removeprefix('rm: ')}.")

    async def listing(self, folder: PathInfo, most: int) -> str:
        """Two levels deep, without hidden entries."""
        bulky = "-name node_modules -o -name __pycache__"
        command = (
            f"cd {quote(folder.real_path)} && find . -mindepth 1 -maxdepth 2 -name '.*' -prune -o "
            rf"\( {bulky} \) -prune -print -o -print | while IFS= read -r path; do "
            '[ -d "$path" -a ! -L "$path" ] && path=$path/; printf "%s\\n" "${path#./}"; done | sort'
        )
        result = await self._sandbox.execute(command, _LISTING_SECONDS)
        return result.output.excerpt(most, "List a subfolder.").removesuffix("\n") or "[The folder is empty.]"

    async def _write(self, path: str, text: str) -> None:
        await self._sandbox.write(path, text.encode(errors="surrogateescape"))
        if stale := stale_bytecode(path):
            await self._sandbox.execute(f"rm -f -- {stale}", _LISTING_SECONDS)
