"""What `apply` wrote and what was there before, kept with the run for `--undo`."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path

from autodev.workspace.merge import Edit, File


def read_journal(journal: Path) -> dict[str, Edit]:
    stored = json.loads(journal.read_bytes()) if journal.exists() else {}
    return {
        path: Edit(*(file and File(file["mode"], base64.b64decode(file["content"])) for file in files))
        for path, files in stored.items()
    }


def write_journal(journal: Path, edits: Mapping[str, Edit]) -> None:
    if not edits:
        journal.unlink(missing_ok=True)
        return
    stored = {
        path: [file and {"mode": file.mode, "content": base64.b64encode(file.content).decode()} for file in edit]
        for path, edit in edits.items()
    }
    staged = journal.with_suffix(".part")
    staged.write_text(json.dumps(stored))
    staged.replace(journal)
