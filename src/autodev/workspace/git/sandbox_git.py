"""The `.git` that commands find in a copy: the user's history, lent read-only, and no way back to it.

The branches and commits in a copy. git touches the copy only inside its sandbox, and the host checks what comes out.

Every copy borrows the run's objects. So once the host has a commit, any copy can take it by its id.
"""

import os
import re
import shutil
import stat
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.sandbox.output import KEPT_BYTES
from autodev.sandbox.protocol import Mount, Sandbox
from autodev.workspace.git.client import GitError
from autodev.workspace.git.objects import SnapshotStore, create_git_directory
from autodev.workspace.git.repository import History

# Not the agent's to keep: what is set up afresh in each copy, and what could make git run a program or wait.
_NOT_KEPT = ("lent", "config", "hooks", "info", "objects/info", "shallow")
_MOST_KEPT_BYTES = 256 * 2**20
_SECONDS = 120
_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_NAME = r"refs/(?:heads|tags|remotes)/[^\x00-\x20]+"


class SandboxGitDir:
    def __init__(
        self, repository: Path, history: History, trees: SnapshotStore, base: str, template: Path, index: Path
    ) -> None:
        folders = [trees.path / "objects", *history.object_folders]
        self.mounts = [Mount(folder, f".git/lent/{number}") for number, folder in enumerate(folders)]
        # Object folders name each other by their paths on the host, and git complains if one is missing.
        elsewhere = (folder for folder in history.object_folders if not folder.is_relative_to(repository))
        self.mounts += (Mount(folder, str(folder)) for folder in elsewhere)
        self._template = template
        create_git_directory(template, history, (f"../lent/{number}" for number in range(len(folders))))
        shutil.copy2(index, template / "index")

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


@dataclass(frozen=True)
class Refs:
    head: str  # empty if there is no commit, or no repository any more
    branch: str  # empty when detached
    named: dict[str, str]

    @property
    def tips(self) -> set[str]:
        return {self.head, *self.named.values()} - {""}

    def differences(self, other: "Refs") -> list[str]:
        return [name for name in self.named | other.named if self.named.get(name) != other.named.get(name)]


async def read_refs(sandbox: Sandbox) -> Refs:
    git = _git(sandbox)
    script = (
        f'{{ echo "HEAD $({git} rev-parse -q --verify HEAD) $({git} symbolic-ref -q HEAD)"; '
        f"{git} for-each-ref --format='%(refname) %(objectname)' refs/heads refs/tags refs/remotes; }} 2>/dev/null"
    )
    listing = os.fsdecode(bytes((await sandbox.execute(script, _SECONDS)).output.head))
    head = re.match(f"HEAD ({_ID}) ({_NAME}|)\n", listing)
    named = dict(re.findall(f"^({_NAME}) ({_ID})$", listing, re.MULTILINE))
    return Refs(head[1], head[2], named) if head else Refs("", "", named)


async def set_refs(sandbox: Sandbox, old: Refs, new: Refs) -> None:
    """The files stay as they are, and the index follows HEAD."""
    if old == new or not new.head:
        return
    git, orders = _git(sandbox), f"{sandbox.tmp}/.autodev-refs"
    lines = (
        f"update {name} {new.named[name]}\n" if name in new.named else f"delete {name}\n"
        for name in old.differences(new)
    )
    await sandbox.write(orders, os.fsencode("".join(lines)))
    head = f"symbolic-ref HEAD {quote(new.branch)}" if new.branch else f"update-ref --no-deref HEAD {new.head}"
    script = f"{git} update-ref --no-deref --stdin <{quote(orders)} && {git} {head}"
    result = await sandbox.execute(f"{script} && {{ {git} reset -q || true; }}", _SECONDS)
    if result.exit_code != 0:
        raise ToolError(f"git's branches could not be set: {result.output.excerpt(500).strip()}")


async def import_commits(sandbox: Sandbox, trees: SnapshotStore, refs: Refs, start: str) -> None:
    """Give the host all that `refs` lead to. It has `start` and its history."""
    if not (missing := await run_in_thread(trees.missing, refs.tips)):
        return
    pack = f"{sandbox.tmp}/.autodev-pack"
    await sandbox.write(pack, "".join(f"{name}\n" for name in (*missing, f"^{start}")).encode())
    script = f"{_git(sandbox)} pack-objects -q --revs --local --stdout <{quote(pack)} 2>/dev/null"
    result = await sandbox.execute(script, _SECONDS)
    if result.output.size > KEPT_BYTES:
        raise ToolError(f"The commits hold over {KEPT_BYTES >> 20} MB of files that are not in the patch.")
    try:
        await run_in_thread(trees.git, "index-pack", "--stdin", "--strict", stdin=bytes(result.output.head))
    except GitError as error:
        raise ToolError(f"The commits are damaged: {error.stderr}") from None
    if await run_in_thread(trees.missing, missing):
        raise ToolError("The commits are damaged: some are missing.")


def _git(sandbox: Sandbox) -> str:
    return f"git -C {quote(sandbox.root)} --git-dir=.git --work-tree=. -c core.hooksPath=/dev/null"
