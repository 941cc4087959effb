"""`--sandbox none`: commands run in the private copy, with all of the user's rights."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from autodev.sandbox.environment import UNATTENDED
from autodev.sandbox.protocol import Layout, Sandbox
from autodev.sandbox.supervisor import supervise
from autodev.sandbox.toolchains import find_toolchains
from autodev.sandbox.verbs import ShellSandbox


class Unconfined:
    name = "none"
    overlays = False

    def __init__(self, scratch: Path) -> None:
        """There is nothing to try out."""

    @asynccontextmanager
    async def open(self, layout: Layout) -> AsyncIterator[Sandbox]:
        pipes, tmp = layout.scratch / "pipes", layout.scratch / "tmp"
        pipes.mkdir()
        tmp.mkdir()
        for mount in layout.mounts:
            if (target := layout.copy / mount.target) != mount.source:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.symlink_to(mount.source)

        toolchains = find_toolchains(layout.repository, layout.folder)
        folder = layout.copy / layout.folder
        # The copy cannot take the repository's path, so an editable install would import the user's files instead.
        sources = dict.fromkeys(str(path / part) for path in (folder, layout.copy) for part in ("src", "."))
        projects_own = [str(path) for path in toolchains.search_path if path.is_relative_to(layout.repository)]
        environment = {
            **UNATTENDED,
            **toolchains.variables,
            "HOME": str(Path.home()),
            "TMPDIR": str(tmp),
            "PATH": os.pathsep.join([*projects_own, *os.get_exec_path()]),
            "PYTHONPATH": os.pathsep.join(sources),
        }
        async with supervise([], environment, pipes, str(pipes), str(folder)) as supervisor:
            yield ShellSandbox(supervisor.connect, supervisor.family, str(layout.copy), str(folder), str(tmp), False)
