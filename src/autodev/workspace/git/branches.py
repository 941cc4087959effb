"""Putting exported commits on a branch of the user's repository or of its remote. Neither is ever forced."""

import os
import re
from dataclasses import replace
from pathlib import Path

from autodev.core.errors import AutoDevError, ConflictError, DiskFullError, UsageError, is_full_disk
from autodev.workspace.git.client import Git, GitError
from autodev.workspace.git.objects import SnapshotStore

# The variables that git needs to reach a remote and sign in, by how their names start.
_CONNECTION_VARIABLES = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_PROXY")
# The pre-push hook that git-lfs installs. Its versions differ in how they word and print the message.
_LFS_HOOK = re.compile(
    rb"#!/bin/sh\n"
    rb"""(command -v git-lfs >/dev/null 2>&1 \|\| \{ (echo|printf) >&2( "([\w ./'();,%-]|\\n)*")+; exit 2; \}\n)?"""
    rb'git lfs pre-push "\$@"\n*'
)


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
    # After a plain `apply`, a hook such as reference-transaction may be the agent's.
    settings = ("-c", "protocol.file.allow=always", "-c", f"core.hooksPath={os.devnull}")
    try:
        git(*settings, "fetch", *options, trees.path, f"refs/export:refs/heads/{name}")
    except GitError as error:
        if is_full_disk(error):
            raise
        if "checked out" in error.stderr or "current branch" in error.stderr:
            reason = "is checked out"
        elif "non-fast-forward" in error.stderr:
            reason = "holds other commits"
        elif clash := re.search(r"'refs/heads/(\S+)' exists; cannot create", error.stderr):
            reason = f"cannot exist beside the branch {clash[1]}"
        else:
            raise AutoDevError(
                f"git cannot write the branch {name} in {repository}, so it was not changed. Fix what git reports, "
                f"and try again: {error.stderr}"
            ) from None
        raise ConflictError(f"The branch {name} {reason}, so nothing was changed. Choose another name.") from None


def custom_pre_push_hook(repository: Path) -> Path | None:
    """Return the hook that a push would run. Return None if there is none, or it is git-lfs's, unchanged."""
    hook = repository / Git.of_user(repository).line("rev-parse", "--git-path", "hooks/pre-push")
    if not (os.access(hook, os.X_OK) and hook.is_file()):
        return None
    if os.access(hook, os.R_OK) and _LFS_HOOK.fullmatch(hook.read_bytes()):
        return None
    return hook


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
    except DiskFullError:
        raise
    except GitError as error:
        # An address may hold a password or a token.
        stderr = re.sub(r"//[^/\s]*@", "//", error.stderr.replace(address, remote))
        raise GitError(command[0], stderr) from None
