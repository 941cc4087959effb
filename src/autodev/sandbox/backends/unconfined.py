"""`--sandbox none`: commands run in the private copy, with all of the user's rights."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from autodev.core.system import IS_LINUX
from autodev.sandbox.environment import UNATTENDED, activation, exporting
from autodev.sandbox.protocol import MountLayout, Sandbox, SandboxPolicy
from autodev.sandbox.shell_sandbox import ShellSandbox
from autodev.sandbox.supervisor import LaunchSpec, supervise
from autodev.sandbox.toolchains import find_toolchains

# `&` and nohup make AutoDev ignore signals. Every test inside would inherit that, and bash cannot undo it.
WITH_DEFAULT_SIGNALS = ("/usr/bin/env", "--default-signal") if IS_LINUX else ()


class Unconfined:
    name = "none"
    overlays = False

    @asynccontextmanager
    async def open(self, layout: MountLayout, policy: SandboxPolicy) -> AsyncIterator[Sandbox]:
        pipes, tmp = layout.scratch / "pipes", layout.scratch / "tmp"
        pipes.mkdir()
        tmp.mkdir()
        for mount in layout.mounts:
            if (target := layout.copy / mount.target) != mount.source and mount.access != "write":
                target.parent.mkdir(parents=True, exist_ok=True)
                target.symlink_to(mount.source)

        toolchains = find_toolchains(layout.repository, layout.folder)
        root, folder = str(layout.copy), str(layout.copy / layout.folder)
        # The copy cannot take the repository's path, so an editable install would import the user's files instead.
        sources = dict.fromkeys(str(Path(path, part)) for path in (folder, root) for part in ("src", "."))
        environment = {
            **UNATTENDED,
            **toolchains.variables,
            "HOME": str(Path.home()),
            "SHELL": "/bin/bash",
            "TMPDIR": str(tmp),
            "PATH": os.pathsep.join(os.get_exec_path()),
            "PYTHONPATH": os.pathsep.join(sources),
        }
        script = exporting(policy.variables) + activation(root, folder)
        launch = LaunchSpec(
            [*WITH_DEFAULT_SIGNALS, "bash", "--norc"], environment, script, pipes, str(pipes), root, folder
        )
        async with supervise(launch, policy, confined=False) as supervisor:
            yield ShellSandbox(supervisor, _no_incidents, policy.output_mb, root, folder, str(tmp), False)


async def _no_incidents(look_now: bool) -> list[str]:
    return []
