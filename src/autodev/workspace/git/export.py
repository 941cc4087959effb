"""The agents' commits, made fit to leave the run.

In the copy they stand on a commit of the user's uncommitted work. That work is nobody's to commit or publish, so it
is taken out of each. So is any new file that no snapshot held, such as an ignored `.env` or what a build left. The
same commits give the same result, which lets a later push fast-forward.

Putting a commit on a branch of the user's repository, or of its remote. Neither is ever forced.
"""

import os
import re
import stat
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from autodev.core.errors import ConflictError, UsageError
from autodev.core.events import Origin
from autodev.workspace.git.client import Git, GitError
from autodev.workspace.git.merge import Conflict, File, merge
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

_SIGN_IN = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_PROXY")


def commit_remaining(trees: SnapshotStore, head: str, tree: str, message: str, when: float) -> str:
    """`head`, and one more commit if its files are not `tree`."""
    if head and trees.tree_of(head) == tree:
        return head
    date = f"@{int(when)} +0000"
    git = trees.git_on(trees.path, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
    return git("commit-tree", *(("-p", head) if head else ()), tree, stdin=message.encode()).decode().strip()


def rewrite_for_export(
    repository: Path, trees: SnapshotStore, origin: Origin, head: str, snapshots: Iterable[str]
) -> str:
    """The new head, or nothing if no commit is left."""
    empty = trees.git.line("mktree")
    uncommitted = {change.path: change for change in trees.changes(origin.head or empty, origin.tree)}
    users = Git.of_user(repository).line("for-each-ref", "--format=%(objectname)").split()
    files = cache(trees.files)
    known = {*files(origin.tree), *uncommitted, *trees.paths_changed(origin.tree, snapshots)}
    rewritten: dict[str, str] = {}
    for commit, parents in trees.commits([head], without=filter(None, [origin.head, *users])).items():
        new_parents = list(dict.fromkeys(filter(None, (rewritten.get(parent, parent) for parent in parents))))
        changes = trees.changes(parents[0] if parents else empty, commit)
        # A commit may stand on another of the user's branches, with other files.
        known |= {path for parent in parents if parent not in rewritten for path in files(parent)}
        if uncommitted:
            _refuse_moved_work(trees, origin.tree, commit, uncommitted)
        entries = {
            change.path: _on_committed(trees, uncommitted[change.path], change.new)
            if change.path in uncommitted
            else change.new
            for change in changes
            if change.path in known
        }
        before = trees.tree_of(new_parents[0]) if new_parents else empty
        tree = trees.edited(before, entries)
        if tree == before and len(new_parents) < 2 and (changes or not parents):
            rewritten[commit] = next(iter(new_parents), "")
        else:
            rewritten[commit] = _rewrite(trees, commit, tree, new_parents)
    return rewritten.get(head, head)


def _refuse_moved_work(trees: SnapshotStore, base: str, commit: str, uncommitted: Mapping[str, Change]) -> None:
    """Under another name, the user's work would pass for the agent's."""
    sources = {change.new.id: path for path, change in uncommitted.items() if change.new}
    sources.pop(trees.git.line("hash-object", "--stdin"), None)  # any two empty files look like a copy
    copied = [sources[c.new.id] for c in trees.changes(base, commit) if c.new and c.new.id in sources]
    renames = trees.git.records("diff-tree", "-r", "-z", "--name-status", "-M", "--diff-filter=R", base, commit)
    if moved := [*copied, *(path for path in renames[1::3] if path in sources.values())]:
        raise _builds_on(moved[0])


def _builds_on(path: str) -> ConflictError:
    return ConflictError(
        f"The changes to {path} build on work that was not committed when the run began, and AutoDev never "
        "commits that. Take them with plain `autodev apply`."
    )


def _on_committed(trees: SnapshotStore, work: Change, blob: Blob | None) -> Blob | None:
    """The agent's version of a file, with the user's `work` taken out."""
    if blob in (work.old, work.new):
        return work.old
    versions = (work.new, blob, work.old)
    try:
        if any(version and stat.S_IFMT(version.mode) not in (stat.S_IFREG, stat.S_IFLNK) for version in versions):
            raise Conflict
        contents = trees.read(filter(None, versions))
        start, agents, committed = (version and File(version.mode, contents[version]) for version in versions)
        if start and agents and committed and b"\r\n" in start.content and b"\r\n" not in committed.content:
            # git converts this file's line ends on checkout.
            start, agents = (File(file.mode, file.content.replace(b"\r\n", b"\n")) for file in (start, agents))
        merged = merge(start, agents, committed)
    except Conflict:
        raise _builds_on(work.path) from None
    return merged and trees.store(merged.content, merged.mode)


def _rewrite(trees: SnapshotStore, commit: str, tree: str, parents: list[str]) -> str:
    header = "".join([f"tree {tree}\n", *(f"parent {parent}\n" for parent in parents)]).encode()
    rest = re.sub(rb"\Atree \w+\n(parent \w+\n)*", b"", trees.git("cat-file", "commit", commit))
    return trees.git("hash-object", "-w", "-t", "commit", "--stdin", stdin=header + rest).decode().strip()


def validate_branch(repository: Path, name: str) -> None:
    if (
        name.startswith("-")
        or name == "HEAD"
        or Git.of_user(repository).run("check-ref-format", f"refs/heads/{name}").returncode
    ):
        raise UsageError(f'"{name}" cannot be the name of a branch. Choose one like fix/empty-cart.')


def update_branch(repository: Path, trees: SnapshotStore, commit: str, name: str) -> None:
    """Leaves the user's files, index and HEAD alone."""
    git, ref = Git.of_user(repository), f"refs/heads/{name}"
    validate_branch(repository, name)
    trees.git("update-ref", "refs/export", commit)
    options = ("--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--no-prune")
    try:
        git("-c", "protocol.file.allow=always", "fetch", *options, trees.path, f"refs/export:{ref}")
    except GitError as error:
        why = "holds other commits" if "non-fast-forward" in error.stderr else f"cannot be written ({error.stderr})"
        why = "is checked out" if "checked out" in error.stderr or "current branch" in error.stderr else why
        raise ConflictError(f"The branch {name} {why}, so nothing was changed. Choose another name.") from None


def push(repository: Path, trees: SnapshotStore, commit: str, remote: str, name: str) -> None:
    """As the user, with their credentials and their own pre-push hook. Raises `GitError`."""
    options = ("--no-follow-tags", "--recurse-submodules=no")
    _call_remote(repository, trees, remote, ("push", *options), f"{commit}:refs/heads/{name}")


def remote_tip(repository: Path, trees: SnapshotStore, remote: str, name: str) -> str:
    """Of the branch that `push` would move, or nothing if there is none. Raises `GitError`."""
    listing = _call_remote(repository, trees, remote, ("ls-remote",), ref := f"refs/heads/{name}")
    return next((line.partition("\t")[0] for line in listing.split("\n") if line.endswith(f"\t{ref}")), "")


def _call_remote(repository: Path, trees: SnapshotStore, remote: str, command: tuple[str, ...], ref: str) -> str:
    git = Git.of_user(repository)
    # By its address: by its name, git would leave a ref in the user's repository to commits that are not in it.
    address = git.line("remote", "get-url", "--push", remote)
    objects = str(trees.path / "objects").replace("\\", "\\\\").replace('"', '\\"')
    environment = {
        **git.environment,
        **{variable: value for variable, value in os.environ.items() if variable.startswith(_SIGN_IN)},
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"',
        "GIT_TERMINAL_PROMPT": "0",
    }
    try:
        return replace(git, environment=environment).line(*command, "--", address, ref)
    except GitError as error:
        raise GitError(command[0], re.sub(r"//[^/\s]*@", "//", error.stderr.replace(address, remote))) from None
