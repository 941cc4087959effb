"""Finds, pulls and builds container images, and copies a repository out of one."""

import hashlib
import os
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from autodev.core.concurrency import run_in_thread, start_process
from autodev.core.errors import SandboxError
from autodev.sandbox.backends.container import ContainerBackend, new_container_name
from autodev.sandbox.backends.engine import Engine

Progress = Callable[[str], None]


@dataclass(frozen=True)
class ImageBuild:
    """How to build an image from a Dockerfile."""

    dockerfile: Path
    context: Path
    options: Sequence[str] = ()  # more arguments for `docker build`


async def find_image(engine: Engine, name: str) -> str:
    """Return the image's id, or an empty string if the engine does not have it."""
    result = await run_in_thread(engine.run, "image", "inspect", "--format={{.Id}}", "--", name)
    return result.stdout.strip() if result.returncode == 0 else ""


async def pull(engine: Engine, name: str, progress: Progress) -> str:
    """Pull an image unless it is present, and return its id."""
    if found := await find_image(engine, name):
        return found
    progress(f"Pulling {name}")
    failure = f"The image {name} is not here, and cannot be pulled. Check its name, or choose another with --image."
    await engine.run_with_progress("pull", "--", name, failure=failure, progress=progress)
    return await find_image(engine, name)


async def build(engine: Engine, recipe: ImageBuild, source: Path, progress: Progress) -> str:
    """Build an image and return its id. The engine's cache makes a second build quick.

    `source` is the user's Dockerfile or devcontainer file. It names the image, in messages and in its tag.
    """
    progress(f"Building the image of {source}")
    tag = f"autodev-build:{hashlib.sha256(os.fsencode(source)).hexdigest()[:16]}"
    arguments = ("build", f"--file={recipe.dockerfile}", f"--tag={tag}", *recipe.options, str(recipe.context))
    await engine.run_with_progress(
        *arguments, failure=f"The image of {source} cannot be built. Correct it.", progress=progress
    )
    return await find_image(engine, tag)


async def working_folder(engine: Engine, image: str) -> str:
    """Return the image's `WORKDIR`, or an empty string if it has none."""
    result = await run_in_thread(engine.run, "image", "inspect", "--format={{.Config.WorkingDir}}", image)
    return result.stdout.strip()


async def copy_out(backend: ContainerBackend, image: str, folder: str, target: Path) -> None:
    """Copy the contents of an image's `folder` to `target` on the host.

    They come from a running container, which ends with its input. One that was only created would outlive a crash.
    """
    name = new_container_name()
    container = await start_process(
        *backend.run_command(name, image),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert container.stdin
    assert container.stdout
    try:
        # The container is running once its bash answers.
        container.stdin.write(b"echo\n")
        if not await container.stdout.readline():
            _, stderr = await container.communicate()
            message = stderr.decode(errors="replace").strip()[-500:]
            raise SandboxError(f"The image does not start. It needs bash. {backend.name.title()} says: {message}")
        failure = f"{folder} is no git repository here, and is not in the image. Check -C, or run `git init` there."
        await backend.engine.run_with_progress("cp", f"{name}:{folder}/.", target, failure=failure)
    finally:
        container.stdin.close()
        await container.wait()
