"""The files whose exact content the user's git has already, so that a large tree need not be read to be recorded."""

import os
import re
from pathlib import Path

from autodev.workspace.git.client import Git
from autodev.workspace.git.objects import SnapshotStore

LARGE_TREE = 1000  # files; a smaller one is copied before the model's SDK has loaded
# Only plain entries: not those in conflict, left out of a sparse checkout, or assumed to be unchanged.
_ENTRY = re.compile(r"^H (100\d+ (\w+)) 0\t([^\0]+)\0(?:  .*\n){4}  size: (\d+)\t", re.MULTILINE)
_STRICT = ("core.fileMode=true", "core.trustctime=true", "core.checkStat=default")


def known_files(repository: Path, trees: SnapshotStore) -> dict[str, str]:
    """The mode and id of each. Leaving a file out is always safe, as it is then read."""
    git = Git.of_user(repository)
    # --debug gives each file's size on disk. Asking the disk would take a system call a file.
    entries = _ENTRY.findall(git.optional("ls-files", "-z", "-v", "--stage", "--debug", "--", ":(attr:!filter)"))
    if len(entries) < LARGE_TREE:
        return {}
    settings = (word for setting in _STRICT for word in ("-c", setting))
    differences = git.run(*settings, "diff-files", "-z", "--name-only", "--ignore-submodules")
    if differences.returncode:
        return {}
    changed = set(os.fsdecode(differences.stdout).split("\0"))
    ids = "".join(f"{blob}\n" for _, blob, _, _ in entries).encode()
    stored_sizes = trees.git("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=ids).decode().splitlines()
    # A file whose line ends or encoding git converts is stored at another size.
    return {
        path: summary
        for (summary, _, path, size), stored in zip(entries, stored_sizes, strict=True)
        if size == stored and path not in changed
    }
