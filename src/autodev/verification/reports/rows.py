"""What every parser of a runner's report yields."""

from typing import NamedTuple

from autodev.verification.reports.report import Status


class Row(NamedTuple):
    """One result in a report. A test with several failing subtests has a row for each."""

    name: str
    status: Status
    message: str = ""
    file: str = ""  # where the runner tells it


class Started(NamedTuple):
    """A test that has started, and has no result yet. A parser yields these last."""

    name: str
    file: str = ""
    time: float | None = None  # by `time.time`, where the runner tells it


class UnfinishedReport(Exception):
    """The runner started, and never wrote the end of its report. A parser first yields the results that it has."""
