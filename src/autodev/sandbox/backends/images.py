"""Getting an image, and getting a repository out of one."""

import asyncio
import hashlib
import os
import secrets
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import SandboxError
from autodev.sandbox.backends.container import Containers
from autodev.sandbox.backends.engine import Engine

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Build:
    dockerfile: Path
    context: Path
    options: Sequence[str] = ()


async def find_image(engine: Engine, name: str) -> str:
    """Its id, or nothing."""
    done = await run_in_thread(engine.ask, "image", "inspect", "--format={{.Id}}", "--", name)
    return "" if done.returncode else done.stdout.strip()


async def pull(engine: Engine, name: str, progress: Progress) -> str:
    """Returns its id. An image that is present is not pulled again."""
    if found := await find_image(engine, name):
        return found
    progress(f"Pulling {name}")
    failure = f"The image {name} is not here, and cannot be pulled. Check its name, or choose another with --image."
    await engine.work("pull", "--", name, failure=failure, progress=progress)
    return await find_image(engine, name)


async def build(engine: Engine, recipe: Build, source: Path, progress: Progress) -> str:
    """Returns its id. The engine's own cache makes a second build quick. `source` is the user's own file."""
    progress(f"Building the image of {source}")
    tag = f"autodev-build:{hashlib.sha256(os.fsencode(source)).hexdigest()[:16]}"
    arguments = ("build", f"--file={recipe.dockerfile}", f"--tag={tag}", *recipe.options, str(recipe.context))
    await engine.work(*arguments, failure=f"The image of {source} cannot be built. Correct it.", progress=progress)
    return await find_image(engine, tag)


async def working_folder(engine: Engine, image: str) -> str:
    return (
        await run_in_thread(engine.ask, "image", "inspect", "--format={{.Config.WorkingDir}}", image)
    ).stdout.strip()


async def copy_out(backend: Containers, image: str, folder: str, target: Path) -> None:
    """From a running container, as one that was only created would outlive a crash."""
    name, pipe = f"autodev-{secrets.token_hex(6)}", subprocess.PIPE
    holder = await asyncio.create_subprocess_exec(
        *backend.command(name, image), stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    assert holder.stdin
    assert holder.stdout
    try:
        holder.stdin.write(b"echo\n")
        if not await holder.stdout.readline():
            said = (await holder.communicate())[1].decode(errors="replace").strip()[-500:]
            raise SandboxError(f"The image does not start. It needs bash. {backend.name.title()} says: {said}")
        failure = f"{folder} is no git repository here, and is not in the image. Check -C, or run `git init` there."
        await backend.engine.work("cp", f"{name}:{folder}/.", target, failure=failure)
    finally:
        holder.stdin.close()
        await holder.wait()
