"""The `.git` that commands find in a copy: the user's history, lent read-only, and no way back to it."""

import os
import shutil
from pathlib import Path

from autodev.sandbox.protocol import Mount
from autodev.workspace.repository import History
from autodev.workspace.trees import Trees, create_git_directory


class InnerGit:
    def __init__(self, repository: Path, history: History, trees: Trees, base: str, template: Path) -> None:
        folders = [trees.path / "objects", *history.object_folders]
        self.mounts = [Mount(folder, f".git/lent/{number}") for number, folder in enumerate(folders)]
        # Object folders name each other by their paths on the host, and git complains if one is missing.
        elsewhere = (folder for folder in history.object_folders if not folder.is_relative_to(repository))
        self.mounts += (Mount(folder, str(folder)) for folder in elsewhere)
        self._template = template
        create_git_directory(template, history, (f"../lent/{number}" for number in range(len(folders))))
        shutil.copy2(trees.path / "index", template)

        # The user's uncommitted work becomes a commit here. So `git diff` shows the agent's changes alone, and
        # `git reset --hard` or `git stash` returns to where the user was, instead of putting a revert in the patch.
        head = history.head
        if not head or trees.git.line("rev-parse", f"{head}^{{tree}}") != base:
            parent = ("-p", head) if head else ()
            head = trees.git.line("commit-tree", *parent, "-m", "Uncommitted work at the start of the run", base)
        (template / "packed-refs").write_bytes(os.fsencode(history.refs and history.refs + "\n"))
        (template / "HEAD").write_bytes(os.fsencode(f"ref: {history.branch}\n" if history.branch else f"{head}\n"))
        if history.branch:
            (template / history.branch).parent.mkdir(parents=True, exist_ok=True)
            (template / history.branch).write_text(f"{head}\n")

    def copy_into(self, copy: Path) -> None:
        shutil.copytree(self._template, copy / ".git")
