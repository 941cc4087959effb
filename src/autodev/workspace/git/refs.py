"""Reading and setting the branches of a copy, and importing its commits.

git touches a copy's `.git` only inside its sandbox, and the host checks what comes out. Every copy can read the run's
objects. So once the host has imported a commit, any copy can take it by its id.
"""

import os
import re
from collections.abc import Set
from dataclasses import dataclass
from shlex import quote

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.sandbox.output import KEPT_BYTES
from autodev.sandbox.protocol import Sandbox
from autodev.workspace.git.client import GitError, as_lines
from autodev.workspace.git.objects import OBJECT_ID, SnapshotStore

_TIMEOUT_SECONDS = 120
_REF_NAME = r"refs/(?:heads|tags|remotes)/[^\x00-\x20]+"


@dataclass(frozen=True)
class Refs:
    """Where a copy's HEAD, branches and tags point."""

    head: str  # empty if there is no commit, or no repository any more
    branch: str  # empty when detached
    named: dict[str, str]  # the id of each branch and tag, by its full name

    @property
    def tips(self) -> set[str]:
        """The ids to which any of the refs point."""
        return {self.head, *self.named.values()} - {""}

    def differences(self, other: "Refs") -> list[str]:
        """Return the names of the refs that were added, moved or deleted between the two."""
        return [name for name in self.named | other.named if self.named.get(name) != other.named.get(name)]


async def read_refs(sandbox: Sandbox) -> Refs:
    """Read a copy's refs. The output is untrusted, so only well-formed lines count."""
    git = _git_command(sandbox)
    # The line of the current branch ends in a star.
    listing = await _output_of(
        sandbox, f"{git} for-each-ref --format='%(refname) %(objectname)%(HEAD)' refs/heads refs/tags refs/remotes"
    )
    named = dict(re.findall(f"^({_REF_NAME}) ({OBJECT_ID})[ *]$", listing, re.MULTILINE))
    if current := re.search(rf"^({_REF_NAME}) ({OBJECT_ID})\*$", listing, re.MULTILINE):
        return Refs(head=current[2], branch=current[1], named=named)
    listing = await _output_of(
        sandbox, f'echo "HEAD $({git} rev-parse -q --verify HEAD) $({git} symbolic-ref -q HEAD)"'
    )
    if match := re.match(f"HEAD ({OBJECT_ID}) ({_REF_NAME}|)\n", listing):
        return Refs(head=match[1], branch=match[2], named=named)
    return Refs(head="", branch="", named=named)


async def _output_of(sandbox: Sandbox, script: str) -> str:
    result = await sandbox.execute(f"{{ {script}; }} 2>/dev/null", _TIMEOUT_SECONDS)
    return os.fsdecode(bytes(result.output.head))


async def set_refs(sandbox: Sandbox, old: Refs, new: Refs) -> None:
    """Move a copy's refs from `old` to `new`. Its files stay as they are, and its index follows HEAD."""
    if old == new or not new.head:
        return
    updates = [
        f"update {name} {new.named[name]}" if name in new.named else f"delete {name}" for name in old.differences(new)
    ]
    updates_file = f"{sandbox.tmp}/.autodev-refs"
    await sandbox.write(updates_file, as_lines(updates))
    git = _git_command(sandbox)
    set_head = f"symbolic-ref HEAD {quote(new.branch)}" if new.branch else f"update-ref --no-deref HEAD {new.head}"
    steps = [
        f"{git} update-ref --no-deref --stdin <{quote(updates_file)}",
        f"{git} {set_head}",
        f"{{ {git} reset -q || true; }}",
    ]
    result = await sandbox.execute(" && ".join(steps), _TIMEOUT_SECONDS)
    if result.exit_code != 0:
        raise ToolError(f"git's branches could not be set: {result.output.excerpt(500).strip()}")


async def import_commits(
    sandbox: Sandbox, trees: SnapshotStore, refs: Refs, start: str, known: Set[str] = frozenset()
) -> None:
    """Copy all that `refs` lead to from a sandbox into `trees`, which has the history of `start` and `known`."""
    if refs.tips <= known:
        return
    missing = await run_in_thread(trees.missing, refs.tips)
    if not missing:
        return
    revisions_file = f"{sandbox.tmp}/.autodev-pack"
    await sandbox.write(revisions_file, as_lines([*missing, f"^{start}"]))
    script = f"{_git_command(sandbox)} pack-objects -q --revs --local --stdout <{quote(revisions_file)} 2>/dev/null"
    result = await sandbox.execute(script, _TIMEOUT_SECONDS)
    if result.output.size > KEPT_BYTES:
        raise ToolError(f"The commits hold over {KEPT_BYTES >> 20} MB of files that are not in the patch.")
    try:
        await run_in_thread(trees.git, "index-pack", "--stdin", "--strict", stdin=bytes(result.output.head))
    except GitError as error:
        raise ToolError(f"The commits are damaged: {error.stderr}") from None
    if await run_in_thread(trees.missing, missing):
        raise ToolError("The commits are damaged: some are missing.")


def _git_command(sandbox: Sandbox) -> str:
    """Return the start of a shell command that runs git on the sandbox's copy, with no hooks."""
    return f"git -C {quote(sandbox.root)} --git-dir=.git --work-tree=. -c core.hooksPath=/dev/null"
