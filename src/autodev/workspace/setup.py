"""Running the setup commands on a fresh checkout, and finding what they made.

The results of setup, kept for later runs.
"""

import asyncio
import fcntl
import hashlib
import json
import os
import shutil
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from shlex import quote

from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.errors import SandboxError, SetupFailed
from autodev.core.system import remove_folder
from autodev.core.text import join_limited
from autodev.sandbox.backends.container import ContainerBackend
from autodev.sandbox.backends.engine import Engine
from autodev.sandbox.backends.images import find_image
from autodev.sandbox.environment import activation_script
from autodev.sandbox.protocol import Sandbox
from autodev.workspace import generated
from autodev.workspace.repository_copy import RepositoryCopy
from autodev.workspace.sandbox_factory import TOOL_CACHES, SandboxFactory, SandboxSpec, SetupResult

_COMMAND_SECONDS = 3600
_OUTPUT_BYTES = 3000
_FEW_FILES = 100
_LONG_AGO = (10**9, 10**9)  # a zip file can hold this date
_ONLY_FOR_DOWNLOADS = (".cache/pip", ".cache/uv", ".cache/go-build", ".npm/_logs")
_FIND_COPIES = """\
import glob, json, os, sys, urllib.parse
for note in (path for folder in sys.path if folder for path in glob.glob(folder + "/*.dist-info/direct_url.json")):
    source = json.load(open(note))
    is_copy = not source.get("dir_info", {"editable": True}).get("editable")
    if is_copy and (urllib.parse.unquote(source["url"]) + "/").startswith("file://" + os.getcwd() + "/"):
        print(os.path.basename(os.path.dirname(note)).split("-")[0])
"""
_RESULT = "result.json"
_UNUSED_SECONDS = 7 * 24 * 3600
_WAIT_SECONDS = 0.1


@dataclass(frozen=True)
class Setup:
    commands: Sequence[str]
    copy: RepositoryCopy
    site: SandboxSpec

    async def run(self, tree: str, folder: Path, image: str, progress: Callable[[str], None]) -> SetupResult:
        """Within the empty `folder`. A container is kept as `image`."""
        refused: dict[str, None] = {}

        def refuse(host: str) -> None:
            refused[host] = None
            self.site.policy.on_refusal(host)

        site = replace(self.site, policy=replace(self.site.policy, on_refusal=refuse))
        outfit, copy = (
            SandboxFactory(site, self.copy.repository, [], None),
            folder / self.copy.repository.name,
        )
        layout = await run_in_thread(self.copy.check_out, tree, copy, outfit)
        async with outfit.open(layout) as sandbox:
            for command in self.commands:
                progress(f"Setting up: {command}")
                refused.clear()
                await _run(sandbox, command, refused)
            await _refuse_copies(sandbox)
            if isinstance(site.backend, ContainerBackend):
                progress("Keeping what setup installed")
                await site.backend.commit(layout, image)
        paths = await run_in_thread(self._tidy, tree, copy)
        return SetupResult(copy, paths, layout.home, list(_in_home(layout.home)), image if site.image else "")

    def _tidy(self, tree: str, copy: Path) -> list[str]:
        """Returns what is new in `copy`."""
        files = set(self.copy.trees.files(tree))
        folders = {
            str(parent) for path in {os.path.dirname(path) for path in files} for parent in Path(path, "_").parents
        }
        made: list[str] = []
        for parent, subfolders, names in os.walk(copy):
            relative = {name: os.path.relpath(f"{parent}/{name}", copy) for name in (*subfolders, *names)}
            made += (path for path in relative.values() if path not in files and path not in folders and path != ".git")
            subfolders[:] = (name for name in subfolders if relative[name] in folders)
        for place in (copy / path for path in made if not (copy / path).is_symlink()):
            if place.name == "node_modules" and place.is_dir():
                for name in (name for name in TOOL_CACHES if not os.path.lexists(place / name)):
                    (place / name).mkdir()
            elif not generated.holds_dependencies(place):
                _backdate(place)
        return [part for path in made for part in _file_by_file(copy, path)]


