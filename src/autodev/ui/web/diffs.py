"""What differs between snapshots, file by file, cut to a size that a page can show."""

import re
from collections.abc import Sequence

from autodev.store.store import RunDirectory
from autodev.ui.web.encoding import Json
from autodev.workspace.git.client import GitError
from autodev.workspace.git.objects import SnapshotStore

DIFF_LENGTH = 1_000_000
_FILE_LENGTH = 200_000
_MOST_FILES = 1000
# Git takes a larger file for binary, and so does not read it.
_COMMAND = ("-c", "core.bigFileThreshold=8m", "diff-tree", "--stdin", "-r", "--patch", "--find-renames", "--no-prefix")
_PAIR = re.compile(r"^[0-9a-f]{40,64} [0-9a-f]{40,64}\n", re.MULTILINE)
_FILE = re.compile(r"^diff --git ", re.MULTILINE)
_KINDS = {"new file mode": "added", "deleted file mode": "deleted", "rename from": "renamed"}


def diff(run: RunDirectory, old: str, new: str, room: int = DIFF_LENGTH) -> Json:
    return diffs(run, [(old, new)], room)[0]


def diffs(run: RunDirectory, spans: Sequence[tuple[str, str]], room: int = DIFF_LENGTH) -> list[Json]:
    """One for each span, from a single call of git."""
    try:
        output = SnapshotStore(run.trees).git(*_COMMAND, stdin="".join(f"{old} {new}\n" for old, new in spans).encode())
        patches = _PAIR.split(output.decode(errors="backslashreplace"))[1:]
    except (GitError, FileNotFoundError):
        patches = []
    if len(patches) == len(spans):
        return [_files(patch, room) for patch in patches]
    if len(spans) > 1:
        return [diff(run, *span, room) for span in spans]
    return [{"error": "Git no longer has these files. The repository may have been moved or cleaned since the run."}]


def _files(patch: str, room: int) -> Json:
    sections, files = _FILE.split(patch)[1:], []
    for section in sections[:_MOST_FILES]:
        files.append(file := _file(section, min(room, _FILE_LENGTH)))
        room -= len(file["text"])
    return {"files": files, "more": len(sections) - len(files)}


def _file(section: str, room: int) -> Json:
    header, marker, rest = section.partition("\n@@")
    hunks, names = marker + rest, header.partition("\n")[0]
    facts = dict(re.findall(r"^((?:new|old|new file|deleted file) mode|rename from|rename to) (.*)", header, re.M))
    notes = [f"Was {facts['rename from']}."] if "rename from" in facts else []
    notes += [f"Mode {facts['old mode']} became {facts['new mode']}."] if "old mode" in facts else []
    notes += ["Binary, or too large to compare."] * ("\nBinary files " in header)
    # Where line ends are mixed, they may be the very change, so they stay and are spelt out.
    if not re.search(r"^[-+ ].*(?<!\r)\n(?!\\)", hunks, re.MULTILINE):
        hunks = hunks.replace("\r\n", "\n")
    text = hunks[: hunks.rfind("\n", 0, room) + 1]
    return {
        "path": facts.get("rename to", names[: len(names) // 2]),
        "kind": next((kind for fact, kind in _KINDS.items() if fact in facts), "modified"),
        "added": hunks.count("\n+"),
        "removed": hunks.count("\n-"),
        "text": text.strip("\n"),
        "lines_left_out": hunks.count("\n", max(len(text), 1)),
        "note": " ".join(notes),
    }
