"""The user's repository, which is only ever read."""

import os
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.workspace.generated import PATTERNS
from autodev.workspace.git.client import Git, GitError


@dataclass
class Contents:
    """Paths relative to the repository. The files of submodules and nested repositories count as its own."""

    folders: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # an ignored folder stands for all that is in it
    unreadable: list[str] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)  # each with its closing slash; the outermost is empty


@dataclass(frozen=True)
class History:
    head: str  # empty before the first commit
    branch: str  # empty when detached
    refs: str  # in the format of packed-refs
    shallow: bytes
    object_format: str
    object_folders: tuple[Path, ...]
    excludes: bytes  # the ignore rules that are not in the tree


def find_repository(start: Path) -> Path:
    if not start.is_dir():
        raise UsageError(f"{start} is not a folder. Pass the repository's folder with -C.")
    try:
        return Path(Git.of_user(start).line("rev-parse", "--show-toplevel"))
    except GitError as error:
        if "not a git repository" in error.stderr or "work tree" in error.stderr:
            raise UsageError(
                f"{start.absolute()} is not in a git working tree. Pass one with -C, or run `git init` there."
            ) from None
        raise UsageError(f"git cannot read {start.absolute()}: {error.stderr}") from None


def uncommitted_paths(repository: Path) -> set[str]:
    """A submodule or a nested repository stands for all that is in it."""
    # Otherwise a missing git-lfs would fail the command.
    lenient = ("-c", "filter.lfs.required=false")
    status = Git.of_user(repository).optional(*lenient, "status", "--porcelain", "-z", "-uall", "--no-renames")
    return {record[3:].removesuffix("/") for record in status.split("\0")[:-1]}


def committed_blob(repository: Path, path: str) -> str:
    """The id of the file's content in HEAD, or nothing."""
    return Git.of_user(repository).optional("rev-parse", "--verify", "--quiet", f"HEAD:{path}")


def list_contents(repository: Path) -> Contents:
    contents = Contents()
    ignored: set[str] = set()
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            entries = list(os.scandir(f"{repository}/{prefix}"))
        except OSError:
            contents.unreadable.append(prefix)
            continue
        if any(entry.name == ".git" for entry in entries):
            # A stray .git further down is no reason to stop.
            with suppress(GitError) if prefix else nullcontext():
                found = ignored_paths(Git.of_user(repository / prefix), "--git-dir=.git", "--work-tree=.")
                ignored.update(prefix + path for path in found)
                contents.repositories.append(prefix)
        for entry in entries:
            path = prefix + entry.name
            if entry.name == ".git":
                continue
            if path in ignored:
                contents.ignored.append(path)
            elif entry.is_dir(follow_symlinks=False):
                contents.folders.append(path)
                pending.append(path + "/")
            elif entry.is_symlink() or entry.is_file():
                contents.files.append(path)
    return contents


def ignored_paths(git: Git, *settings: str) -> list[str]:
    excludes = [f"--exclude={pattern}" for pattern in PATTERNS]
    options = ("-z", "--others", "--ignored", "--directory", "--exclude-standard", *excludes)
    paths = sorted(git.records(*settings, "ls-files", *options))
    # git also lists a folder that merely holds nothing but ignored files, and then those files. New work may go there.
    return [
        path.removesuffix("/")
        for path, following in zip(paths, [*paths[1:], ""], strict=False)
        if not (path.endswith("/") and following.startswith(path))
    ]


def read_history(repository: Path) -> History:
    git = Git.of_user(repository)
    common = repository / git.line("rev-parse", "--git-common-dir")
    counts = git.line("-c", "core.quotePath=false", "count-objects", "-v").splitlines()
    borrowed = [Path(line.removeprefix("alternate: ")) for line in counts if line.startswith("alternate: ")]
    user_excludes = git.optional("config", "--path", "core.excludesFile") or Path(
        os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore"
    )
    return History(
        head=git.optional("rev-parse", "--verify", "--quiet", "HEAD"),
        branch=git.optional("symbolic-ref", "--quiet", "HEAD"),
        refs=git.line("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"),
        shallow=_read_if_there(common / "shallow"),
        object_format=git.line("rev-parse", "--show-object-format"),
        object_folders=((common / "objects").resolve(), *borrowed),
        excludes=b"\n".join(map(_read_if_there, (repository / user_excludes, common / "info/exclude"))),
    )


def _read_if_there(path: Path) -> bytes:
    return path.read_bytes().removeprefix(b"\xef\xbb\xbf") if os.path.isfile(path) else b""
