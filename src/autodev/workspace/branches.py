"""Putting a commit on a branch of the user's repository, or of its remote. Neither is ever forced."""

import os
import re
from dataclasses import replace
from pathlib import Path

from autodev.core.errors import ConflictError, UsageError
from autodev.workspace.git import Git, GitError
from autodev.workspace.trees import Trees

_SIGN_IN = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_PROXY")


def validate_branch(repository: Path, name: str) -> None:
    if (
        name.startswith("-")
        or name == "HEAD"
        or Git.of_user(repository).run("check-ref-format", f"refs/heads/{name}").returncode
    ):
        raise UsageError(f'"{name}" cannot be the name of a branch. Choose one like fix/empty-cart.')


def update_branch(repository: Path, trees: Trees, commit: str, name: str) -> None:
    """Leaves the user's files, index and HEAD alone."""
    git, ref = Git.of_user(repository), f"refs/heads/{name}"
    validate_branch(repository, name)
    trees.git("update-ref", "refs/export", commit)
    options = ("--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--no-prune")
    try:
        git("-c", "protocol.file.allow=always", "fetch", *options, trees.path, f"refs/export:{ref}")
    except GitError as error:
        why = "holds other commits" if "non-fast-forward" in error.said else f"cannot be written ({error.said})"
        why = "is checked out" if "checked out" in error.said or "current branch" in error.said else why
        raise ConflictError(f"The branch {name} {why}, so nothing was changed. Choose another name.") from None


def push(repository: Path, trees: Trees, commit: str, remote: str, name: str) -> None:
    """As the user, with their credentials and their own pre-push hook. Raises `GitError`."""
    options = ("--no-follow-tags", "--recurse-submodules=no")
    _call_remote(repository, trees, remote, ("push", *options), f"{commit}:refs/heads/{name}")


def remote_tip(repository: Path, trees: Trees, remote: str, name: str) -> str:
    """Of the branch that `push` would move, or nothing if there is none. Raises `GitError`."""
    listing = _call_remote(repository, trees, remote, ("ls-remote",), ref := f"refs/heads/{name}")
    return next((line.partition("\t")[0] for line in listing.split("\n") if line.endswith(f"\t{ref}")), "")


def _call_remote(repository: Path, trees: Trees, remote: str, command: tuple[str, ...], ref: str) -> str:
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
        raise GitError(command[0], re.sub(r"//[^/\s]*@", "//", error.said.replace(address, remote))) from None
