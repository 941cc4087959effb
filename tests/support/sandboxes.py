"""A workspace with no run around it, for tests of what a sandbox holds."""

import asyncio
import tempfile
from pathlib import Path

from autodev.sandbox.backends.bwrap import Bubblewrap
from autodev.sandbox.protocol import SandboxPolicy
from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.repository_copy import RepositoryCopy
from autodev.workspace.sandbox_factory import SandboxSpec
from autodev.workspace.workspace import Workspace


def workspace_of(project, tmp_path):
    """Copy the project's files as they are, into a workspace whose sandboxes use bubblewrap."""
    scratch = Path(tempfile.mkdtemp(dir=tmp_path))
    copy = RepositoryCopy(project.path, ".", SnapshotStore(scratch / "trees"), scratch)
    return Workspace(copy, SandboxSpec(Bubblewrap(scratch), SandboxPolicy(), project.path))


def printed(workspace, command, tree=None, package=None):
    """Run a command in a clean copy, by default of the base, and return its output."""

    async def run():
        async with workspace.open_clean(tree or workspace.base, package=package) as sandbox:
            return (await sandbox.execute(command, 120)).output.excerpt(5000).strip()

    return asyncio.run(run())
