"""Where the user's branch left its base, and what it has changed since, committed or not."""

import stat
from dataclasses import dataclass
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.core.text import suggestion
from autodev.workspace.git.client import Git
from autodev.workspace.git.objects import Blob, Change, SnapshotStore
from autodev.workspace.git.repository import uncommitted_paths

_SUBMODULE = 0o160000


@dataclass(frozen=True)
class BranchDiff:
    repository: Path
    base: str  # by its name
    commit: str  # the merge base
    branch: str  # by its name, or by its commit when detached

    @classmethod
    def find(cls, repository: Path, base: str | None) -> "BranchDiff":
        git = Git.of_user(repository)
        if not (head := _commit(git, "HEAD")):
            raise UsageError("The repository has no commit to compare with. Make one first.")
        base = _default_base(git) if base is None else base
        name = base.removeprefix("refs/remotes/").removeprefix("refs/heads/")
        if not (tip := _commit(git, base)):
            names = git.line("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes").split()
            advice = suggestion(name, names) or " Fetch it, or name another."
            raise UsageError(f'There is no branch or commit "{name}".{advice}')
        if not (commit := git.optional("merge-base", tip, head)):
            advice = "Name the branch that it came from."
            if git.optional("rev-parse", "--is-shallow-repository") == "true":
                advice = "The clone is shallow: run `git fetch --unshallow`, or check out with `fetch-depth: 0`."
            raise UsageError(f"This branch shares no history with {name}. {advice}")
        return cls(repository, name, commit, git.optional("symbolic-ref", "--quiet", "--short", "HEAD") or head[:12])

    def read(self, path: str) -> bytes | None:
        """A file as it was at the merge base."""
        request = f"{self.commit}:{path}\n".encode()
        found = Git.of_user(self.repository)("cat-file", "--batch=%(objecttype)", "--follow-symlinks", stdin=request)
        kind, _, content = found.partition(b"\n")
        return content[:-1] if kind == b"blob" else None

    def undo(self, trees: SnapshotStore, snapshot: str) -> tuple[str, list[str]]:
        """Returns `snapshot` without the branch's changes, and the submodules whose changes are still in it.

        The merge base's own tree would not do. A snapshot has the files as they are on disk, so every submodule, LFS
        file and converted line end would look changed.
        """
        committed = {change.path: change for change in trees.changes(self.commit, _commit(self._git, "HEAD"))}
        touched = uncommitted_paths(self.repository)
        changes = [
            change
            for change in trees.changes(self.commit, snapshot)
            # A file that is committed and not on disk is outside a sparse checkout.
            if change.path in touched or (change.path in committed and (change.new or not committed[change.path].new))
        ]
        nested = {path for path, change in committed.items() if _is_submodule(change.old, change.new)}
        nested |= {change.path for change in changes if _is_submodule(change.old)}
        converted = self._with_crlf() if changes else set()
        undone = {c.path: _as_on_disk(trees, c) if c.path in converted else c.old for c in changes}
        return trees.edited(snapshot, {path: undone[path] for path in undone if path not in nested}), sorted(nested)

    @property
    def _git(self) -> Git:
        return Git.of_user(self.repository)

    def _with_crlf(self) -> set[str]:
        """The files whose line ends git converts on checkout."""
        entries = (record.split("\t", 1) for record in self._git.records("ls-files", "--eol", "-z"))
        rows = ((ends.split(), path) for ends, path in entries)
        converts = self._git.optional("config", "--type=bool-or-str", "core.autocrlf") in ("true", "input")
        return {path for ends, path in rows if ends[:2] == ["i/lf", "w/crlf"] and (converts or ends[2] != "attr/")}


def _commit(git: Git, name: str) -> str:
    found = git.optional("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return found if found.isalnum() else ""


def _default_base(git: Git) -> str:
    remotes = git.line("remote").split()
    remote = f"refs/remotes/{remotes[0] if len(remotes) == 1 else 'origin'}"
    usual = (f"{place}/{name}" for place in (remote, "refs/heads") for name in ("main", "master"))
    for ref in (git.optional("symbolic-ref", "--quiet", f"{remote}/HEAD"), *usual):
        if ref and _commit(git, ref):
            return ref
    raise UsageError("There is no default branch, main or master. Name the base, as in: autodev review develop")


def _is_submodule(*blobs: Blob | None) -> bool:
    return any(blob and blob.mode == _SUBMODULE for blob in blobs)


def _as_on_disk(trees: SnapshotStore, change: Change) -> Blob | None:
    if not (old := change.old) or not stat.S_ISREG(old.mode) or b"\r\n" in (content := trees.read([old])[old]):
        return old
    return trees.store(content.replace(b"\n", b"\r\n"), old.mode)
