"""What `apply` wrote and what was there before, kept with the run for `--undo`."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path

from autodev.workspace.merge import Edit, File


def read_journal(journal: Path) -> tuple[str, dict[str, Edit]]:
    """The snapshot that was applied, and the edits that it took."""
    if not journal.exists():
        return "", {}
    stored = json.loads(journal.read_bytes())
    return stored["tree"], {
        path: Edit(*(file and File(file["mode"], base64.b64decode(file["content"])) for file in files))
        for path, files in stored["files"].items()
    }


def write_journal(journal: Path, tree: str, edits: Mapping[str, Edit]) -> None:
    if not edits:
        journal.unlink(missing_ok=True)
        return
    stored = {
        path: [file and {"mode": file.mode, "content": base64.b64encode(file.content).decode()} for file in edit]
        for path, edit in edits.items()
    }
    staged = journal.with_suffix(".part")
    staged.write_text(json.dumps({"tree": tree, "files": stored}))
    staged.replace(journal)
