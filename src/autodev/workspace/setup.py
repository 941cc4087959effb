"""Installing a project's dependencies: running the setup commands once, and caching what they made for later runs."""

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
from autodev.core.system import remove_folder, write_atomically
from autodev.core.text import join_limited
from autodev.sandbox.backends.container import ContainerBackend
from autodev.sandbox.backends.engine import Engine
from autodev.sandbox.backends.images import find_image
from autodev.sandbox.environment import activation_script
from autodev.sandbox.protocol import Backend, Sandbox
from autodev.workspace import generated
from autodev.workspace.repository_copy import RepositoryCopy
from autodev.workspace.sandbox_factory import TOOL_CACHES, SandboxFactory, SandboxSpec, SetupResult

_COMMAND_TIMEOUT_SECONDS = 3600
_MAX_OUTPUT_BYTES = 3000
_MAX_FILES_LISTED_SINGLY = 100
_OLD_TIMESTAMP = 10**9  # in 2001, as a zip file cannot hold a date before 1980
_NOT_NEEDED_AFTER_SETUP = (".cache/pip", ".cache/uv", ".cache/go-build", ".npm/_logs")
# Prints each package that was installed from the current folder without `-e`.
_FIND_INSTALLED_COPIES = """\
import glob, json, os, sys, urllib.parse
for note in (path for folder in sys.path if folder for path in glob.glob(folder + "/*.dist-info/direct_url.json")):
    source = json.load(open(note))
    is_copy = not source.get("dir_info", {"editable": True}).get("editable")
    if is_copy and (urllib.parse.unquote(source["url"]) + "/").startswith("file://" + os.getcwd() + "/"):
        print(os.path.basename(os.path.dirname(note)).split("-")[0])
"""
_RESULT_FILE = "result.json"
_MAX_UNUSED_SECONDS = 7 * 24 * 3600
_LOCK_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Setup:
    """The setup commands, the repository that they are for, and the sandbox in which they run."""

    commands: Sequence[str]
    copy: RepositoryCopy
    spec: SandboxSpec

    async def run(self, tree: str, folder: Path, image: str, progress: Callable[[str], None]) -> SetupResult:
        """Run the commands on a checkout of `tree` in the empty `folder`. A container is saved as `image`."""
        refused_hosts: dict[str, None] = {}  # an ordered set

        def on_refusal(host: str) -> None:
            refused_hosts[host] = None
            self.spec.policy.on_refusal(host)

        spec = replace(self.spec, policy=replace(self.spec.policy, on_refusal=on_refusal))
        factory = SandboxFactory(spec, self.copy.repository, ignored=[], installed=None)
        checkout = folder / self.copy.repository.name
        layout = await run_in_thread(self.copy.check_out, tree, checkout, factory)
        async with factory.open(layout) as sandbox:
            for command in self.commands:
                progress(f"Setting up: {command}")
                refused_hosts.clear()
                await _run_command(sandbox, command, refused_hosts, keeps_ci="CI" in spec.policy.variables)
            await _refuse_installed_copies(sandbox)
            if isinstance(spec.backend, ContainerBackend):
                progress("Keeping what setup installed")
                await spec.backend.commit(layout, image)
        return SetupResult(
            copy=checkout,
            paths=await run_in_thread(self._collect_new_paths, tree, checkout),
            home=layout.home,
            home_paths=list(_paths_in_home(layout.home)),
            image=image if spec.image else "",
        )

    def _collect_new_paths(self, tree: str, checkout: Path) -> list[str]:
        """Prepare what the commands made in `checkout` for use in other copies, and return its paths."""
        new_paths = _find_new_paths(checkout, tracked_files=set(self.copy.trees.files(tree)))
        for path in new_paths:
            _prepare_for_reuse(checkout / path)
        return [part for path in new_paths for part in _split_small_folder(checkout, path)]


