"""A run's own git directory, outside the sandbox. It holds each snapshot as a tree, and the patch comes from it."""

import os
import re
import stat
import sys
import time
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from autodev.core.system import sync_path, sync_tree, write_atomically
from autodev.workspace import generated
from autodev.workspace.copy_worker import start_hash
from autodev.workspace.git.client import Git, as_lines, as_records
from autodev.workspace.git.identity import AUTODEV_IDENTITY
from autodev.workspace.git.repository import History

OBJECT_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"  # a full id, of SHA-1 or SHA-256

# This outranks every .gitattributes, so that files are stored byte for byte and no filter or diff driver applies.
_RAW_ATTRIBUTES = "* -text !eol !filter !ident !working-tree-encoding !diff !merge\n"
_CONFIG = """\
[user]
\tname = AutoDev
\temail = autodev@localhost
[core]
\tbare = false
\tquotePath = false
\tcompression = 1
\tautocrlf = false
[gc]
\tauto = 0
[maintenance]
\tauto = false
"""
_START_OF_FILE_DIFF = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_MAX_CACHED_COMPARISONS = 16
_MAX_CACHED_CONTENT_BYTES = 2**20
_INFLATE_BYTES = 2**14  # this much can grow a thousandfold


class Blob(NamedTuple):
    """One stored version of a file: its git mode, and the id of its content."""

    mode: int
    id: str


@dataclass(frozen=True)
class Change:
    """A path that differs between two trees. `old` or `new` is None where that tree lacks the path."""

    path: str
    old: Blob | None
    new: Blob | None

    @property
    def kind(self) -> str:
        if not self.old:
            return "added"
        return "modified" if self.new else "deleted"


def create_git_directory(path: Path, history: History, alternates: Iterable[str]) -> None:
    """Make a git directory with no hooks, remotes or user settings, which also reads the objects in `alternates`."""
    for folder in ("info", "objects/info", "objects/pack", "refs/heads", "refs/tags"):
        (path / folder).mkdir(parents=True)
    (path / "HEAD").write_text("ref: refs/heads/master\n")
    config = _CONFIG + _file_system_settings(path / "HEAD")
    if history.object_format == "sha1":
        config += "\trepositoryFormatVersion = 0\n"
    else:
        config += f"\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = {history.object_format}\n"
    (path / "config").write_text(config)
    (path / "info/attributes").write_text(_RAW_ATTRIBUTES)
    (path / "info/exclude").write_bytes(as_lines(generated.PATTERNS) + history.excludes)
    (path / "objects/info/alternates").write_bytes(as_lines(alternates))
    if history.shallow:
        (path / "shallow").write_bytes(history.shallow)


def update_git_directory(path: Path, history: History) -> None:
    """Give a run's git directory the user's present object folders and ignore rules. It keeps its earlier folders."""
    alternates_file = path / "objects/info/alternates"
    folders = [*os.fsdecode(alternates_file.read_bytes()).splitlines(), *map(str, history.object_folders)]
    write_atomically(alternates_file, as_lines(dict.fromkeys(folders)))
    write_atomically(path / "info/exclude", as_lines(generated.PATTERNS) + history.excludes)
    if history.shallow:
        write_atomically(path / "shallow", history.shallow)


def _file_system_settings(head: Path) -> str:
    """Return the `core` settings that `git init` would find by trying out the file system that holds a HEAD file."""
    settings = {
        "fileMode": not head.stat().st_mode & stat.S_IXUSR,  # a file system without modes calls everything executable
        "ignoreCase": head.with_name("head").exists(),
        "precomposeUnicode": sys.platform == "darwin",
    }
    return "[core]\n" + "".join(f"\t{name} = {str(value).lower()}\n" for name, value in settings.items())


