"""Exporting the agents' commits to a branch of the user's repository or of its remote. Neither is ever forced.

In the copy, the commits stand on a commit of the user's uncommitted work. AutoDev must not commit or publish that
work, so it is taken out of each. So is any new file that no snapshot held, such as an ignored `.env` or what a build
left. The same commits always give the same result, which lets a later push fast-forward.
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
from autodev.workspace.git.client import Git, GitError, as_lines
from autodev.workspace.git.merge import Conflict, File, merge
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

# The variables that git needs to reach a remote and sign in, by how their names start.
_CONNECTION_VARIABLES = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_PROXY")


def commit_remaining(trees: SnapshotStore, head: str, tree: str, message: str, when: float) -> str:
    """Return `head` if its files are `tree`, and otherwise a commit of `tree` on top of it, dated `when`."""
    if head and trees.tree_of(head) == tree:
        return head
    date = f"@{int(when)} +0000"
    git = trees.git_on(trees.path, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
    parent = ("-p", head) if head else ()
    return git.line("commit-tree", *parent, tree, stdin=message.encode())


def rewrite_for_export(
    repository: Path, trees: SnapshotStore, origin: Origin, head: str, snapshots: Iterable[str]
) -> str:
    """Rewrite the agents' commits up to `head` without the user's uncommitted work, or any file that no snapshot held.

    Return the new head, or "" if no commit is left.
    """
    empty_tree = trees.git.line("mktree")
    uncommitted = {change.path: change for change in trees.changes(origin.head or empty_tree, origin.tree)}
    user_tips = Git.of_user(repository).line("for-each-ref", "--format=%(objectname)").split()
    if origin.head:
        user_tips.append(origin.head)
    files_of = cache(trees.files)
    exportable = {*files_of(origin.tree), *uncommitted, *trees.paths_changed(origin.tree, snapshots)}

    rewritten: dict[str, str] = {}  # what takes each commit's place; "" for a first commit that is dropped
    for commit, parents in trees.commits([head], without=user_tips).items():
        for parent in parents:
            if parent not in rewritten:  # it is the user's, and may be on another branch with other files
                exportable.update(files_of(parent))
        if uncommitted:
            _refuse_moved_work(trees, origin.tree, commit, uncommitted)
        changes = trees.changes(parents[0] if parents else empty_tree, commit)
        entries = {
            change.path: _without_uncommitted_work(trees, change.new, uncommitted.get(change.path))
            for change in changes
            if change.path in exportable
        }
        new_parents = _rewritten_parents(parents, rewritten)
        parent_tree = trees.tree_of(new_parents[0]) if new_parents else empty_tree
        tree = trees.edited(parent_tree, entries)

        is_merge = len(new_parents) > 1
        was_empty_on_purpose = bool(parents) and not changes
        if tree != parent_tree or is_merge or was_empty_on_purpose:
            rewritten[commit] = _copy_commit(trees, commit, tree, new_parents)
        else:
            rewritten[commit] = new_parents[0] if new_parents else ""
    return rewritten.get(head, head)


def validate_branch(repository: Path, name: str) -> None:
    """Raise UsageError unless `name` can be the name of a branch."""
    if (
        name.startswith("-")
        or name == "HEAD"
        or Git.of_user(repository).run("check-ref-format", f"refs/heads/{name}").returncode != 0
    ):
        raise UsageError(f'"{name}" cannot be the name of a branch. Choose one like fix/empty-cart.')


def update_branch(repository: Path, trees: SnapshotStore, commit: str, name: str) -> None:
    """Create or fast-forward a branch of the user's repository. Their files, index and HEAD are left alone."""
    validate_branch(repository, name)
    trees.git("update-ref", "refs/export", commit)
    git = Git.of_user(repository)
    options = ("--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--no-prune")
    try:
        git("-c", "protocol.file.allow=always", "fetch", *options, trees.path, f"refs/export:refs/heads/{name}")
    except GitError as error:
        if "checked out" in error.stderr or "current branch" in error.stderr:
            reason = "is checked out"
        elif "non-fast-forward" in error.stderr:
            reason = "holds other commits"
        else:
            reason = f"cannot be written ({error.stderr})"
        raise ConflictError(f"The branch {name} {reason}, so nothing was changed. Choose another name.") from None


def push(repository: Path, trees: SnapshotStore, commit: str, remote: str, name: str) -> None:
    """Push a commit to the branch `name`, with the user's credentials and pre-push hook. Raise GitError on failure."""
    command = ("push", "--no-follow-tags", "--recurse-submodules=no")
    _run_on_remote(repository, trees, remote, command, f"{commit}:refs/heads/{name}")


