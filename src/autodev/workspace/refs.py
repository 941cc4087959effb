"""The branches and commits in a copy. git touches the copy only inside its sandbox, and the host checks what comes out.

Every copy borrows the run's objects. So once the host has a commit, any copy can take it by its id.
"""

import os
import re
from dataclasses import dataclass
from shlex import quote

from autodev.core.errors import ToolError
from autodev.core.threads import in_thread
from autodev.sandbox.output import KEPT_BYTES
from autodev.sandbox.protocol import Sandbox
from autodev.workspace.git import GitError
from autodev.workspace.trees import Trees

_SECONDS = 120
_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_NAME = r"refs/(?:heads|tags|remotes)/[^\x00-\x20]+"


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


async def import_commits(sandbox: Sandbox, trees: Trees, refs: Refs, start: str) -> None:
    """Give the host all that `refs` lead to. It has `start` and its history."""
    if not (missing := await in_thread(trees.missing, refs.tips)):
        return
    pack = f"{sandbox.tmp}/.autodev-pack"
    await sandbox.write(pack, "".join(f"{name}\n" for name in (*missing, f"^{start}")).encode())
    script = f"{_git(sandbox)} pack-objects -q --revs --local --stdout <{quote(pack)} 2>/dev/null"
    result = await sandbox.execute(script, _SECONDS)
    if result.output.size > KEPT_BYTES:
        raise ToolError(f"The commits hold over {KEPT_BYTES >> 20} MB of files that are not in the patch.")
    try:
        await in_thread(trees.git, "index-pack", "--stdin", "--strict", stdin=bytes(result.output.head))
    except GitError as error:
        raise ToolError(f"The commits are damaged: {error.said}") from None
    if await in_thread(trees.missing, missing):
        raise ToolError("The commits are damaged: some are missing.")


def _git(sandbox: Sandbox) -> str:
    return f"git -C {quote(sandbox.root)} --git-dir=.git --work-tree=. -c core.hooksPath=/dev/null"
