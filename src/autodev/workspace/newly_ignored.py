"""Finding the files that git ignores only because of the change that is being checked.

Ignored files count as the user's environment, and every version that is checked gets them. A change that adds a
`conftest.py` and ignores it would otherwise choose its own checks, unseen.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from autodev.workspace import generated
from autodev.workspace.git.client import Git, GitError, as_records
from autodev.workspace.git.objects import Blob, SnapshotStore
from autodev.workspace.git.plain_folders import temporary_git_directory
from autodev.workspace.git.repository import exclude_files, read_excludes
from autodev.workspace.repository_copy import RepositoryCopy

IGNORE_FILE = ".gitignore"
_INSTALLED_NAMES = ("vendor", "bower_components", ".yarn", ".pnp.cjs", ".pnp.loader.mjs", ".pixi", "__pypackages__")
_SIGNS_OF_TOOL_FOLDER = ("conda-meta", "CACHEDIR.TAG", "CMakeCache.txt")


@dataclass
class NewlyIgnored:
    """The paths that are ignored with a change, and were not without it."""

    set_aside: list[str] = field(default_factory=list)  # the checks must not get these
    kept: list[str] = field(default_factory=list)  # installed packages and build output


def find_newly_ignored(copy: RepositoryCopy, tree: str, began_at: int | None = None) -> NewlyIgnored:
    """Find what the change from the copy's base to `tree` has made git ignore. This blocks.

    `began_at` is the file system's time, in nanoseconds, at which work on the change began. With it, what has not
    been touched since is the user's, and a change to the ignore rules outside the tree counts too.
    """
    repository = copy.repository
    changes = copy.trees.changes(copy.base, tree)
    deleted = {part for change in changes if not change.new for part in _with_parents(change.path)}
    # A .gitignore can ignore itself, and is then in neither tree.
    ignore_files = [path for path in (*(change.path for change in changes), *copy.ignored) if _is_ignore_file(path)]
    has_new_excludes = began_at is not None and any(_is_touched(file, began_at) for file in exclude_files(repository))
    prefixes = ("",) if has_new_excludes else tuple(path.removesuffix(IGNORE_FILE) for path in ignore_files)
    suspects = [path for path in copy.ignored if path in deleted or path.startswith(prefixes)]
    suspects = [path for path in suspects if not generated.is_generated(os.path.basename(path))]
    if not suspects:
        return NewlyIgnored()

    folders = {os.path.dirname(path) for path in copy.trees.files(tree)}
    folders = {"", *(part for folder in folders for part in _with_parents(folder))}
    # Tools mark a folder of theirs with a .gitignore that ignores all of it.
    marked = {os.path.dirname(path) for path in copy.ignored if _is_ignore_file(path)} - folders - deleted
    if began_at is not None:
        marked = {folder for folder in marked if not _is_touched(repository / folder / IGNORE_FILE, began_at)}
    suspects = [path for path in suspects if marked.isdisjoint(_with_parents(path))]
    excludes = b"" if has_new_excludes else read_excludes(repository)
    as_before = ignored_by(_ignore_files_in(copy.trees, copy.base), excludes, repository, suspects) - deleted

    found = NewlyIgnored()
    for path in sorted(set(suspects) - as_before):
        untracked_parts = [part for part in _with_parents(path) if part not in folders]
        if made_by_tool := [part for part in untracked_parts if _is_made_by_tool(repository / part)]:
            if made_by_tool[-1] not in found.kept:
                found.kept.append(made_by_tool[-1])
        elif began_at is None or path in deleted or _is_touched(repository / path, began_at):
            found.set_aside.append(path)
    return found


def ignored_by(
    ignore_files: Mapping[str, bytes], excludes: bytes, repository: Path, paths: Collection[str]
) -> set[str]:
    """Return those of the repository's paths that git would ignore if it had only these rules."""
    if not paths:
        return set()
    # The "./" keeps git from reading a colon as the start of an option of the path.
    queries = {f"./{path}/" if os.path.isdir(repository / path) else f"./{path}": path for path in paths}
    with TemporaryDirectory() as work_tree, temporary_git_directory() as git_directory:
        for path, content in ignore_files.items():
            Path(work_tree, path).parent.mkdir(parents=True, exist_ok=True)
            Path(work_tree, path).write_bytes(content)
        excludes_file = Path(git_directory, "excludes")
        excludes_file.write_bytes(excludes)
        git = Git.isolated(Path(work_tree), GIT_DIR=str(git_directory), GIT_WORK_TREE=work_tree)
        command = ("-c", f"core.excludesFile={excludes_file}", "check-ignore", "--no-index", "-z", "--stdin")
        process = git.run(*command, stdin=as_records(queries))
    if process.returncode not in (0, 1):  # 1 means that none is ignored
        raise GitError("check-ignore", process.stderr.decode(errors="replace").strip())
    return {queries[query] for query in os.fsdecode(process.stdout).split("\0")[:-1]}


def _ignore_files_in(trees: SnapshotStore, tree: str) -> dict[str, bytes]:
    ids = trees.blobs(tree)
    # git stores a tree with ".." in it if it is told to, and such a file must not be written.
    paths = [path for path in ids if _is_ignore_file(path) and not {"", ".."}.intersection(path.split("/"))]
    blobs = {path: Blob(0o100644, ids[path]) for path in paths}
    contents = trees.read(blobs.values())
    return {path: contents[blob] for path, blob in blobs.items()}


def _is_ignore_file(path: str) -> bool:
    return os.path.basename(path) == IGNORE_FILE


def _with_parents(path: str) -> list[str]:
    """Return a relative path, and then each folder above it but the root."""
    return [path, *map(str, PurePosixPath(path).parents[:-1])]


def _is_made_by_tool(path: Path) -> bool:
    """Tell whether a path holds installed packages or a build's output."""
    if path.name in _INSTALLED_NAMES or generated.holds_dependencies(path):
        return True
    if any(os.path.exists(path / sign) for sign in _SIGNS_OF_TOOL_FOLDER):
        return True
    if path.name == "lib" and not os.path.isfile(path.with_name("package.json")):
        return False  # it is source in other languages, and common .gitignore templates hide it by accident
    return os.path.isdir(path) and generated.is_build_output(path)


def _is_touched(path: Path, since: int) -> bool:
    """Tell whether a file, or anything in a folder, has been made or changed since a time."""
    try:
        if path.lstat().st_ctime_ns >= since:
            return True
        return path.is_dir() and not path.is_symlink() and any(_is_touched(entry, since) for entry in path.iterdir())
    except OSError:
        return False
