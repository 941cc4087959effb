import subprocess

import pytest

from autodev.workspace.git.objects import SnapshotStore
from autodev.workspace.repository_copy import RepositoryCopy


class EditableCopy(RepositoryCopy):
    """A run's copy with no run around it. There is no sandbox, so git cannot be used inside it."""

    def shell(self, script):
        """Run a test's script in the copy."""
        subprocess.run(["bash", "-ec", script], cwd=self.path, check=True)

    def files_changed_by(self, *scripts):
        """Run each script and take a snapshot after it, as a run's steps do. Return the paths in the patch."""
        for script in scripts:
            self.shell(script)
            tree = self.snapshots.take()
        return [change.path for change in self.trees.changes(self.base, tree)]


@pytest.fixture
def copy_of(tmp_path):
    """A function that makes the private copy of a project. A test calls it once."""

    def make_copy(project, hide=()):
        (tmp_path / "run").mkdir()
        return EditableCopy(project.path, ".", SnapshotStore(tmp_path / "run/trees"), tmp_path / "scratch", hide)

    return make_copy
