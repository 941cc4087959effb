"""Putting stored files into a copy whose sandbox is running.

It goes through the sandbox, as a background job there could lead a write of the host's anywhere.
"""

import io
import os
import stat
import tarfile
from collections.abc import Mapping
from pathlib import PurePosixPath
from shlex import quote

from autodev.core.errors import ToolError
from autodev.core.threads import in_thread
from autodev.sandbox.protocol import Sandbox
from autodev.workspace.trees import Blob, Trees

_SECONDS = 300


async def put_files(sandbox: Sandbox, trees: Trees, files: Mapping[str, Blob | None]) -> None:
    """None removes a path."""
    if not files:
        return
    archive = f"{sandbox.tmp}/.autodev-files"
    await sandbox.write(archive, await in_thread(_archive, trees, files))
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


def _archive(trees: Trees, files: Mapping[str, Blob | None]) -> bytes:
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
