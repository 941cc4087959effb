"""Reading the user's repository: where it is, which files it has, and its history. Nothing here writes to it."""

import codecs
import os
import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.workspace.generated import PATTERNS
from autodev.workspace.git.client import Git, GitError
from autodev.workspace.git.plain_folders import is_plain_folder, temporary_git_directory

_HEAD_QUERY = ("HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD")
_LAYOUT_QUERY = ("--show-object-format", "--git-common-dir")
# The answers to both queries: the commit, its tree, the branch unless HEAD is detached, and the layout's two lines.
_HEAD_AND_LAYOUT = re.compile(r"(\w+)\n(\w+)\n(?:HEAD|(refs/[^\n]+))\n(sha\d+\n.+)", re.DOTALL)


class NoRepositoryError(UsageError):
    """A path is in no git working tree."""


@dataclass
class Contents:
    """What a working tree holds, as relative paths. Submodules and nested repositories count as plain folders."""

    folders: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # an ignored folder stands for all that is in it
    unreadable: list[str] = field(default_factory=list)
    tracked: set[str] = field(default_factory=set)  # by the repository or a nested one, whether on disk or not
    stored_ids: dict[str, str] = field(default_factory=dict)  # of each path in the outermost repository's index


@dataclass(frozen=True)
class History:
    """What a new git directory needs in order to show the same history as the user's."""

    head: str  # empty before the first commit
    branch: str  # empty when detached
    refs: str  # in the format of packed-refs
    shallow: bytes  # the content of .git/shallow
    object_format: str
    object_folders: tuple[Path, ...]  # the repository's, followed by its alternates
    excludes: bytes  # the ignore rules that are not in the tree
    head_tree: str = ""  # empty where it is not known


def find_repository(start: Path) -> Path:
    """Return the root of the git working tree that contains `start`."""
    if not start.is_dir():
        raise NoRepositoryError(f"{start} is not a folder. Pass the repository's folder with -C.")
    try:
        return Path(Git.of_user(start).line("rev-parse", "--show-toplevel"))
    except GitError as error:
        if "not a git repository" in error.stderr or "work tree" in error.stderr:
            raise NoRepositoryError(
                f"{start.absolute()} is not in a git working tree. Pass one with -C, or run `git init` there."
            ) from None
        raise UsageError(f"git cannot read {start.absolute()}: {error.stderr}") from None


def find_project(start: Path) -> Path:
    """Return the root of the git working tree that contains `start`, or else that folder itself."""
    try:
        return find_repository(start)
    except NoRepositoryError:
        # A git directory, or a checkout whose git directory is damaged, is no plain folder.
        is_git_directory = start.is_dir() and Git.of_user(start).optional("rev-parse", "--git-dir")
        if not start.is_dir() or is_git_directory or not is_plain_folder(start):
            raise
        return start.resolve()


def uncommitted_paths(repository: Path) -> set[str]:
    """Return the paths that `git status` lists. A submodule or a nested repository stands for all that is in it."""
    without_lfs = ("-c", "filter.lfs.required=false")  # otherwise a missing git-lfs would fail the command
    status = Git.of_user(repository).optional(*without_lfs, "status", "--porcelain", "-z", "-uall", "--no-renames")
    return {record[3:].removesuffix("/") for record in status.split("\0")[:-1]}


def committed_blob(repository: Path, path: str) -> str:
    """Return the id of a file's content in HEAD, or "" if HEAD lacks the file."""
    return Git.of_user(repository).optional("rev-parse", "--verify", "--quiet", f"HEAD:{path}")


def list_contents(repository: Path) -> Contents:
    """Walk the working tree, without entering ignored folders. Each nested repository adds its ignore rules."""
    contents = Contents()
    ignored: set[str] = set()
    if is_plain_folder(repository):
        with temporary_git_directory() as git_directory:
            ignored.update(ignored_paths(Git.of_user(repository), f"--git-dir={git_directory}", "--work-tree=."))
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            entries = list(os.scandir(f"{repository}/{prefix}"))
        except OSError:
            contents.unreadable.append(prefix)
            continue
        if any(entry.name == ".git" for entry in entries):
            try:
                paths = ignored_paths(Git.of_user(repository / prefix), "--git-dir=.git", "--work-tree=.")
            except GitError:
                if not prefix:  # a stray .git further down is no reason to stop
                    raise
            else:
                ignored.update(prefix + path for path in paths)
                stored_ids = _read_index(repository / prefix)
                contents.tracked.update(prefix + path for path in stored_ids)
                if not prefix:
                    contents.stored_ids = stored_ids
        for entry in entries:
            if entry.name == ".git":
                continue
            path = prefix + entry.name
            if path in ignored:
                contents.ignored.append(path)
            elif entry.is_dir(follow_symlinks=False):
                contents.folders.append(path)
                pending.append(path + "/")
            elif entry.is_symlink() or entry.is_file():
                contents.files.append(path)
    return contents