class SnapshotStore:
    """Reads and writes the trees, files and commits in a run's git directory. Every method blocks."""

    def __init__(self, path: Path, rebase_count: int = 0) -> None:
        self.path = path
        self.git = self.git_on(path)
        # The agent's `.git`, saved for `resume`. On a later base, an earlier one's HEAD would undo the user's edits.
        self.git_state = path.with_name(f"agent-git-{rebase_count}.zip" if rebase_count else "agent-git.zip")
        self._first_listing: tuple[str, dict[str, str]] | None = None  # a tree's id, and its `blobs`
        self._latest_contents: dict[str, bytes] = {}  # of the last `read` that started git, by id

    def git_on(self, work_tree: Path, **variables: str) -> Git:
        """Return a git that uses this directory, with the files in `work_tree`."""
        return Git.isolated(work_tree, GIT_DIR=str(self.path), GIT_WORK_TREE=str(work_tree), **variables)

    def changes(self, old: str, new: str) -> list[Change]:
        """List the files that differ between two trees or commits. A rename is a deletion and an addition."""
        return [change for change in self._changes_with_folders(old, new) if not _is_folder(change)]

    def _changes_with_folders(self, old: str, new: str) -> list[Change]:
        # What an id stands for never changes, but a name such as HEAD may move.
        if re.fullmatch(OBJECT_ID, old) and re.fullmatch(OBJECT_ID, new):
            return [] if old == new else _compare_trees_once(self.path, old, new)
        return _compare_trees(self.path, old, new)

    def patch(self, old: str, new: str) -> bytes:
        """Return the diff between two trees, in the form that `git apply` takes."""
        return self._diff(old, new)

    def patch_text(self, old: str, new: str) -> str:
        """Return the patch for JSON, which holds only Unicode. A file in another encoding is in git's binary form."""
        patch = self._diff(old, new)
        if _is_utf8(patch):
            return patch.decode()
        binary_patch = self._diff(old, new, "-c", "diff.default.binary=true", "-c", "core.quotePath=true")
        file_diffs = zip(_START_OF_FILE_DIFF.split(patch), _START_OF_FILE_DIFF.split(binary_patch), strict=True)
        return b"".join(text if _is_utf8(text) else binary for text, binary in file_diffs).decode(errors="replace")

    def _diff(self, old: str, new: str, *git_options: str) -> bytes:
        return self.git(*git_options, "diff-tree", "-r", "--patch", "--binary", "--find-renames", old, new)

    def size(self, old: str, new: str) -> int:
        """Count the lines added and removed. A binary or merely renamed file counts as one."""
        numstat = self.git("diff-tree", "-r", "--numstat", "-M", old, new)
        counts = re.findall(rb"^(\d*)-?\t(\d*)", numstat, re.MULTILINE)
        return sum(max(1, int(added or 0) + int(removed or 0)) for added, removed in counts)

    def read(self, blobs: Iterable[Blob]) -> dict[Blob, bytes]:
        """Return the content of each blob, with one git command for all."""
        wanted = list(blobs)
        latest = self._latest_contents
        if all(blob.id in latest for blob in wanted):
            return {blob: latest[blob.id] for blob in wanted}
        # For each blob, git prints its size, a newline, its content and another newline.
        output = self.git("cat-file", "--batch=%(objectsize)", stdin=as_lines(blob.id for blob in wanted))
        contents = {}
        position = 0
        for blob in wanted:
            start = output.index(b"\n", position) + 1
            end = start + int(output[position:start])
            contents[blob] = output[start:end]
            position = end + 1
        if len(output) <= _MAX_CACHED_CONTENT_BYTES:
            self._latest_contents = {blob.id: content for blob, content in contents.items()}
        return contents

    def store(self, content: bytes, mode: int) -> Blob:
        """Store a file's content, and return it as a blob with `mode`."""
        return Blob(mode, self.git.line("hash-object", "-w", "--stdin", stdin=content))

    def set_base(self, tree: str) -> None:
        """Point HEAD at the run's base, by which a snapshot tells the agent's new files from the user's."""
        # The commit is written without git, which would take two more processes before the first step.
        person = f"{AUTODEV_IDENTITY} {int(time.time())} +0000"
        body = f"tree {tree}\nauthor {person}\ncommitter {person}\n\nBase\n"
        content = f"commit {len(body)}\0{body}".encode()
        commit = start_hash(content, like_id=tree).hexdigest()
        folder = self.path / "objects" / commit[:2]
        folder.mkdir(exist_ok=True)
        write_atomically(folder / commit[2:], zlib.compress(content))
        write_atomically(self.path / "refs/heads/master", as_lines([commit]))

    def changed_lines(self, old: Blob, new: Blob) -> list[range]:
        """Return the line numbers in `new` of each hunk. A hunk that only deletes has an empty range."""
        hunks = re.findall(rb"^@@ \S+ \+(\d+)(?:,(\d+))?", self.git("diff", "-U0", old.id, new.id), re.MULTILINE)
        return [range(int(start), int(start) + int(length or 1)) for start, length in hunks]

    def edited(self, tree: str, entries: Mapping[str, Blob | None]) -> str:
        """Return a new tree that is `tree` with some paths replaced. None removes a path."""
        removal = Blob(mode=0, id="0" * len(tree))
        records = []
        for path, blob in entries.items():
            entry = blob or removal
            records.append(f"{entry.mode:o} {entry.id}\t{path}")
        with TemporaryDirectory(dir=self.path) as scratch:
            git = self.git_on(self.path, GIT_INDEX_FILE=f"{scratch}/index")
            git("read-tree", tree)
            git("update-index", "-z", "--index-info", stdin=as_records(records))
            return git.line("write-tree", "--missing-ok")  # a partial clone lacks some of the other files

    def check_out(self, tree: str, folder: Path, index: Path) -> None:
        """Write the files of `tree` into `folder`. If `index` exists, only those that differ from it are written."""
        git = self.git_on(folder, GIT_INDEX_FILE=str(index))
        git("-c", "checkout.workers=0", "read-tree", "--reset", "-u", tree)  # 0 means one worker for each core

    def tree_of(self, commit: str) -> str:
        return self.git.line("rev-parse", f"{commit}^{{tree}}")

    def files(self, tree: str) -> list[str]:
        """List the path of every file and link in a tree."""
        return self.git.records("ls-tree", "-r", "-z", "--name-only", tree)

    def blobs(self, tree: str) -> dict[str, str]:
        """Return the content id of each regular file in a tree, by its path."""
        if not re.fullmatch(OBJECT_ID, tree):
            return self._list_blobs(tree)
        if not self._first_listing:
            self._first_listing = (tree, self._list_blobs(tree))
        # A run's trees differ in few files, so comparing two is far quicker than listing one.
        first_tree, first_ids = self._first_listing
        ids = dict(first_ids)
        changes = self.changes(first_tree, tree)
        for change in changes:
            if change.new and stat.S_ISREG(change.new.mode):
                ids[change.path] = change.new.id
            else:
                ids.pop(change.path, None)
        if any(change.path not in first_ids for change in changes):
            return {path: ids[path] for path in sorted(ids, key=os.fsencode)}  # git's order
        return ids

    def remember_blobs(self, tree: str, ids: dict[str, str]) -> None:
        """Keep `ids` as the result of `blobs` for `tree`, so that git need not list that tree."""
        self._first_listing = (tree, ids)

    def _list_blobs(self, tree: str) -> dict[str, str]:
        ids = {}
        for record in self.git.records("ls-tree", "-r", "-z", tree):
            summary, path = record.split("\t", 1)
            if summary.startswith("100"):  # the mode is 100644 or 100755
                ids[path] = summary.rpartition(" ")[2]
        return ids

    def commits(self, tips: Iterable[str], without: Iterable[str]) -> dict[str, list[str]]:
        """Return the parents of each commit in the history of `tips` and not of `without`. Parents come first."""
        revisions = [*tips, *(f"^{commit}" for commit in without)]
        options = ("--parents", "--topo-order", "--reverse", "--ignore-missing", "--stdin")
        lines = self.git.line("rev-list", *options, stdin=as_lines(revisions)).splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def paths_changed(self, base: str, trees: Iterable[str]) -> set[str]:
        """Return the paths that differ from `base` in any of `trees`."""
        pairs = as_lines(f"{base} {tree}" for tree in set(trees) - {base})
        listing = self.git("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-renames", stdin=pairs)
        # git repeats each pair on a line before the first of its paths.
        return {re.sub(f"\\A{base} \\w+\n", "", record) for record in os.fsdecode(listing).split("\0")}

    def missing(self, ids: Iterable[str]) -> list[str]:
        """Return those of the ids for which there is no object."""
        listing = self.git.line("cat-file", "--batch-check", stdin=as_lines(ids))
        return re.findall(r"^(\w+) missing$", listing, re.MULTILINE)

    def is_complete(self, ids: Iterable[str], known: Iterable[str] = ()) -> bool:
        """Whether git has every object of some trees or commits. What they share with `known` is not checked."""
        revisions = [*ids, *(f"^{name}" for name in known)]
        if not all(re.fullmatch(rf"\^?{OBJECT_ID}", revision) for revision in revisions):
            return False
        return self.git.run("rev-list", "--objects", "--quiet", "--stdin", stdin=as_lines(revisions)).returncode == 0

    def remove_damaged_objects(self) -> None:
        """Remove the object files that a power cut left unfinished. git would never write those objects again."""
        for path in self.path.glob("objects/??/[0-9a-f]*"):
            if not _inflates(path):
                path.unlink()

    def pack(self) -> None:
        """Move the steps' many small object files into one pack. `git gc` would take them for garbage."""
        if loose_ids := [path.parent.name + path.name for path in self.path.glob("objects/??/[0-9a-f]*")]:
            self.git("pack-objects", "--quiet", "objects/pack/steps", stdin=as_lines(loose_ids))
            sync_tree(self.path / "objects/pack")  # the files that are about to go may be all that is on disk
            sync_path(self.path / "objects")
            self.git("prune-packed")

    def copy_tree_to(self, tree: str, other: "SnapshotStore") -> None:
        """Give another store the objects that `tree` reaches, and no others."""
        pack = other.path / "objects/pack/base"
        self.git("pack-objects", "--quiet", "--revs", "--window=0", pack, stdin=as_lines([tree]))

    def keep_patch(self, old: str, new: str) -> None:
        """Copy in the user's objects that the patch needs, so that it outlives a `git gc` in their repository."""
        ids = {old, new}
        for change in self._changes_with_folders(old, new):
            ids.update(blob.id for blob in (change.old, change.new) if blob)
        self.git("pack-objects", "--quiet", "objects/pack/patch", stdin=as_lines(ids))