def remote_tip(repository: Path, trees: SnapshotStore, remote: str, name: str) -> str:
    """Return the commit of the branch that `push` would move, or "" if there is none. Raise GitError on failure."""
    ref = f"refs/heads/{name}"
    for line in _run_on_remote(repository, trees, remote, ("ls-remote",), ref).split("\n"):
        commit, _, listed_ref = line.partition("\t")
        if listed_ref == ref:
            return commit
    return ""


def _rewritten_parents(parents: list[str], rewritten: Mapping[str, str]) -> list[str]:
    """Return what has taken the place of each parent, without repeats or those that were dropped."""
    new_parents = []
    for parent in parents:
        new_parent = rewritten.get(parent, parent)
        if new_parent and new_parent not in new_parents:
            new_parents.append(new_parent)
    return new_parents


def _refuse_moved_work(trees: SnapshotStore, base: str, commit: str, uncommitted: Mapping[str, Change]) -> None:
    """Refuse a commit that copies or renames uncommitted work. Under another name, it would pass for the agent's."""
    uncommitted_by_content = {change.new.id: path for path, change in uncommitted.items() if change.new}
    empty_blob = trees.git.line("hash-object", "--stdin")
    uncommitted_by_content.pop(empty_blob, None)  # any two empty files look like a copy
    for change in trees.changes(base, commit):
        if change.new and change.new.id in uncommitted_by_content:
            raise _needs_uncommitted_work(uncommitted_by_content[change.new.id])
    # Each rename is three records: its status, the old path and the new path.
    renames = trees.git.records("diff-tree", "-r", "-z", "--name-status", "-M", "--diff-filter=R", base, commit)
    for old_path in renames[1::3]:
        if old_path in uncommitted_by_content.values():
            raise _needs_uncommitted_work(old_path)


def _needs_uncommitted_work(path: str) -> ConflictError:
    return ConflictError(
        f"The changes to {path} build on work that was not committed when the run began, and AutoDev never "
        "commits that. Take them with plain `autodev apply`."
    )


def _without_uncommitted_work(trees: SnapshotStore, blob: Blob | None, uncommitted: Change | None) -> Blob | None:
    """Return the agent's version of a file, `blob`, with any uncommitted change of the user's taken out."""
    if uncommitted is None:
        return blob
    if blob in (uncommitted.old, uncommitted.new):
        return uncommitted.old
    versions = [version for version in (uncommitted.new, blob, uncommitted.old) if version]
    if not all(stat.S_ISREG(version.mode) or stat.S_ISLNK(version.mode) for version in versions):
        raise _needs_uncommitted_work(uncommitted.path)  # a submodule cannot be merged
    contents = trees.read(versions)

    def as_file(version: Blob | None) -> File | None:
        return File(version.mode, contents[version]) if version else None

    at_start = as_file(uncommitted.new)
    after_agent = as_file(blob)
    committed = as_file(uncommitted.old)
    if at_start and after_agent and committed and b"\r\n" in at_start.content and b"\r\n" not in committed.content:
        # git converts this file's line ends on checkout.
        at_start = _with_lf(at_start)
        after_agent = _with_lf(after_agent)
    try:
        merged = merge(old=at_start, new=after_agent, current=committed)
    except Conflict:
        raise _needs_uncommitted_work(uncommitted.path) from None
    return trees.store(merged.content, merged.mode) if merged else None


def _with_lf(file: File) -> File:
    return File(file.mode, file.content.replace(b"\r\n", b"\n"))


def _copy_commit(trees: SnapshotStore, commit: str, tree: str, parents: list[str]) -> str:
    """Store a commit with the author, dates and message of `commit`, but another tree and other parents."""
    header = as_lines([f"tree {tree}", *(f"parent {parent}" for parent in parents)])
    rest = re.sub(rb"\Atree \w+\n(parent \w+\n)*", b"", trees.git("cat-file", "commit", commit))
    return trees.git.line("hash-object", "-w", "-t", "commit", "--stdin", stdin=header + rest)


def _run_on_remote(repository: Path, trees: SnapshotStore, remote: str, command: tuple[str, ...], ref: str) -> str:
    """Run a git command on a remote as the user, with the run's objects at hand, and return its output."""
    git = Git.of_user(repository)
    # Given the remote's name, git would leave a ref in the user's repository to commits that are not in it.
    address = git.line("remote", "get-url", "--push", remote)
    escaped_objects = str(trees.path / "objects").replace("\\", "\\\\").replace('"', '\\"')
    environment = {
        **git.environment,
        **{name: value for name, value in os.environ.items() if name.startswith(_CONNECTION_VARIABLES)},
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped_objects}"',
        "GIT_TERMINAL_PROMPT": "0",
    }
    try:
        return replace(git, environment=environment).line(*command, "--", address, ref)
    except GitError as error:
        # An address may hold a password or a token.
        stderr = re.sub(r"//[^/\s]*@", "//", error.stderr.replace(address, remote))
        raise GitError(command[0], stderr) from None
