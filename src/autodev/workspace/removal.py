"""Removing folders that a sandbox has had the use of."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # Overlays and some build tools leave folders that even their owner may not enter or change.
        for parent, subfolders, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in subfolders):
                with suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
