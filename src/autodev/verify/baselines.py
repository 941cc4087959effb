"""A check's result on the files as they were, kept for later runs and for other attempts."""

import asyncio
import hashlib
import json
import os
import time
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from weakref import WeakValueDictionary

from autodev.core.outcome import CheckRun
from autodev.verify.reports.report import Case, Report

_LIFE_SECONDS = 24 * 3600  # the key cannot hold all that a test may depend on
_turns: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class Baseline:
    def __init__(self, folder: Path, key: object) -> None:
        self._path = folder / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()}.json"
        # Attempts start together, and only the first need run the check.
        self.turn = _turns.setdefault(self._path, asyncio.Lock())

    def load(self) -> Report | None:
        with suppress(OSError, ValueError, TypeError):
            if not _has_expired(self._path):
                run, cases = json.loads(self._path.read_bytes())
                return Report(CheckRun(**run), {name: Case(status, "", times) for name, status, times in cases})
        return None

    def save(self, report: Report) -> None:
        """Not of a check that gave no answer, as the user is about to mend that."""
        if report.run.status not in ("passed", "failed"):
            return
        with suppress(OSError):
            self._path.parent.mkdir(0o700, exist_ok=True)
            _expire(self._path.parent)
            cases = [(name, case.status, case.times) for name, case in report.cases.items()]
            (staged := self._path.with_suffix(f".{os.getpid()}")).write_text(json.dumps([asdict(report.run), cases]))
            staged.replace(self._path)


@cache
def _expire(folder: Path) -> None:
    """Once, or a batch would read the whole folder for each of its tasks."""
    for path in filter(_has_expired, folder.iterdir()):
        path.unlink()


def _has_expired(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _LIFE_SECONDS
