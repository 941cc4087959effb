"""Refusing commits that change how the user's filters work, or that would expose what a filter hides."""

import stat
from collections.abc import Collection, Mapping
from pathlib import Path

from autodev.core.errors import ConflictError
from autodev.core.events import Origin
from autodev.core.text import join_limited
from autodev.workspace.git.conversion import Converter, is_attributes_file, regular_files
from autodev.workspace.git.copies import CopyFinder
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

_READ_IT_FIRST = "Read the patch with `autodev diff`. If it is right, take it with plain `autodev apply`."


def refuse_changed_scripts(repository: Path, converter: Converter, paths: Collection[str]) -> None:
    """Refuse changes to a file that holds a filter's configuration, or that one of its commands names."""
    for name, section in converter.filters.items():
        if scripts := sorted(section.files_in(repository).intersection(paths)):
            raise ConflictError(
                f'The run changes {join_limited(scripts)}, which the git filter "{name}" uses, and AutoDev runs '
                f"nothing of the agent's outside the sandbox. {_READ_IT_FIRST}"
            )


def refuse_lost_filters(converter: Converter, tree: str, changes: Collection[Change]) -> None:
    """Refuse to write a file that has a filter by the attributes in `tree`, and none or another in the checkout."""
    expected = converter.filter_names_in(tree, [change.path for change in changes if _if_regular(change.new)])
    actual = converter.filter_names(expected, converter.attribute_edits)
    for path, name in expected.items():
        if actual.get(path) != name:
            raise ConflictError(
                f'{path} has the git filter "{name}" by the .gitattributes of the run or its commits, but not by '
                "those in your checkout, so it would be committed without that filter. Switch to the branch that the "
                "run started on, or restore its .gitattributes, and try again."
            )


def allowed_attribute_edits(
    trees: SnapshotStore, converter: Converter, commit: str, changes: Collection[Change]
) -> dict[str, Blob | None]:
    """Return the new version of each `.gitattributes` among `changes`. Refuse any that changes a filter's files."""
    edits = [change for change in changes if is_attributes_file(change.path)]
    if not edits:
        return {}
    old = {change.path: _if_regular(change.old) for change in edits}
    new = {change.path: _if_regular(change.new) for change in edits}
    # A line can name a filter through a macro, so git is asked too. The user's files may hold either version.
    paths = trees.files(commit)
    filters = converter.filter_names(paths, {})
    if (
        any(_filter_lines(trees, old[path]) != _filter_lines(trees, new[path]) for path in new)
        or converter.filter_names(paths, old) != filters
        or converter.filter_names(paths, new) != filters
    ):
        raise ConflictError(
            f"The run's changes to {join_limited(new)} change which files go through a git filter, and only you "
            f"can decide that. {_READ_IT_FIRST}"
        )
    return new


def refuse_exposed_content(
    trees: SnapshotStore, converter: Converter, origin: Origin, commits: Mapping[str, Collection[Change]]
) -> None:
    """Refuse commits that hold a filtered file's content under a name without that filter.

    `commits` has the agent's changes in each commit.
    """
    hiding_filters = {name for name, section in converter.filters.items() if not section.is_lfs}
    if not hiding_filters:
        return
    start = origin.tree
    at_start = regular_files(trees, start)
    written_ids = {(change.path, change.new.id) for changes in commits.values() for change in changes if change.new}
    written_paths = {path for path, _ in written_ids}
    paths_by_id: dict[str, set[str]] = {}
    for path, blob_id in (*((path, blob.id) for path, blob in at_start.items()), *written_ids):
        paths_by_id.setdefault(blob_id, set()).add(path)
    paths_by_id.pop(trees.git.line("hash-object", "--stdin"), None)  # any two empty files look like a copy

    # Each pair is a file that may be filtered, and a file that was written with the same or similar content.
    pairs = {(source, path) for path, blob_id in written_ids for source in paths_by_id.get(blob_id, ())}
    for commit, changes in commits.items():
        for old_path, new_path in (*renames(trees, trees.changes(start, commit)), *renames(trees, changes)):
            pairs.update(((old_path, new_path), (new_path, old_path)))
    pairs = {(source, path) for source, path in pairs if source != path and path in written_paths}
    paths = {*at_start, *written_paths, *(source for source, _ in pairs)}
    names = converter.filter_names(paths, {})
    # The user may have switched to a branch on which a source has no filter.
    source_names = names | converter.filter_names_in(start, paths)
    for source, path in sorted(pairs):
        if source_names.get(source) in hiding_filters and names.get(path) != source_names[source]:
            raise _exposed(source, path, source_names[source])

    committed = trees.blobs(origin.head) if origin.head else {}
    public = [blob for path, blob in at_start.items() if path not in source_names and committed.get(path) == blob.id]
    finder = CopyFinder(trees, public)
    written = [
        Change(change.path, at_start.get(change.path), change.new)
        for changes in commits.values()
        for change in changes
        if _if_regular(change.new)
    ]
    for name in sorted(hiding_filters):
        sources = {path: blob for path, blob in at_start.items() if source_names.get(path) == name}
        destinations = {change for change in written if names.get(change.path) != name}
        if sources and destinations and (copies := sorted(finder.find(sources, destinations))):
            source, path = copies[0]
            raise _exposed(source, path, name)


def _exposed(source: str, path: str, filter_name: str) -> ConflictError:
    return ConflictError(
        f'{path} would hold the content of {source} without the git filter "{filter_name}", which may be what keeps '
        f"it secret. {_READ_IT_FIRST}"
    )


def renames(trees: SnapshotStore, changes: Collection[Change]) -> list[tuple[str, str]]:
    """Return the old and new path of each rename among `changes`. No other file is read, as some may be missing."""
    deleted = {change.path: change.old for change in changes if not change.new}
    added = {change.path: change.new for change in changes if not change.old}
    if not (deleted and added):
        return []
    empty_tree = trees.git.line("mktree")
    before = trees.edited(empty_tree, deleted)
    after = trees.edited(empty_tree, added)
    # Each rename is three records: its status, the old path and the new path.
    records = trees.git.records("diff-tree", "-r", "-z", "--name-status", "-M", "--diff-filter=R", before, after)
    return list(zip(records[1::3], records[2::3], strict=True))


def _if_regular(blob: Blob | None) -> Blob | None:
    """Return None for a link, as git reads no attributes through one."""
    return blob if blob and stat.S_ISREG(blob.mode) else None


def _filter_lines(trees: SnapshotStore, blob: Blob | None) -> list[list[bytes]]:
    """Return the words of each line of an attributes file that sets or unsets a filter."""
    if blob is None:
        return []
    lines = []
    for line in trees.read([blob])[blob].splitlines():
        words = line.split()
        attributes = [word.lstrip(b"-!").partition(b"=")[0] for word in words[1:]]
        if b"filter" in attributes and not words[0].startswith(b"#"):
            lines.append(words)
    return lines
