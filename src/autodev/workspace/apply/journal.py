"""A run's `applied.json`: what was written to the user's files, and what was there before.

It serves `apply --undo`, and lets a run that has gone on be applied again. Only `tree` and `files` are always there.
"""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autodev.core.errors import AutoDevError
from autodev.workspace.apply.files import parents_of
from autodev.workspace.apply.metadata import Metadata
from autodev.workspace.git.merge import Edit, File

DAMAGE_ERRORS = (ValueError, KeyError, TypeError, AttributeError, RecursionError)  # what reading a damaged file raises


@dataclass(frozen=True)
class Journal:
    """What has been applied of a run. Every field is empty if nothing has."""

    tree: str = ""  # the snapshot that was applied last
    edits: dict[str, Edit] = field(default_factory=dict)  # each of the user's files before and after
    created_folders: frozenset[str] = frozenset()
    removed: dict[str, Metadata] = field(default_factory=dict)  # of each deleted file, and the folders around it

    def encode(self) -> bytes:
        stored = {
            "tree": self.tree,
            "files": edits_to_json(self.edits),
            "created_folders": sorted(self.created_folders),
            "removed": {path: vars(metadata) for path, metadata in self.removed.items()},
        }
        return json.dumps(stored).encode()


def read_journal(journal_file: Path) -> Journal:
    """Read a run's journal, which is empty if the file does not exist."""
    try:
        return _journal_from_json(json.loads(journal_file.read_bytes()))
    except FileNotFoundError:
        return Journal()
    except OSError as error:
        raise AutoDevError(f"Cannot read {journal_file}: {error.strerror}. Fix that, and try again.") from None
    except DAMAGE_ERRORS:
        raise AutoDevError(
            f"{journal_file} is damaged, so AutoDev cannot tell what it applied, and changed nothing. "
            "Delete that file. Then apply again, or take the patch out from the top of the repository with: "
            f"autodev diff {journal_file.parent.name} | git apply --reverse"
        ) from None


def edits_to_json(edits: Mapping[str, Edit]) -> dict[str, Any]:
    return {path: [_file_to_json(edit.old), _file_to_json(edit.new)] for path, edit in edits.items()}


def edits_from_json(stored: dict[str, Any]) -> dict[str, Edit]:
    return {checked_path(path): Edit(_file_from_json(old), _file_from_json(new)) for path, (old, new) in stored.items()}


def checked_path(path: str) -> str:
    """Return a stored path. Raise ValueError if it does not stay inside the working tree."""
    if "\0" in path or {"", ".", "..", ".git"}.intersection(path.split("/")):
        raise ValueError(path)
    return path


def _journal_from_json(stored: dict[str, Any]) -> Journal:
    edits = edits_from_json(stored["files"])
    if not stored["tree"].isalnum():
        raise ValueError(stored["tree"])
    if "created_folders" in stored:
        created_folders = frozenset(map(checked_path, stored["created_folders"]))
    else:  # any folder above an added file may have been made for it
        created_folders = frozenset(parent for path in edits if not edits[path].old for parent in parents_of(path))
    removed = {checked_path(path): _metadata_from_json(fields) for path, fields in stored.get("removed", {}).items()}
    return Journal(stored["tree"], edits, created_folders, removed)


def _metadata_from_json(stored: dict[str, Any]) -> Metadata:
    attributes = {name: bytes.fromhex(value).hex() for name, value in stored["attributes"].items()}
    return Metadata(int(stored["user"]), int(stored["group"]), int(stored["mode"]), attributes)


def _file_to_json(file: File | None) -> dict[str, Any] | None:
    if file is None:
        return None
    return {"mode": file.mode, "content": base64.b64encode(file.content).decode()}


def _file_from_json(stored: dict[str, Any] | None) -> File | None:
    if stored is None:
        return None
    if stored["mode"] not in range(2**16):
        raise ValueError(stored["mode"])
    return File(int(stored["mode"]), base64.b64decode(stored["content"], validate=True))