async def _run(sandbox: Sandbox, command: str, refused: dict[str, None]) -> None:
    # Each time, as the command before may have made the environment.
    result = await sandbox.execute(
        f"{activation_script(sandbox.root, sandbox.root)}eval {quote(command)}", _COMMAND_SECONDS
    )
    incidents = await sandbox.drain_limit_notices(poll_now=True)
    if result.exit_code != 0:
        how = "ran for over an hour" if result.exit_code is None else f"failed with exit code {result.exit_code}"
        remedy = "Correct sandbox.setup. `resume` reads the rules again only if you pass them with --config."
        if refused:
            remedy = "To let setup reach it, pass " + " ".join(f"--allow-setup-host {host}" for host in refused)
        output = "".join(f"\n  {line}" for line in result.output.excerpt(_OUTPUT_BYTES).splitlines())
        raise SetupFailed(" ".join([f"The setup command `{command}` {how}.", *incidents, remedy]) + output)


async def _refuse_copies(sandbox: Sandbox) -> None:
    script = f"{activation_script(sandbox.root, sandbox.root)}python3 -c {quote(_FIND_COPIES)} 2>/dev/null"
    if names := (await sandbox.execute(script, 60)).output.excerpt(500).split():
        raise SetupFailed(
            f"Setup installed a copy of the repository's {join_limited(names)}, and the tests could import that and miss "
            "the patch. Install it with `pip install -e`."
        )


def _file_by_file(copy: Path, path: str) -> list[str]:
    """A small folder's files count singly, so that one that the agent adds there gets into the patch."""
    if (top := copy / path).is_symlink() or generated.holds_dependencies(top):
        return [path]
    walk = ((parent, name) for parent, subfolders, names in os.walk(top) for name in (*subfolders, *names))
    parts = [Path(*part) for part in islice(walk, _FEW_FILES + 1)]
    if len(parts) > _FEW_FILES or any(part.name == ".git" for part in parts):
        return [path]
    leaves = (part for part in parts if part.is_symlink() or not (part.is_dir() and any(part.iterdir())))
    return [str(leaf.relative_to(copy)) for leaf in leaves] or [path]


def _backdate(top: Path) -> None:
    """Setup's result outlives the source that it was built from, so a build tool must take it for stale."""
    os.utime(top, _LONG_AGO)
    for parent, _, names in os.walk(top):
        for name in names:
            os.utime(f"{parent}/{name}", _LONG_AGO, follow_symlinks=False)


def _in_home(home: Path) -> Iterator[str]:
    """Two levels down, so that a large cache does not make its neighbours read-only."""
    for top in home.iterdir():
        parts = [top] if top.is_symlink() or not top.is_dir() else list(top.iterdir())
        # A mount leaves an empty folder behind.
        kept = (part for part in parts if not part.is_dir() or any(names for _, _, names in os.walk(part)))
        yield from (path for part in kept if (path := str(part.relative_to(home))) not in _ONLY_FOR_DOWNLOADS)


@dataclass(frozen=True)
class SetupCache:
    folder: Path

    def entry(self, key: object) -> Path:
        return self.folder / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]

    async def install(self, setup: Setup, tree: str, entry: Path, progress: Callable[[str], None]) -> SetupResult:
        backend = setup.site.backend
        async with acquire_lock(entry, progress):
            if (found := _load(entry)) and (
                not isinstance(backend, ContainerBackend) or await find_image(backend.engine, found.image)
            ):
                (entry / _RESULT).touch()
                return found
            await run_in_thread(self.expire)
            await run_in_thread(remove_folder, entry)
            (entry / "work").mkdir(parents=True)
            try:
                installed = await setup.run(tree, entry / "work", f"autodev-setup:{entry.name}", progress)
            except BaseException:
                await shielded(run_in_thread(remove_folder, entry))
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
                Engine(engine, program).run("rmi", result["image"])
        remove_folder(entry)
        entry.with_suffix(".lock").unlink(missing_ok=True)


@asynccontextmanager
async def acquire_lock(entry: Path, progress: Callable[[str], None]) -> AsyncIterator[None]:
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


def _load(entry: Path) -> SetupResult | None:
    with suppress(OSError, ValueError, TypeError):
        result = json.loads((entry / _RESULT).read_text())[1]
        found = SetupResult(**result | {name: Path(result[name]) for name in ("copy", "home")})
        return found if all(os.path.lexists(found.copy / path) for path in found.paths) else None
    return None
