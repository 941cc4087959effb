"""Taking the future out of a repository: its fix may be behind a branch, a tag, or no name at all."""

from pathlib import Path

from autodev.core.system import remove_folder
from autodev.workspace.git.client import Git


def prune_future_commits(repository: Path) -> None:
    """Keeps HEAD, its ancestors, and their tags, from which projects read their version. This blocks."""
    git = Git.isolated(repository)
    names = git.line("for-each-ref", "--format=%(refname)").split()
    kept = {git.optional("symbolic-ref", "--quiet", "HEAD")}
    kept.update(git.line("for-each-ref", "--format=%(refname)", "--merged=HEAD", "refs/tags").split())
    deletions = "".join(f"delete {name}\n" for name in names if name not in kept)
    git("update-ref", "--no-deref", "--stdin", stdin=deletions.encode())

    # A new store, as `git gc` spares whatever a .keep file, the index or a recent date protects.
    (fresh := repository / ".git/fresh/pack").mkdir(parents=True)
    revisions = "".join(f"{name}\n" for name in ("HEAD", *kept) if name)
    git("pack-objects", "--quiet", "--revs", "--window=0", fresh / "pack", stdin=revisions.encode())
    for stale in ("objects", "logs"):
        remove_folder(repository / ".git" / stale)
    fresh.parent.rename(repository / ".git/objects")
    (repository / ".git/index").unlink(missing_ok=True)
    git("read-tree", "HEAD")
