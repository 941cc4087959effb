"""Rewriting the agents' commits so that they can leave the run.

In the copy, the commits stand on a commit of the user's uncommitted work. AutoDev must not commit or publish that
work, so it is taken out of each. So is any new file that no snapshot held, such as an ignored `.env` or what a build
left. The copy's git has no filters, so each file is also converted to what `git add` would store.

The same commits give the same result if the user's filters do, which lets a later push fast-forward.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from autodev.core.escaping import commit_text, escape_controls, without_directives
from autodev.core.events import Origin
from autodev.workspace.git.client import Git, as_lines
from autodev.workspace.git.conversion import Converter
from autodev.workspace.git.filter_guard import (
    allowed_attribute_edits,
    refuse_changed_scripts,
    refuse_exposed_content,
    refuse_lost_filters,
)
from autodev.workspace.git.identity import AUTODEV_IDENTITY, user_identities
from autodev.workspace.git.objects import Blob, Change, SnapshotStore
from autodev.workspace.git.uncommitted import UncommittedWork

_PEOPLE_AND_MESSAGE = "format:author %an <%ae> %ad%ncommitter %cn <%ce> %cd%n%n%B"


@dataclass(frozen=True)
class Export:
    """The result of rewriting the agents' commits."""

    head: str  # empty if no commit is left
    filtered: set[Blob]  # the agent's versions of the files that went through a filter


def commit_remaining(trees: SnapshotStore, head: str, tree: str, message: str, when: float) -> str:
    """Return `head` if its files are `tree`, and otherwise a commit of `tree` on top of it, dated `when`."""
    if head and trees.tree_of(head) == tree:
        return head
    return commit_tree(trees, tree, [head] if head else [], message, when)


