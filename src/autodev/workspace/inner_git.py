"""The `.git` that commands find in a copy: the user's history, lent read-only, and no way back to it."""

import os
import shutil
import stat
import zipfile
from contextlib import suppress
from pathlib import Path

from autodev.sandbox.protocol import Mount
from autodev.workspace.repository import History
from autodev.workspace.trees import Trees, create_git_directory

# Not the agent's to keep: what is set up afresh in each copy, and what could make git run a program or wait.
_NOT_KEPT = ("lent", "config", "hooks", "info", "objects/info", "shallow")
_MOST_KEPT_BYTES = 256 * 2**20


class InnerGit:
    def __init__(
        self, repository: Path, history: History, trees: Trees, base: str, template: Path, index: Path
    ) -> None:
        folders = [trees.path / "objects", *history.object_folders]
        self.mounts = [Mount(folder, f".git/lent/{number}") for number, folder in enumerate(folders)]
        # Object folders name each other by their paths on the host, and git complains if one is missing.
        elsewhere = (folder for folder in history.object_folders if not folder.is_relative_to(repository))
        self.mounts += (Mount(folder, str(folder)) for folder in elsewhere)
        self._template = template
        create_git_directory(template, history, (f"../lent/{number}" for number in range(len(folders))))
        self.use_index(index)

        # The user's uncommitted work becomes a commit here. So `git diff` shows the agent's changes alone, and
        # `git reset --hard` or `git stash` returns to where the user was, instead of putting a revert in the patch.
        head = history.head
        if not head or trees.tree_of(head) != base:
            parent = ("-p", head) if head else ()
            head = trees.git.line("commit-tree", *parent, "-m", "Uncommitted work at the start of the run", base)
        self.start = head
        (template / "packed-refs").write_bytes(os.fsencode(history.refs and history.refs + "\n"))
        (template / "HEAD").write_bytes(os.fsencode(f"ref: {history.branch}\n" if history.branch else f"{head}\n"))
        if history.branch:
            (template / history.branch).parent.mkdir(parents=True, exist_ok=True)
            (template / history.branch).write_text(f"{head}\n")

    def use_index(self, index: Path, *copies: Path) -> None:
        for git in (self._template, *(copy / ".git" for copy in copies)):
            shutil.copy2(index, git / "index")

    def copy_into(self, copy: Path) -> None:
        shutil.copytree(self._template, copy / ".git")


def keep_git_state(copy: Path, archive: Path) -> None:
    """The agent's commits, branches and stashes, for `resume`. In an archive, no git of the host's can act on them."""
    files, size = [], 0
    git = copy / ".git"
    for folder, subfolders, names in () if git.is_symlink() else os.walk(git):
        subfolders[:] = (name for name in subfolders if os.path.relpath(f"{folder}/{name}", git) not in _NOT_KEPT)
        for name in (os.path.relpath(f"{folder}/{name}", git) for name in names):
            with suppress(OSError):
                found = (git / name).lstat()
                if stat.S_ISREG(found.st_mode) and name not in _NOT_KEPT and not name.endswith(".lock"):
                    files += [name] * (name.isprintable() and os.access(git / name, os.R_OK))
                    size += found.st_size
    if "HEAD" not in files or size > _MOST_KEPT_BYTES:
        archive.unlink(missing_ok=True)
        return
    with zipfile.ZipFile(staged := archive.with_suffix(".part"), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as kept:
        for name in files:
            kept.writestr(name, (git / name).read_bytes())
    staged.replace(archive)


def restore_git_state(copy: Path, archive: Path) -> None:
    if archive.exists():
        # A loose ref of the template's would outrank one that the agent has packed.
        shutil.rmtree(copy / ".git/refs/heads")
        with zipfile.ZipFile(archive) as kept:
            kept.extractall(copy / ".git")
