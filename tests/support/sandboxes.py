"""A workspace with no run around it, for tests of what a sandbox holds."""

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
