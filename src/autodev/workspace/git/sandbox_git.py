"""The `.git` that commands find in a copy. It shows the user's history read-only, and has no way to change theirs."""

import os
import shutil
import stat
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from autodev.core.system import atomic_replacement
from autodev.sandbox.protocol import Mount
from autodev.workspace.git.client import as_lines
from autodev.workspace.git.objects import SnapshotStore, create_git_directory
from autodev.workspace.git.repository import History
from autodev.workspace.unlock import unlock

_MOUNTED_OBJECTS = "lent"  # the folder of `.git` in which the host's object folders are mounted
# These are set up afresh in each copy, or could make git run a program or wait.
_NOT_SAVED = (_MOUNTED_OBJECTS, "config", "hooks", "info", "objects/info", "shallow")
_MAX_SAVED_BYTES = 256 * 2**20


class SandboxGitDir:
    """A template for the `.git` of each copy, and the read-only mounts that hold its objects."""

    def __init__(
        self, repository: Path, history: History, trees: SnapshotStore, base: str, template: Path, index: Path
    ) -> None:
        """Build the template at `template`. `base` is the run's first tree, and `index` is a git index of it."""
        self._template = template
        object_folders = [trees.path / "objects", *history.object_folders]
        mount_points = [f"{_MOUNTED_OBJECTS}/{number}" for number in range(len(object_folders))]
        self.mounts = [
            Mount(folder, f".git/{point}") for folder, point in zip(object_folders, mount_points, strict=True)
        ]
        # Object folders name each other by their paths on the host, and git complains if one is missing.
        for folder in history.object_folders:
            if not folder.is_relative_to(repository):
                self.mounts.append(Mount(folder, str(folder)))

        create_git_directory(template, history, alternates=(f"../{point}" for point in mount_points))
        shutil.copy2(index, template / "index")
        self.start = _starting_commit(trees, history, base)
        self.tips = frozenset([self.start, *(line.partition(" ")[0] for line in history.refs.splitlines())])
        self._write_refs(history)

    def copy_into(self, copy: Path) -> None:
        shutil.copytree(self._template, copy / ".git")

    def _write_refs(self, history: History) -> None:
        """Give the template the user's branches and tags, with HEAD at the starting commit."""
        (self._template / "packed-refs").write_bytes(as_lines([history.refs]) if history.refs else b"")
        if history.branch:
            (self._template / "HEAD").write_bytes(os.fsencode(f"ref: {history.branch}\n"))
            branch_file = self._template / history.branch
            branch_file.parent.mkdir(parents=True, exist_ok=True)
            branch_file.write_text(f"{self.start}\n")
        else:
            (self._template / "HEAD").write_text(f"{self.start}\n")


def _starting_commit(trees: SnapshotStore, history: History, base: str) -> str:
    """Return the user's HEAD, or a commit of their uncommitted work on top of it.

    With that commit, `git diff` shows the agent's changes alone. And `git reset --hard` or `git stash` returns to
    where the user was, instead of putting a revert of their work in the patch.
    """
    head = history.head
    if head and (history.head_tree or trees.tree_of(head)) == base:
        return head
    parent = ("-p", head) if head else ()
    return trees.git.line("commit-tree", *parent, "-m", "Uncommitted work at the start of the run", base)


def save_git_state(copy: Path, archive: Path) -> None:
    """Save the agent's commits, branches and stashes for `resume`. In an archive, no git on the host acts on them."""
    git_dir = copy / ".git"
    unlock(git_dir)
    sizes = _files_to_save(git_dir)
    if "HEAD" not in sizes or sum(sizes.values()) > _MAX_SAVED_BYTES:
        archive.unlink(missing_ok=True)
        return
    with (
        atomic_replacement(archive) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_file,
    ):
        for path in sizes:
            zip_file.writestr(path, (git_dir / path).read_bytes())


def restore_git_state(copy: Path, archive: Path) -> bool:
    """Unpack what `save_git_state` saved, if anything, over a copy's fresh `.git`. Return False if it is damaged."""
    if not archive.exists():
        return True
    if not _is_whole(archive):
        return False
    # A loose ref of the template's would outrank one that the agent has packed.
    shutil.rmtree(copy / ".git/refs/heads")
    with zipfile.ZipFile(archive) as zip_file:
        zip_file.extractall(copy / ".git")
    return True


def _is_whole(archive: Path) -> bool:
    try:
        with zipfile.ZipFile(archive) as zip_file:
            return zip_file.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return False


def _files_to_save(git_dir: Path) -> dict[str, int]:
    """Return the size of each regular file that is safe to save. A link could lead to a file of the host's."""
    if git_dir.is_symlink():
        return {}
    sizes = {}
    for folder, subfolders, names in os.walk(git_dir):
        subfolders[:] = [name for name in subfolders if os.path.relpath(f"{folder}/{name}", git_dir) not in _NOT_SAVED]
        for name in names:
            path = os.path.relpath(f"{folder}/{name}", git_dir)
            if path in _NOT_SAVED or path.endswith(".lock") or not path.isprintable():
                continue
            with suppress(OSError):  # the agent may have taken away a folder's permissions
                status = (git_dir / path).lstat()
                if stat.S_ISREG(status.st_mode) and os.access(git_dir / path, os.R_OK):
                    sizes[path] = status.st_size
    return sizes