def _compare_trees(store: Path, old: str, new: str) -> list[Change]:
    """List the files and the folders that differ between two trees of the git directory `store`."""
    records = SnapshotStore(store).git.records("diff-tree", "-r", "-t", "-z", "--no-renames", old, new)
    return [Change(path, *_parse_summary(summary)) for summary, path in zip(records[::2], records[1::2], strict=True)]


_compare_trees_once = lru_cache(_MAX_CACHED_COMPARISONS)(_compare_trees)


def _is_folder(change: Change) -> bool:
    return any(blob and stat.S_ISDIR(blob.mode) for blob in (change.old, change.new))


def _parse_summary(summary: str) -> tuple[Blob | None, Blob | None]:
    """Return the old and the new version from the record that `git diff-tree -z` prints before each path."""
    old_mode, new_mode, old_id, new_id, _ = summary.removeprefix(":").split()
    return _blob_or_none(old_mode, old_id), _blob_or_none(new_mode, new_id)


def _blob_or_none(octal_mode: str, object_id: str) -> Blob | None:
    mode = int(octal_mode, 8)
    return Blob(mode, object_id) if mode else None


def _inflates(path: Path) -> bool:
    """Whether a file is one whole zlib stream, whose checksum is right."""
    stream = zlib.decompressobj()
    with path.open("rb") as file:
        try:
            while chunk := file.read(_INFLATE_BYTES):
                stream.decompress(chunk)
        except zlib.error:
            return False
    return stream.eof


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True
