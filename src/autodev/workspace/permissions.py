"""What one agent may change: which paths, and what of git's history."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from autodev.core.text import join_limited
from autodev.workspace.git.objects import Change, SnapshotStore
from autodev.workspace.git.sandbox_git import Refs


@dataclass(frozen=True)
class Permissions:
    write: tuple[str, ...] | None  # None: everything
    git: tuple[str, ...]

    @property
    def are_restricted(self) -> bool:
        return self.write is not None or bool(self.git_denied)

    @property
    def git_denied(self) -> list[str]:
        """Of the operations that change history."""
        return [name for name in ("branch", "commit", "merge") if name not in self.git]

    @property
    def write_limits_text(self) -> str:
        return (
            f"You may change only: {join_limited(self.write, 100).replace(', !', ', but not ')}."
            if self.write
            else "You may not change any file."
        )

    def may_write(self, path: str) -> bool:
        """`path` is relative to the repository."""
        return self.write is None or next((grants for grants, matches in self._patterns if matches(path)), False)

    def forbidden(self, changes: Sequence[Change]) -> set[str]:
        """A file that is moved, or swaps places with a folder, would be lost if only one half of that happened."""
        paths = {change.path for change in changes}
        denied = {path for path in paths if not self.may_write(path)}
        arrived = {change.new.id for change in changes if change.new and change.path in denied}
        denied |= {change.path for change in changes if change.old and not change.new and change.old.id in arrived}
        above = {folder for path in denied for folder in _folders(path)}
        return denied | {path for path in paths if path in above or denied.intersection(_folders(path))}

    def objection(self, trees: SnapshotStore, old: Refs, new: Refs, files: str) -> str | None:
        """Why the refs may not go from `old` to `new`, beside the tree `files`."""
        commits = trees.commits(new.tips, without=old.tips)
        needed = {"commit"} if commits else set()
        if any(len(parents) > 1 for parents in commits.values()):
            needed.add("merge")
        if old.branch != new.branch or set(old.differences(new)) - {old.branch}:
            needed.add("branch")
        elif old.head != new.head and not commits:
            needed.add("commit" if trees.commits([old.head], without=[new.head]) else "merge")
        if lacking := sorted(needed.difference(self.git)):
            return f"you may not use git {' or '.join(lacking)}"
        for commit, parents in commits.items() if self.write is not None else ():
            # A commit may hold a teammate's work as it stands, and whatever its parents hold.
            novel = [self.forbidden(trees.changes(known, commit)) for known in (files, *parents)]
            if paths := set.intersection(*novel):
                return f"a commit changed {join_limited(sorted(paths))}"
        return None

    @cached_property
    def _patterns(self) -> list[tuple[bool, Callable[[str], bool]]]:
        """Each on its own, the last first. Together, as in git, `!tests/` would not take back what `**` matched."""
        from pathspec import GitIgnoreSpec

        return [
            (not pattern.startswith("!"), GitIgnoreSpec.from_lines([pattern.removeprefix("!")]).match_file)
            for pattern in reversed(self.write or ())
        ]


def _folders(path: str) -> Iterator[str]:
    return map(str, PurePosixPath(path).parents[:-1])
