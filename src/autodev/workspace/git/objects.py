"""A run's own git directory, outside the sandbox. It holds each snapshot as a tree, and the patch comes from it."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from autodev.workspace import generated
from autodev.workspace.git.client import Git, as_records
from autodev.workspace.git.repository import History

# Outranks every .gitattributes, so that files are stored byte for byte and no filter or diff driver applies.
_RAW_ATTRIBUTES = "* -text !eol !filter !ident !working-tree-encoding !diff !merge\n"
_CONFIG = """\
[user]
\tname = AutoDev
\temail = autodev@localhost
[core]
\tquotePath = false
\tcompression = 1
\tautocrlf = false
[gc]
\tauto = 0
[maintenance]
\tauto = false
"""
_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)


class Blob(NamedTuple):
    mode: int
    id: str


@dataclass(frozen=True)
class Change:
    path: str
    old: Blob | None
    new: Blob | None

    @property
    def kind(self) -> str:
        return "added" if not self.old else "modified" if self.new else "deleted"


def create_git_directory(path: Path, history: History, borrowed: Iterable[str]) -> None:
    """One with no hooks, no remotes and none of the user's settings, which borrows objects from `borrowed`."""
    object_format = f"--object-format={history.object_format}"
    Git.isolated(path.parent)("init", "--quiet", "--bare", "--template=", object_format, path.name)
    (path / "config").write_text((path / "config").read_text().replace("bare = true", "bare = false") + _CONFIG)
    (path / "info").mkdir()
    (path / "info/attributes").write_text(_RAW_ATTRIBUTES)
    (path / "info/exclude").write_bytes("\n".join([*generated.PATTERNS, ""]).encode() + history.excludes)
    (path / "objects/info/alternates").write_bytes(os.fsencode("".join(f"{folder}\n" for folder in borrowed)))
    if history.shallow:
        (path / "shallow").write_bytes(history.shallow)


class SnapshotStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.git = self.git_on(path)
        self.git_state = path.with_name("agent-git.zip")

    def git_on(self, files: Path, **variables: str) -> Git:
        return Git.isolated(files, GIT_DIR=str(self.path), GIT_WORK_TREE=str(files), **variables)

    def changes(self, old: str, new: str) -> list[Change]:
        records = self.git.records("diff-tree", "-r", "-z", "--no-renames", old, new)
        changes = []
        for summary, path in zip(records[::2], records[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, _ = summary.removeprefix(":").split()
            changes.append(Change(path, _blob(old_mode, old_id), _blob(new_mode, new_id)))
        return changes

    def patch(self, old: str, new: str) -> bytes:
        return self._diff(old, new)

    def size(self, old: str, new: str) -> int:
        """Lines added and removed. Any file that differs counts for at least one."""
        counts = re.findall(rb"^(\d*)-?\t(\d*)", self.git("diff-tree", "-r", "--numstat", "-M", old, new), re.MULTILINE)
        return sum(int(added or 0) + int(removed or 0) or 1 for added, removed in counts)

    def patch_text(self, old: str, new: str) -> str:
        """The patch for JSON, which holds only Unicode: a file in another encoding goes in git's binary form."""
        patch = self._diff(old, new)
        if _is_utf8(patch):
            return patch.decode()
        binary = self._diff(old, new, "-c", "diff.default.binary=true", "-c", "core.quotePath=true")
        sections = zip(_SECTION.split(patch), _SECTION.split(binary), strict=True)
        return b"".join(text if _is_utf8(text) else packed for text, packed in sections).decode(errors="replace")

    def _diff(self, old: str, new: str, *settings: str) -> bytes:
        return self.git(*settings, "diff-tree", "-r", "--patch", "--binary", "--find-renames", old, new)

    def read(self, blobs: Iterable[Blob]) -> dict[Blob, bytes]:
        wanted = list(blobs)
        stream = self.git("cat-file", "--batch=%(objectsize)", stdin="".join(f"{b.id}\n" for b in wanted).encode())
        contents, position = {}, 0
        for blob in wanted:
            start = stream.index(b"\n", position) + 1
            position = start + int(stream[position:start]) + 1
            contents[blob] = stream[start : position - 1]
        return contents

    def store(self, content: bytes, mode: int) -> Blob:
        return Blob(mode, self.git("hash-object", "-w", "--stdin", stdin=content).decode().strip())

    def changed_lines(self, old: Blob, new: Blob) -> list[range]:
        """In `new`."""
        hunks = re.findall(rb"^@@ \S+ \+(\d+)(?:,(\d+))?", self.git("diff", "-U0", old.id, new.id), re.MULTILINE)
        return [range(int(start), int(start) + int(length or 1)) for start, length in hunks]

    def edited(self, tree: str, entries: Mapping[str, Blob | None]) -> str:
        """`tree` with some paths replaced or removed."""
        nothing = Blob(0, "0" * len(tree))
        lines = (f"{(blob or nothing).mode:o} {(blob or nothing).id}\t{path}" for path, blob in entries.items())
        with TemporaryDirectory(dir=self.path) as scratch:
            git = self.git_on(self.path, GIT_INDEX_FILE=f"{scratch}/index")
            git("read-tree", tree)
            git("update-index", "-z", "--index-info", stdin=as_records(lines))
            return git.line("write-tree")

    def check_out(self, tree: str, folder: Path, index: Path) -> None:
        git = self.git_on(folder, GIT_INDEX_FILE=str(index))
        git("-c", "checkout.workers=0", "read-tree", "--reset", "-u", tree)

    def tree_of(self, commit: str) -> str:
        return self.git.line("rev-parse", f"{commit}^{{tree}}")

    def files(self, tree: str) -> list[str]:
        return self.git.records("ls-tree", "-r", "-z", "--name-only", tree)

    def blobs(self, tree: str) -> dict[str, str]:
        """The id of each regular file."""
        entries = (record.split("\t", 1) for record in self.git.records("ls-tree", "-r", "-z", tree))
        return {path: summary.rpartition(" ")[2] for summary, path in entries if summary.startswith("100")}

    def commits(self, tips: Iterable[str], without: Iterable[str]) -> dict[str, list[str]]:
        """Each with its parents, which come before it."""
        revisions = "".join(f"{name}\n" for name in (*tips, *(f"^{name}" for name in without))).encode()
        options = ("--parents", "--topo-order", "--reverse", "--ignore-missing", "--stdin")
        lines = self.git("rev-list", *options, stdin=revisions).decode().splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def paths_changed(self, base: str, trees: Iterable[str]) -> set[str]:
        """In any of `trees`."""
        pairs = "".join(f"{base} {tree}\n" for tree in set(trees) - {base})
        listing = self.git("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-renames", stdin=pairs.encode())
        return {re.sub(f"\\A{base} \\w+\n", "", path) for path in os.fsdecode(listing).split("\0")}

    def missing(self, ids: Iterable[str]) -> list[str]:
        found = self.git("cat-file", "--batch-check", stdin="".join(f"{name}\n" for name in ids).encode()).decode()
        return re.findall(r"^(\w+) missing$", found, re.MULTILINE)

    def pack(self) -> None:
        """Each step adds a few small files, which fit in a far smaller pack. `git gc` would take them for garbage."""
        if loose := [path.parent.name + path.name for path in self.path.glob("objects/??/[0-9a-f]*")]:
            self.git("pack-objects", "--quiet", "objects/pack/steps", stdin="".join(f"{n}\n" for n in loose).encode())
            self.git("prune-packed")

    def keep_patch(self, old: str, new: str) -> None:
        """Copy in the borrowed objects that the patch needs, so that it outlives a `git gc` of the user's."""
        summaries = self.git.records("diff-tree", "-r", "-t", "-z", "--no-renames", old, new)[::2]
        ids = {old, new, *(name for summary in summaries for name in summary.split()[2:4] if name.strip("0"))}
        self.git("pack-objects", "--quiet", "objects/pack/patch", stdin="".join(f"{name}\n" for name in ids).encode())


def _blob(mode: str, name: str) -> Blob | None:
    return Blob(int(mode, 8), name) if int(mode, 8) else None


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="replace").encode() == content
