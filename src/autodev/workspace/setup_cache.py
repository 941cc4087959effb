"""The results of setup, kept for later runs."""

import asyncio
import fcntl
import hashlib
import json
import os
import shutil
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from autodev.core.errors import SandboxError
from autodev.core.threads import in_thread, to_the_end
from autodev.sandbox.containers.backend import Containers
from autodev.sandbox.containers.engine import Engine
from autodev.sandbox.containers.images import find_image
from autodev.workspace.removal import remove_folder
from autodev.workspace.setup import Setup
from autodev.workspace.site import Installed

_RESULT = "result.json"
_UNUSED_SECONDS = 7 * 24 * 3600
_WAIT_SECONDS = 0.1


@dataclass(frozen=True)
class SetupCache:
    folder: Path

    def entry(self, key: object) -> Path:
        return self.folder / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]

    async def install(self, setup: Setup, tree: str, entry: Path, progress: Callable[[str], None]) -> Installed:
        backend = setup.site.backend
        async with take_turn(entry, progress):
            if (found := _load(entry)) and (
                not isinstance(backend, Containers) or await find_image(backend.engine, found.image)
            ):
                (entry / _RESULT).touch()
                return found
            await in_thread(self.expire)
            await in_thread(remove_folder, entry)
            (entry / "work").mkdir(parents=True)
            try:
                installed = await setup.run(tree, entry / "work", f"autodev-setup:{entry.name}", progress)
            except BaseException:
                await to_the_end(in_thread(remove_folder, entry))
                raise
            (entry / _RESULT).write_text(json.dumps([backend.name, asdict(installed)], default=str))
            return installed

    def expire(self) -> None:
        """Remove what no run has used for a week. This blocks."""
        for lock in self.folder.glob("*.lock"):
            with suppress(OSError):
                used = max(path.stat().st_mtime for path in (lock, lock.with_suffix("") / _RESULT) if path.exists())
                if time.time() - used > _UNUSED_SECONDS:
                    self.remove(lock.with_suffix(""))

    def remove(self, entry: Path) -> None:
        """This blocks."""
        with suppress(OSError, ValueError, SandboxError):
            engine, result = json.loads((entry / _RESULT).read_text())
            (entry / _RESULT).unlink()
            if result["image"] and (program := shutil.which(engine)):
                Engine(engine, program).ask("rmi", result["image"])
        remove_folder(entry)
        entry.with_suffix(".lock").unlink(missing_ok=True)


@asynccontextmanager
async def take_turn(entry: Path, progress: Callable[[str], None]) -> AsyncIterator[None]:
    """Attempts and batches start together, and only the first need do the work."""
    entry.parent.mkdir(0o700, exist_ok=True)
    with entry.with_suffix(".lock").open("w") as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            progress("Waiting for another run's setup")
            await asyncio.sleep(_WAIT_SECONDS)
        yield


def _load(entry: Path) -> Installed | None:
    with suppress(OSError, ValueError, TypeError):
        result = json.loads((entry / _RESULT).read_text())[1]
        found = Installed(**result | {name: Path(result[name]) for name in ("copy", "home")})
        return found if all(os.path.lexists(found.copy / path) for path in found.paths) else None
    return None
