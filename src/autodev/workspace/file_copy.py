"""Copying the user's files. A large tree is shared out among several processes, which each run `copy_worker`."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from autodev.workspace import copy_worker
from autodev.workspace.copy_worker import CopiedFiles, copy_batch

_MIN_FILES_PER_PROCESS = 1000  # fewer are copied in about the time that a process takes to start
_MAX_PROCESSES = 8  # also with fewer cores, as each waits for the disk at every file that is not cached


def make_folders(copy: Path, folders: Iterable[str]) -> None:
    """Create each of `folders` within `copy`, unless it exists."""
    for folder in folders:
        (copy / folder).mkdir(parents=True, exist_ok=True)


def copy_files(repository: Path, paths: Iterable[str], copy: Path, stored_ids: Mapping[str, str]) -> CopiedFiles:
    """Copy files with their folders. `stored_ids` has the id of each path's content in the user's index."""
    files = [(path, stored_ids.get(path, "")) for path in sorted(paths, key=os.fsencode)]  # the order of an index
    processes = min(len(files) // _MIN_FILES_PER_PROCESS, _MAX_PROCESSES)
    if processes < 2:
        return copy_batch(str(repository), str(copy), files)

    batch_size = len(files) // processes + 1
    batches = [files[start : start + batch_size] for start in range(0, len(files), batch_size)]
    copied = CopiedFiles()
    with ThreadPoolExecutor(processes) as pool:
        for part in pool.map(partial(_copy_in_process, repository, copy), batches):
            copied.paths += part.paths
            copied.unreadable += part.unreadable
            copied.index_entries += part.index_entries
            copied.not_indexed += part.not_indexed
    return copied


def _copy_in_process(repository: Path, copy: Path, files: list[tuple[str, str]]) -> CopiedFiles:
    """Run `copy_batch` in a new Python. Threads would spend their time waiting for the interpreter's lock."""
    process = subprocess.run(
        # With these options, no module can come from the current folder, and paths are encoded as they are here.
        [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", copy_worker.__file__],
        input=pickle.dumps((str(repository), str(copy), files)),
        capture_output=True,
        start_new_session=True,
    )
    if process.returncode != 0:
        reason = process.stderr.decode(errors="replace").strip() or f"exit code {process.returncode}"
        raise OSError(f"A process that was copying {repository} failed: {reason}")
    result = pickle.loads(process.stdout)
    if isinstance(result, OSError):
        raise result
    return CopiedFiles(**result)
