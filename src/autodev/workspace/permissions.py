"""What one agent may change: which paths, and what of git's history."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from autodev.core.text import join_limited
from autodev.workspace.git.objects import Change, SnapshotStore
from autodev.workspace.git.refs import Refs

_HISTORY_OPERATIONS = ("branch", "commit", "merge")


class _WriteRule(NamedTuple):
    """One pattern of an agent's `write` list."""

    allows: bool  # false for a pattern that starts with `!`
    matches: Callable[[str], bool]


@dataclass(frozen=True)
class Permissions:
    """The paths that an agent may write, and the git operations that it may use."""

    write: tuple[str, ...] | None  # patterns as in .gitignore; None allows every path
    git: tuple[str, ...]

    @property
    def are_restricted(self) -> bool:
        """Whether anything is forbidden, so that the agent needs a separate copy."""
        return self.write is not None or bool(self.git_denied)

    @property
    def git_denied(self) -> list[str]:
        """The operations that change history and are not allowed."""
        return [name for name in _HISTORY_OPERATIONS if name not in self.git]

    @property
    def write_limits_text(self) -> str:
        """The sentence that tells a restricted agent which paths it may change."""
        if not self.write:
            return "You may not change any file."
        patterns = join_limited(self.write, limit=100).replace(", !", ", but not ")
        return f"You may change only: {patterns}."

    def may_write(self, path: str) -> bool:
        """Tell whether a path, relative to the repository, may be changed. The last pattern that matches decides."""
        if self.write is None:
            return True
        for rule in reversed(self._write_rules):
            if rule.matches(path):
                return rule.allows
        return False

    def forbidden_paths(self, changes: Sequence[Change]) -> set[str]:
        """Return the paths whose changes must be reverted.

        A file that is moved, or that replaces a folder, would be lost if only one half of that were reverted. So the
        other half counts as forbidden too.
        """
        paths = {change.path for change in changes}
        forbidden = {path for path in paths if not self.may_write(path)}

        forbidden_contents = {change.new.id for change in changes if change.new and change.path in forbidden}
        for change in changes:
            if change.old and not change.new and change.old.id in forbidden_contents:
                forbidden.add(change.path)  # it was moved to a forbidden path

        folders_above = {folder for path in forbidden for folder in _parent_folders(path)}
        paths_below = {path for path in paths if forbidden.intersection(_parent_folders(path))}
        return forbidden | (paths & folders_above) | paths_below

    def why_refs_forbidden(self, trees: SnapshotStore, old: Refs, new: Refs, tree: str) -> str | None:
        """Say why the refs may not go from `old` to `new`, or return None. `tree` is the team's accepted work."""
        commits = trees.commits(new.tips, without=old.tips)
        if denied := sorted(_operations_used(trees, old, new, commits).difference(self.git)):
            return f"you may not use git {' or '.join(denied)}"
        if self.write is None:
            return None
        for commit, parents in commits.items():
            # A commit may hold a teammate's accepted work, and whatever its parents hold.
            forbidden = [self.forbidden_paths(trees.changes(accepted, commit)) for accepted in (tree, *parents)]
            if paths := set.intersection(*forbidden):
                return f"a commit changed {join_limited(sorted(paths))}"
        return None

    @cached_property
    def _write_rules(self) -> list[_WriteRule]:
        """The patterns, compiled one by one. Together, as in git, `!tests/` would not take back what `**` matched."""
        from pathspec import GitIgnoreSpec

        rules = []
        for pattern in self.write or ():
            spec = GitIgnoreSpec.from_lines([pattern.removeprefix("!")])
            rules.append(_WriteRule(allows=not pattern.startswith("!"), matches=spec.match_file))
        return rules


def _operations_used(trees: SnapshotStore, old: Refs, new: Refs, new_commits: Mapping[str, list[str]]) -> set[str]:
    """Infer from the refs which git operations an agent used, whatever commands it ran."""
    used = set()
    if new_commits:
        used.add("commit")
    if any(len(parents) > 1 for parents in new_commits.values()):
        used.add("merge")
    other_refs_changed = set(old.differences(new)) - {old.branch}
    if old.branch != new.branch or other_refs_changed:
        used.add("branch")
    elif old.head != new.head and not new_commits:
        # HEAD moved to an existing commit: by a reset if that dropped commits, and otherwise by a fast-forward.
        dropped_commits = trees.commits([old.head], without=[new.head])
        used.add("commit" if dropped_commits else "merge")
    return used


def _parent_folders(path: str) -> Iterator[str]:
    """Yield the folders above a relative path, without the repository's root."""
    return map(str, PurePosixPath(path).parents[:-1])