def _read_index(repository: Path) -> dict[str, str]:
    """Return the id that the index has for each tracked path. If git cannot tell, all count as untracked."""
    listing = Git.of_user(repository).optional("--git-dir=.git", "ls-files", "-z", "--stage")
    return {path: stored_id for stored_id, path in re.findall(r"\d+ (\w+) \d\t([^\0]+)\0", listing)}


def ignored_paths(git: Git, *git_options: str) -> list[str]:
    """Return the untracked paths that are ignored or generated. A folder stands for all that is in it."""
    excludes = [f"--exclude={pattern}" for pattern in PATTERNS]
    options = ("-z", "--others", "--ignored", "--directory", "--exclude-standard", *excludes)
    paths = sorted(git.records(*git_options, "ls-files", *options))
    # git also lists a folder that merely holds nothing but ignored files, and then those files. New work may go there.
    return [
        path.removesuffix("/")
        for path, following in pairwise([*paths, ""])
        if not (path.endswith("/") and following.startswith(path))
    ]


def read_history(repository: Path) -> History:
    """Read the repository's refs and ignore rules, and find where its objects are."""
    git = Git.of_user(repository)
    if is_plain_folder(repository):
        excludes = _read_if_exists(repository / _global_ignore_file(git))
        return History(
            "", "refs/heads/main", "", shallow=b"", object_format="sha1", object_folders=(), excludes=excludes
        )
    answer = git.optional("--no-replace-objects", "rev-parse", *_HEAD_QUERY, *_LAYOUT_QUERY)
    if match := _HEAD_AND_LAYOUT.fullmatch(answer):
        head, head_tree, branch, layout = match.groups("")
    else:  # before the first commit, for example
        head = git.optional("rev-parse", "--verify", "--quiet", "HEAD")
        head_tree = ""
        branch = git.optional("symbolic-ref", "--quiet", "HEAD")
        layout = git.line("rev-parse", *_LAYOUT_QUERY)
    object_format, common_dir = layout.split("\n", 1)
    git_dir = repository / common_dir
    return History(
        head=head,
        branch=branch,
        refs=git.line("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"),
        shallow=_read_if_exists(git_dir / "shallow"),
        object_format=object_format,
        object_folders=((git_dir / "objects").resolve(), *_alternates(git, git_dir)),
        excludes=b"\n".join(map(_read_if_exists, exclude_files(repository, git_dir))),
        head_tree=head_tree,
    )


def _alternates(git: Git, git_dir: Path) -> list[Path]:
    """Return the object folders of other repositories that this one reads too."""
    if not os.path.exists(git_dir / "objects/info/alternates"):
        return []
    counts = git.line("-c", "core.quotePath=false", "count-objects", "-v").splitlines()
    return [Path(line.removeprefix("alternate: ")) for line in counts if line.startswith("alternate: ")]


def exclude_files(repository: Path, git_dir: Path | None = None) -> list[Path]:
    """Return the files with the ignore rules that are not in the tree. They need not exist."""
    git = Git.of_user(repository)
    files = [repository / _global_ignore_file(git)]
    if not is_plain_folder(repository):
        git_dir = git_dir or repository / git.line("rev-parse", "--git-common-dir")
        files.append(git_dir / "info/exclude")
    return files


def read_excludes(repository: Path) -> bytes:
    """Return the ignore rules that are not in the tree."""
    return b"\n".join(map(_read_if_exists, exclude_files(repository)))


def _global_ignore_file(git: Git) -> Path:
    if configured := git.optional("config", "--path", "core.excludesFile"):
        return Path(configured)
    config_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(config_home, "git/ignore")


def _read_if_exists(path: Path) -> bytes:
    """Return a file's content without a byte order mark, which git skips only at the very start of its rules."""
    if not os.path.isfile(path):
        return b""
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)
