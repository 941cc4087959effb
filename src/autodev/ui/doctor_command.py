"""`autodev doctor`."""

import json
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import Any

from autodev.runs.doctor import Diagnosis, Doctor
from autodev.ui.launching import options_from, until_signalled, with_one_model
from autodev.ui.progress import PlainProgress
from autodev.ui.terminal import Line, emit, print_lines

_COLOURS = {"ok": "green", "note": "yellow", "failed": "red", "skipped": "dim"}


def examine(directory: Path, as_json: bool, flags: dict[str, Any]) -> int:
    """Returns the exit code that a run would get from the first failure."""
    found: list[Diagnosis] = []

    def report(diagnosis: Diagnosis) -> None:
        if all(diagnosis.text != earlier.text for earlier in found):
            found.append(diagnosis)
            head = f"{diagnosis.state:8} {diagnosis.part:8} "
            text = indent(diagnosis.text.strip(), " " * len(head)).lstrip()
            print_lines([Line(head + text, _COLOURS[diagnosis.state])], err=as_json)

    doctor = Doctor(report, PlainProgress(stream_events=False).progress)
    until_signalled(doctor.examine(directory, options_from("", with_one_model(flags))))
    code = next((diagnosis.exit_code for diagnosis in found if diagnosis.exit_code), 0)
    if as_json:
        emit(json.dumps({"ok": not code, "findings": [asdict(diagnosis) for diagnosis in found]}))
    return code
