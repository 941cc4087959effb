"""Building a task from a source archive and a recipe, once for each machine.

pip runs on the host, as it would for the user. The recipe's own commands run in the sandbox.
"""

import hashlib
import os
import shutil
from pathlib import Path

from autodev.batch.archives import start_history
from autodev.batch.folder import digest_of
from autodev.batch.jobs import BrokenEnvironment
from autodev.core.concurrency import run_in_thread, run_program
from autodev.core.settings import Settings
from autodev.core.system import remove_folder
from autodev.evals.swebench.instance import Instance
from autodev.runs.environment import sandbox_on_folder
from autodev.store.store import Store
from autodev.workspace.from_image import sanitize_git_dir
from autodev.workspace.setup import acquire_lock

_INSTALL_SECONDS = 1800
_UNPACK = "mkdir /tmp/x && python -m {module} -e /tmp/source /tmp/x && cp -a /tmp/x/*/. ."


async def build(task: Instance, settings: Settings, scratch: Path) -> Path:
    """Returns a repository of one commit, with the project installed in its `.venv`."""
    entry = Store.from_environment().recipes / digest_of(
        [task.sdist, task.sdist_sha256, task.python, task.pip, task.install]
    )
    repository, mark = entry / "testbed", entry / "built"
    async with acquire_lock(entry, lambda _: None):
        if not (mark.exists() and (repository / ".venv/bin/python").exists()):
            await run_in_thread(remove_folder, entry)
            repository.mkdir(parents=True)
            await _install(task, await _download(task, repository, scratch), repository, settings, scratch)
            await run_in_thread(_commit, repository, scratch / "planted-git")
        mark.touch()
    return repository


async def _download(task: Instance, repository: Path, scratch: Path) -> Path:
    if not (python := shutil.which(f"python{task.python}")):
        raise BrokenEnvironment(f"Its recipe needs python{task.python} on PATH. Install that.")

    async def host(*command: str | Path, **variables: str) -> None:
        code, output = await run_program(command, scratch, os.environ | variables)
        if code:
            raise BrokenEnvironment(
                f"Its environment cannot be built: `{' '.join(map(str, command[1:4]))}` failed.\n{output}"
            )

    await host(python, "-m", "venv", repository / ".venv", PYENV_VERSION=task.python)
    pip = (repository / ".venv/bin/python", "-m", "pip")
    if task.pip:
        await host(*pip, "install", "--quiet", *task.pip)
    # With its hash, pip checks the archive before it runs any of it.
    (wanted := scratch / "source.txt").write_text(f"{task.sdist} --hash=sha256:{task.sdist_sha256}\n")
    only_source = ("--no-deps", "--no-binary=:all:", "--no-build-isolation")
    await host(*pip, "download", "--quiet", *only_source, "--dest", scratch / "source", "-r", wanted)
    (archive,) = (scratch / "source").iterdir()
    if hashlib.sha256(archive.read_bytes()).hexdigest() != task.sdist_sha256:
        raise BrokenEnvironment(f"{archive.name} does not have the recipe's checksum.")
    return archive


async def _install(task: Instance, archive: Path, repository: Path, settings: Settings, scratch: Path) -> None:
    unpack = _UNPACK.format(module="zipfile" if archive.suffix == ".zip" else "tarfile")
    async with sandbox_on_folder(repository, settings, scratch) as sandbox:
        await sandbox.write("/tmp/source", archive.read_bytes())
        for command in (unpack, task.install):
            if (result := await sandbox.execute(command, _INSTALL_SECONDS)).exit_code != 0:
                raise BrokenEnvironment(
                    f"Its environment cannot be built: `{command}` failed.\n{result.output.excerpt(1000)}"
                )


def _commit(repository: Path, spare: Path) -> None:
    sanitize_git_dir(repository, spare)
    start_history(repository, ".", *(f":(exclude,glob)**/{name}/**" for name in (".venv", "__pycache__", "*.egg-info")))
