"""Finding the project's environment wherever the host keeps it, and activating it in the sandbox."""

import asyncio
import subprocess
import sys

import pytest

from support.sandboxes import workspace_of


def make_venv(folder, source=None):
    """Create a virtual environment. With `source`, it imports from that folder, as after an editable install."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    if source:
        (packages / "editable.pth").write_text(f"{source}\n")
    return packages


def printed(workspace, command, **options):
    async def run():
        async with workspace.open_clean(workspace.base, **options) as sandbox:
            return (await sandbox.execute(command, 60)).output.excerpt(5000).strip()

    return asyncio.run(run())


@pytest.mark.usefixtures("either_bwrap")
def test_a_packages_environment_is_activated_while_commands_start_in_the_runs_folder(project, tmp_path):
    project.commit({".gitignore": ".venv/\n", "pkg/src/mod.py": "print('copy')\n"})
    make_venv(project / ".venv")
    make_venv(project / "pkg/.venv", source=project / "pkg/src")
    workspace = workspace_of(project, tmp_path)
    project.write({"pkg/src/mod.py": "print('host')\n"})
    lines = printed(workspace, "pwd; echo $VIRTUAL_ENV; python3 -m mod", package="pkg").splitlines()
    assert lines == [str(project.path), str(project / "pkg/.venv"), "copy"]