@dataclass(frozen=True)
class SetupCache:
    """The results of setup. Each entry is a folder, with a lock file beside it."""

    folder: Path

    def entry(self, key: object) -> Path:
        """Return the folder for `key`, which is JSON data of all that the result depends on."""
        return self.folder / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]

    async def install(self, setup: Setup, tree: str, entry: Path, progress: Callable[[str], None]) -> SetupResult:
        """Return the result in `entry`. If it has none that is complete, run `setup` first."""
        backend = setup.spec.backend
        async with acquire_lock(entry, progress):
            cached = _read_result(entry)
            if cached and await _image_exists(backend, cached.image):
                (entry / _RESULT_FILE).touch()  # `expire` goes by this time
                return cached
            await run_in_thread(self.expire)
            await run_in_thread(remove_folder, entry)
            (entry / "work").mkdir(parents=True)
            try:
                installed = await setup.run(tree, entry / "work", f"autodev-setup:{entry.name}", progress)
            except BaseException:
                await shielded(run_in_thread(remove_folder, entry))
                raise
            write_atomically(entry / _RESULT_FILE, json.dumps([backend.name, asdict(installed)], default=str).encode())
            return installed

    def expire(self) -> None:
        """Remove the entries that no run has used for a week. This blocks."""
        for lock in self.folder.glob("*.lock"):
            entry = lock.with_suffix("")
            with suppress(OSError):  # another run may be removing it too
                last_used = lock.stat().st_mtime
                if (entry / _RESULT_FILE).exists():
                    last_used = max(last_used, (entry / _RESULT_FILE).stat().st_mtime)
                if time.time() - last_used > _MAX_UNUSED_SECONDS:
                    self.remove(entry)

    def remove(self, entry: Path) -> None:
        """Remove an entry, its lock file and its container image. This blocks."""
        # The folder must go even if its setup never finished, or the container engine is not running.
        with suppress(OSError, ValueError, SandboxError):
            engine, result = json.loads((entry / _RESULT_FILE).read_text())
            (entry / _RESULT_FILE).unlink()
            if result["image"] and (program := shutil.which(engine)):
                Engine(engine, program).run("rmi", result["image"])
        remove_folder(entry)
        entry.with_suffix(".lock").unlink(missing_ok=True)


@asynccontextmanager
async def acquire_lock(entry: Path, progress: Callable[[str], None]) -> AsyncIterator[None]:
    """Lock a cache entry against other runs. Attempts and batches start together, and only one need do the work."""
    entry.parent.mkdir(mode=0o700, exist_ok=True)
    with entry.with_suffix(".lock").open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                progress("Waiting for another run's setup")
                await asyncio.sleep(_LOCK_POLL_SECONDS)
        yield


async def _run_command(sandbox: Sandbox, command: str, refused_hosts: dict[str, None], keeps_ci: bool) -> None:
    """Run one setup command, and raise SetupFailed if it fails. The proxy fills `refused_hosts` meanwhile."""
    # The environment is activated each time, as the command before may have made it.
    script = activation_script(sandbox.root, sandbox.root)
    # With CI set, package managers refuse a dependency that a patch adds and could not lock.
    if not keeps_ci:
        script += "unset CI\n"
    script += f"eval {quote(command)}"
    result = await sandbox.execute(script, _COMMAND_TIMEOUT_SECONDS)
    limit_notices = await sandbox.drain_limit_notices(poll_now=True)
    if result.exit_code == 0:
        return
    failure = "ran for over an hour" if result.exit_code is None else f"failed with exit code {result.exit_code}"
    if refused_hosts:
        advice = "To let setup reach it, pass " + " ".join(f"--allow-setup-host {host}" for host in refused_hosts)
    else:
        advice = "Correct sandbox.setup. `resume` reads the rules again only if you pass them with --config."
    output = "".join(f"\n  {line}" for line in result.output.excerpt(_MAX_OUTPUT_BYTES).splitlines())
    raise SetupFailed(" ".join([f"The setup command `{command}` {failure}.", *limit_notices, advice]) + output)


