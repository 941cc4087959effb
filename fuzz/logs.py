"""A stored log that was cut off or damaged, as `show`, `resume` and `runs` read it."""

import io
import json
import os
import tempfile
from contextlib import redirect_stderr, redirect_stdout

from autodev.core import events
from autodev.core.errors import UsageError
from autodev.core.results import NOT_CHECKED, StopReason
from autodev.core.settings import Settings
from autodev.store.log_file import as_line, log_writer, read_log
from autodev.store.record import RunRecord
from autodev.store.store import Store
from autodev.ui.cli.listing import list_runs

_STARTED = events.RunStarted("id", "Work", "/repo", ".", events.Origin("t", "h", "b"), Settings("chat:mock"))
_FINISHED = events.RunFinished(StopReason.FINISHED, NOT_CHECKED)
_NOTICE = events.Notice("Hello")
SEEDS = [
    "".join(f"{as_line(event)}\n" for event in log).encode()
    for log in ([_STARTED], [_STARTED, _FINISHED], [_STARTED, events.Snapshot(0, "t"), _FINISHED, _NOTICE])
]
WORDS = [b"null", b"[]", b"{}", b"NaN", b"e99", b"-", b'""', b"\\ud800", b"\n", b"\0", b'\n{"type": "new"}']


def check(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as os.environ["AUTODEV_HOME"]:
        run = Store.from_environment().new_run()
        run.log.write_bytes(data)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            list_runs(None, as_json=False)
        with redirect_stdout(printed := io.StringIO()):
            list_runs(None, as_json=True)
        try:
            read = read_log(run.log)
        except UsageError:
            return
        for row in json.loads(printed.getvalue()):
            assert row["stop_reason"] == RunRecord(run, read).ending.stop_reason, "`runs` and `show` disagree"
        with log_writer(run.log) as write:
            write(_NOTICE)
        *kept, added = read_log(run.log)
        assert [e.type for e in kept] == [e.type for e in read], "a resume would damage the log"
        assert added == _NOTICE, "a resume would damage the log"
