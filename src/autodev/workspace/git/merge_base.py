"""Where the user's branch left its base, and what it has changed since, committed or not."""

import stat
from dataclasses import dataclass
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.core.text import suggestion
from autodev.workspace.git.client import Git
from autodev.workspace.git.objects import Blob, Change, SnapshotStore
from autodev.workspace.git.repository import uncommitted_paths

_MAX_PATHSPECS = 200
_SUBMODULE_MODE = 0o160000


@dataclass(frozen=True)
class BranchDiff:
    """The checked-out branch, and the commit at which it left the branch that it is compared with."""

    repository: Path
    base: str  # the name of the branch that it is compared with
    commit: str  # the merge base
    branch: str  # its name, or its short commit id when detached

    @classmethod
    def find(cls, repository: Path, base: str | None) -> "BranchDiff":
        """Find the merge base of HEAD with `base`, or with the default branch if that is None."""
        git = Git.of_user(repository)
        head = _resolve_commit(git, "HEAD")
        if not head:
            raise UsageError("The repository has no commit to compare with. Make one first.")
        if base is None:
            base = _default_base(git)
        base_name = base.removeprefix("refs/remotes/").removeprefix("refs/heads/")
        base_tip = _resolve_commit(git, base)
        if not base_tip:
            names = git.line("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes").split()
            advice = suggestion(base_name, names).strip() or _advice_if_shallow(git) or "Fetch it, or name another."
            raise UsageError(f'There is no branch or commit "{base_name}". {advice}')
        merge_base = git.optional("merge-base", base_tip, head)
        if not merge_base:
            advice = _advice_if_shallow(git) or "Name the branch that it came from."
            raise UsageError(f"This branch shares no history with {base_name}. {advice}")
        branch = git.optional("symbolic-ref", "--quiet", "--short", "HEAD") or head[:12]
        return cls(repository, base=base_name, commit=merge_base, branch=branch)

    def read(self, path: str) -> bytes | None:
        """Return a file's content at the merge base, or None if it was no file there."""
        request = f"{self.commit}:{path}\n".encode()
        output = self._git("cat-file", "--batch=%(objecttype)", "--follow-symlinks", stdin=request)
        object_type, _, content = output.partition(b"\n")
        return content[:-1] if object_type == b"blob" else None

    def undo(self, trees: SnapshotStore, snapshot: str) -> tuple[str, list[str]]:
        """Return `snapshot` without the branch's changes, and the submodules whose changes are still in it.

        The merge base's own tree would not do. A snapshot has the files as they are on disk, so every submodule, LFS
        file and converted line end would look changed.
        """
        head = _resolve_commit(self._git, "HEAD") or self.commit
        committed = {change.path: change for change in trees.changes(self.commit, head)}
        uncommitted = uncommitted_paths(self.repository)
        changes = [
            change
            for change in trees.changes(self.commit, snapshot)
            if change.path in uncommitted or _is_committed_change(change, committed.get(change.path))
        ]
        submodules = {
            path for path, change in committed.items() if _is_submodule(change.old) or _is_submodule(change.new)
        }
        submodules |= {change.path for change in changes if _is_submodule(change.old)}
        crlf_paths = self._paths_converted_to_crlf([change.path for change in changes]) if changes else set()
        originals = {
            change.path: _with_crlf(trees, change.old) if change.path in crlf_paths else change.old
            for change in changes
            if change.path not in submodules
        }
        return trees.edited(snapshot, originals), sorted(submodules)

    @property
    def _git(self) -> Git:
        return Git.of_user(self.repository)

    def _paths_converted_to_crlf(self, wanted: list[str]) -> set[str]:
        """Return files that git stores with LF and checks out with CRLF: at least those among `wanted`."""
        git = self._git
        # git reads each file that it lists. With no path it lists them all, which beats a very long command line.
        pathspecs = [f":(literal){path}" for path in wanted] if len(wanted) <= _MAX_PATHSPECS else []
        has_autocrlf = git.optional("config", "--type=bool-or-str", "core.autocrlf") in ("true", "input")
        paths = set()
        for record in git.records("ls-files", "--eol", "-z", "--", *pathspecs):
            line_ends, path = record.split("\t", 1)
            in_index, on_disk, attribute, *_ = line_ends.split()
            has_attribute = attribute != "attr/"
            if in_index == "i/lf" and on_disk == "w/crlf" and (has_autocrlf or has_attribute):
                paths.add(path)
        return paths


def _resolve_commit(git: Git, name: str) -> str:
    """Return the id of the commit that `name` stands for, or "" if it is not a single commit."""
    commit = git.optional("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return commit if commit.isalnum() else ""


def _advice_if_shallow(git: Git) -> str:
    if git.optional("rev-parse", "--is-shallow-repository") != "true":
        return ""
    return "The clone is shallow: run `git fetch --unshallow`, or check out with `fetch-depth: 0`."


def _default_base(git: Git) -> str:
    """Return the remote's default branch, or else main or master, on the remote before here."""
    remotes = git.line("remote").split()
    remote = remotes[0] if len(remotes) == 1 else "origin"
    candidates = (
        git.optional("symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD"),
        f"refs/remotes/{remote}/main",
        f"refs/remotes/{remote}/master",
        "refs/heads/main",
        "refs/heads/master",
    )
    for ref in candidates:
        if ref and _resolve_commit(git, ref):
            return ref
    raise UsageError(
        "There is no default branch, main or master. Name the base, such as develop, or HEAD for uncommitted work."
    )


def _is_committed_change(on_disk: Change, committed: Change | None) -> bool:
    """Tell whether a difference on disk comes from the branch's commits."""
    if committed is None:
        return False
    outside_sparse_checkout = committed.new is not None and on_disk.new is None
    return not outside_sparse_checkout


def _is_submodule(blob: Blob | None) -> bool:
    return blob is not None and blob.mode == _SUBMODULE_MODE


def _with_crlf(trees: SnapshotStore, blob: Blob | None) -> Blob | None:
    """Return a stored file as git would check it out with CRLF line ends."""
    if blob is None or not stat.S_ISREG(blob.mode):
        return blob
    content = trees.read([blob])[blob]
    if b"\r\n" in content:
        return blob
    return trees.store(content.replace(b"\n", b"\r\n"), blob.mode)