async def _refuse_installed_copies(sandbox: Sandbox) -> None:
    """Raise SetupFailed if the commands installed a copy of the project, which no patch would change."""
    script = f"{activation_script(sandbox.root, sandbox.root)}python3 -c {quote(_FIND_INSTALLED_COPIES)} 2>/dev/null"
    result = await sandbox.execute(script, 60)
    if names := result.output.excerpt(500).split():
        raise SetupFailed(
            f"Setup installed a copy of the repository's {join_limited(names)}, and the tests could import that and "
            "miss the patch. Install it with `pip install -e`."
        )


def _find_new_paths(checkout: Path, tracked_files: set[str]) -> list[str]:
    """Return the paths in `checkout` that are not tracked. A new folder stands for all that is in it."""
    tracked_folders: set[str] = set()
    for folder in {os.path.dirname(path) for path in tracked_files}:
        tracked_folders.add(folder)
        tracked_folders.update(map(str, Path(folder).parents))
    new_paths = []
    for parent, subfolders, names in os.walk(checkout):
        paths = {name: os.path.relpath(f"{parent}/{name}", checkout) for name in (*subfolders, *names)}
        for path in paths.values():
            if path not in tracked_files and path not in tracked_folders and path != ".git":
                new_paths.append(path)
        subfolders[:] = [name for name in subfolders if paths[name] in tracked_folders]
    return new_paths


def _prepare_for_reuse(path: Path) -> None:
    """Give node_modules the folders on which tool caches are mounted, and date build products back."""
    if path.is_symlink():
        return  # it could lead anywhere on the host
    if path.name == "node_modules" and path.is_dir():
        for name in TOOL_CACHES:
            if not os.path.lexists(path / name):
                (path / name).mkdir()
    elif not generated.holds_dependencies(path):
        _backdate(path)


def _backdate(top: Path) -> None:
    """Make files look old. They outlive the source that they were built from, so a build must take them for stale."""
    times = (_OLD_TIMESTAMP, _OLD_TIMESTAMP)
    os.utime(top, times)
    for parent, _, names in os.walk(top):
        for name in names:
            os.utime(f"{parent}/{name}", times, follow_symlinks=False)


def _split_small_folder(checkout: Path, path: str) -> list[str]:
    """List a small folder's files singly, so that one that the agent adds there gets into the patch.

    Any other path is returned as it is.
    """
    top = checkout / path
    if top.is_symlink() or generated.holds_dependencies(top):
        return [path]
    walk = (Path(parent, name) for parent, subfolders, names in os.walk(top) for name in (*subfolders, *names))
    parts = list(islice(walk, _MAX_FILES_LISTED_SINGLY + 1))
    if not parts or len(parts) > _MAX_FILES_LISTED_SINGLY or any(part.name == ".git" for part in parts):
        return [path]
    return [str(part.relative_to(checkout)) for part in parts if not _is_folder_with_entries(part)]


def _is_folder_with_entries(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir() and any(path.iterdir())


def _paths_in_home(home: Path) -> Iterator[str]:
    """Yield what setup left in its home folder, two levels down, so that a large cache is mounted by itself."""
    for top in home.iterdir():
        parts = [top] if top.is_symlink() or not top.is_dir() else list(top.iterdir())
        for part in parts:
            if part.is_dir() and not any(names for _, _, names in os.walk(part)):
                continue  # a mount leaves an empty folder behind
            path = str(part.relative_to(home))
            if path not in _NOT_NEEDED_AFTER_SETUP:
                yield path


def _read_result(entry: Path) -> SetupResult | None:
    """Return an entry's result, or None if it is missing, damaged or has lost files, so that setup must run again."""
    try:
        _, fields = json.loads((entry / _RESULT_FILE).read_text())
        result = SetupResult(**fields | {"copy": Path(fields["copy"]), "home": Path(fields["home"])})
    except (OSError, ValueError, TypeError):
        return None
    is_complete = all(os.path.lexists(result.copy / path) for path in result.paths)
    return result if is_complete else None


async def _image_exists(backend: Backend, image: str) -> bool:
    """Tell whether the engine still has a result's image. A backend without containers needs none."""
    if not isinstance(backend, ContainerBackend):
        return True
    return bool(await find_image(backend.engine, image))