def commit_tree(trees: SnapshotStore, tree: str, parents: Sequence[str], message: str, when: float) -> str:
    """Store a commit by AutoDev, dated `when`. `copy_commit` makes it fit to leave the run."""
    date = f"@{int(when)} +0000"
    git = trees.git_on(trees.path, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
    options = [word for parent in parents for word in ("-p", parent)]
    return git.line("commit-tree", *options, tree, stdin=message.encode())


class CommitRewriter:
    """Rewrites the commits of one run for the user's repository."""

    def __init__(
        self,
        repository: Path,
        trees: SnapshotStore,
        origin: Origin,
        snapshots: Iterable[str],
        agent_files_in_checkout: Collection[str],
    ) -> None:
        self._repository = repository
        self._trees = trees
        self._origin = origin
        self._identities = user_identities(repository)
        self._empty_tree = trees.git.line("mktree")
        self._converter = Converter(repository, trees, agent_files_in_checkout)
        self._uncommitted = UncommittedWork(repository, trees, origin, self._converter)
        self._files_of = cache(trees.files)
        changed_in_snapshots = trees.paths_changed(origin.tree, snapshots)
        self._exportable = {*self._files_of(origin.tree), *self._uncommitted.differences, *changed_in_snapshots}
        self._rewritten: dict[str, str] = {}  # what takes each commit's place; "" for a first commit that is dropped

    def rewrite(self, head: str) -> Export:
        """Rewrite the commits up to `head` that the user does not have. Raise ConflictError if one cannot leave."""
        user_tips = Git.of_user(self._repository).line("for-each-ref", "--format=%(objectname)").split()
        if self._origin.head:
            user_tips.append(self._origin.head)
        commits = self._trees.commits([head], without=user_tips)

        # These refusals come first, so that no filter runs for commits that change it.
        agent_changes = {}
        for commit, parents in commits.items():
            for parent in parents:
                if parent not in commits:  # it is the user's, and may be on another branch with other files
                    self._exportable.update(self._files_of(parent))
            changes = self._agent_changes(commit, parents)
            self._uncommitted.refuse_changes_in_submodules(commit)
            refuse_changed_scripts(self._repository, self._converter, {change.path for change in changes})
            agent_changes[commit] = changes
        all_changes = [change for changes in agent_changes.values() for change in changes]
        refuse_lost_filters(self._converter, self._origin.tree, all_changes)
        attribute_edits = {
            commit: allowed_attribute_edits(self._trees, self._converter, commit, self._changes_since_start(commit))
            for commit in commits
        }
        refuse_exposed_content(self._trees, self._converter, self._origin, agent_changes)

        for commit, parents in commits.items():
            self._converter.attribute_edits = attribute_edits[commit]
            self._uncommitted.refuse_if_moved(commit)
            self._rewritten[commit] = self._rewrite_commit(commit, parents)
            if self._rewritten[commit]:
                refuse_lost_filters(self._converter, self._rewritten[commit], agent_changes[commit])
        return Export(self._rewritten.get(head, head), self._filtered_versions(agent_changes))

    def _changes(self, commit: str, parents: list[str]) -> list[Change]:
        """Return a commit's changes from its first parent, to files that may be exported."""
        changes = self._trees.changes(parents[0] if parents else self._empty_tree, commit)
        return [change for change in changes if change.path in self._exportable]

    def _agent_changes(self, commit: str, parents: list[str]) -> list[Change]:
        """Return a commit's changes without those that a merge brings in, or that the first snapshot already had."""
        changes = self._changes(commit, parents)
        for parent in parents[1:]:
            differing = {change.path for change in self._trees.changes(parent, commit)}
            changes = [change for change in changes if change.path in differing]
        return [change for change in changes if change != self._uncommitted.differences.get(change.path)]

    def _changes_since_start(self, commit: str) -> list[Change]:
        """Return how a commit differs from the first snapshot, except where it has the user's committed version."""
        changes = []
        for change in self._trees.changes(self._origin.tree, commit):
            difference = self._uncommitted.differences.get(change.path)
            if change.path in self._exportable and not (difference and change.new == difference.old):
                changes.append(change)
        return changes

    def _rewrite_commit(self, commit: str, parents: list[str]) -> str:
        """Return the commit that takes the place of `commit`, which is its parent if nothing is left of it."""
        trees = self._trees
        new_parents = _rewritten_parents(parents, self._rewritten)
        parent_tree = trees.tree_of(new_parents[0]) if new_parents else self._empty_tree
        files = {change.path: change.new for change in self._changes(commit, parents)}

        # What a merge takes unchanged from another parent is converted already, and must not be filtered twice.
        entries: dict[str, Blob | None] = {}
        for parent in parents[1:]:
            merged_in = files.keys() - {change.path for change in trees.changes(parent, commit)}
            stored = self._stored_files(self._rewritten.get(parent, parent) or self._empty_tree, merged_in)
            for path in merged_in:
                entries[path] = stored.get(path)
                del files[path]
        entries.update(self._uncommitted.to_stored(files, previous=self._stored_files(parent_tree, files)))
        tree = trees.edited(parent_tree, entries)

        is_merge = len(new_parents) > 1
        was_empty_on_purpose = bool(parents) and not trees.changes(parents[0], commit)
        if tree != parent_tree or is_merge or was_empty_on_purpose:
            return copy_commit(trees, commit, tree, new_parents, self._identities)
        return new_parents[0] if new_parents else ""

    def _stored_files(self, tree: str, paths: Collection[str]) -> dict[str, Blob]:
        """Return the version in `tree` of each of `paths` that it has."""
        files = {}
        for record in self._trees.git.records("ls-tree", "-r", "-z", tree):
            summary, path = record.split("\t", 1)
            if path in paths:
                mode, _, object_id = summary.split()
                files[path] = Blob(int(mode, 8), object_id)
        return files

    def _filtered_versions(self, commits: Mapping[str, list[Change]]) -> set[Blob]:
        if not self._converter.filters:
            return set()
        changes = [change for commit_changes in commits.values() for change in commit_changes]
        filtered = self._converter.filter_names({change.path for change in changes}, {})
        return {change.new for change in changes if change.new and change.path in filtered}


def _rewritten_parents(parents: list[str], rewritten: Mapping[str, str]) -> list[str]:
    """Return what has taken the place of each parent, without repeats or those that were dropped."""
    new_parents = []
    for parent in parents:
        new_parent = rewritten.get(parent, parent)
        if new_parent and new_parent not in new_parents:
            new_parents.append(new_parent)
    return new_parents


def copy_commit(
    trees: SnapshotStore, commit: str, tree: str, parents: Sequence[str], identities: Mapping[str, str]
) -> str:
    """Store a commit with the people, dates and message of `commit`, escaped, but another tree and other parents.

    Where AutoDev is its author or its committer, the user's `identities` take that place.
    """
    header = as_lines([f"tree {tree}", *(f"parent {parent}" for parent in parents)])
    original = trees.git("log", "-1", "--date=raw", f"--pretty={_PEOPLE_AND_MESSAGE}", commit).decode(errors="replace")
    people, _, message = original.partition("\n\n")
    lines = []
    for line in escape_controls(people).split("\n"):
        role, _, person_and_date = line.partition(" ")
        if role in identities and person_and_date.startswith(f"{AUTODEV_IDENTITY} "):
            lines.append(f"{role} {identities[role]}{person_and_date.removeprefix(AUTODEV_IDENTITY)}")
        else:
            lines.append(line)
    rest = "\n".join([*lines, "", without_directives(commit_text(message))]).encode(errors="surrogateescape")
    return trees.git.line("hash-object", "-w", "-t", "commit", "--stdin", stdin=header + rest)
