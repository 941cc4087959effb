"""Unpacks the report files that one command left in the sandbox, and merges them into one result for each test."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from autodev.core.text import replace_surrogates, truncate_middle
from autodev.sandbox.output import Output, without_controls
from autodev.verification.reports.parsers import PARSERS
from autodev.verification.reports.printed import format_of_output
from autodev.verification.reports.report import FAILING, RunningTest, TestResult
from autodev.verification.reports.rows import Row, Started, UnfinishedReport

MAX_REPORT_BYTES = 128 * 2**20
_MAX_MESSAGE_LENGTH = 4000
_MAX_RUNNING_TESTS = 200
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_GZIP_FORMAT = zlib.MAX_WBITS | 16
_TRACEBACK_HEADING = "Traceback (most recent call last):\n"
_REPORT_NAME = re.compile(r"junit|xunit|report|result|/TEST-[^/]*$", re.IGNORECASE)


@dataclass(frozen=True)
class ReportSource:
    """The command that left the reports, and where it ran."""

    command: str
    home: str  # the probes' folder
    root: str  # the repository's
    output: bytes = b""  # what the command printed, if all of that was kept
    stopped_at: float | None = None  # when a timeout or a cancellation stopped it, by `time.time`


@dataclass
class CollectedReports:
    """What the report files of one command say, taken together."""

    cases: dict[str, TestResult] | None = None  # None if no runner reported
    is_unfinished: bool = False  # a runner started and never finished its report
    error: str = ""  # why a report cannot be read
    coverage: str = ""  # what the coverage probe wrote
    running: list[RunningTest] = field(default_factory=list)


def collect_reports(packed: Output, source: ReportSource) -> CollectedReports:
    """Read gzipped pairs of path and content."""
    unpacker = zlib.decompressobj(_GZIP_FORMAT)
    try:
        fields = unpacker.decompress(packed.head, MAX_REPORT_BYTES).split(b"\0")
    except zlib.error:
        return CollectedReports(error="Its reports came out of the sandbox garbled. Check that gzip works there.")
    if packed.size and not unpacker.eof:
        limits = f"{MAX_REPORT_BYTES >> 20} MB, or {len(packed.head) >> 20} MB when packed"
        return CollectedReports(error=f"Its reports are over {limits}.")

    files = {path.decode(errors="replace"): content for path, content in zip(fields[::2], fields[1::2], strict=False)}
    ignored = files.pop(f"{source.home}/reports/reports.ignored", b"").decode(errors="replace").split("\n")
    merger = _ReportMerger(source)
    for path, content in files.items():
        name = path.removeprefix(f"{source.root}/")
        stem, _, suffix = path.rpartition(".")
        if path in ignored or (suffix == "progress" and files.get(f"{stem}.jest")):
            continue
        if path.startswith(f"{source.home}/prove/"):
            test_file = path.removeprefix(f"{source.home}/prove/")
            merger.add(test_file, "prove", b"%b\n%b" % (test_file.encode(), content))
        elif path.startswith(source.home) and suffix == "lines":
            merger.reports.coverage = content.decode(errors="replace")
        elif path.startswith(source.home):
            merger.add("The runner's report", suffix, content)
        elif b"<testsuite" in content[:2000]:
            merger.add(name, suffix, content)
        elif _REPORT_NAME.search(f"/{name}") or name.rpartition("/")[2] in source.command:
            merger.add(name, "xml", content, may_be_other_xml=True)
    if merger.reports.cases is None and not merger.reports.is_unfinished:
        _read_output(source.output, merger)
    return merger.reports


def _read_output(output: bytes, merger: "_ReportMerger") -> None:
    """Read the results that a runner printed. No probe reaches one that a Makefile calls by its full path."""
    output = _COLOUR.sub(b"", output)
    if suffix := format_of_output(output):
        merger.add("The command's output", suffix, output)


class _ReportMerger:
    """Adds report files to a `CollectedReports`, so that no test's result replaces another's."""

    def __init__(self, source: ReportSource) -> None:
        self.reports = CollectedReports()
        self._root_prefix = f"{source.root}/"
        self._stopped_at = source.stopped_at
        self._name_counts: Counter[str] = Counter()

    def add(self, file_name: str, suffix: str, content: bytes, may_be_other_xml: bool = False) -> None:
        """Parse one file. With `may_be_other_xml`, a file that holds no test does not count as a report.

        An unfinished report counts only if the command was stopped. Otherwise its missing tests would look deleted.
        """
        entries: list[Row | Started] = []
        try:
            entries.extend(PARSERS[suffix](content))
        except UnfinishedReport:
            self.reports.is_unfinished = True
            if self._stopped_at is None or not entries:
                return
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            self.reports.error = f"{file_name} cannot be read: {str(error)[:200]}"
            return
        rows = [entry for entry in entries if isinstance(entry, Row)]
        if not all(isinstance(text, str) for row in rows for text in (row.name, row.message, row.file)):
            self.reports.error = f"{file_name} cannot be read: a name or a message is not text"
            return
        if self._stopped_at is not None:
            self._add_running([entry for entry in entries if isinstance(entry, Started)], self._stopped_at)
            if suffix in ("cargo", "prove") and rows and rows[-1].status in ("cut_short", "unbuilt"):
                rows.pop()  # this says only that the last program did not end, which is no failure of its tests
        if may_be_other_xml and not rows:
            return
        if self.reports.cases is None:
            self.reports.cases = {}
        self.reports.cases.update(self._results(rows))

    def _add_running(self, tests: Sequence[Started], stopped_at: float) -> None:
        """Record the tests that were running, and not the files and groups around them."""
        tests = tests[-_MAX_RUNNING_TESTS:]
        for test in tests:
            if any(other.name.startswith((f"{test.name}::", f"{test.name}/")) for other in tests):
                continue
            seconds = None if test.time is None else round(max(0.0, stopped_at - test.time), 3)
            self.reports.running.append(RunningTest(self._name(test.name), self._file(test.file), seconds))

    def _results(self, rows: Sequence[Row]) -> Iterator[tuple[str, TestResult]]:
        """Yield each test's result. Consecutive failures under one name are the subtests of one test."""
        for (reported_name, status, path), group in groupby(rows, key=lambda row: (row.name, row.status, row.file)):
            name = self._name(reported_name)
            file = self._file(path)
            messages = [row.message for row in group]
            if status in FAILING:
                yield self._unique_name(name), TestResult(status, self._join(messages), len(messages), file)
            else:
                for _ in messages:
                    yield self._unique_name(name), TestResult(status, file=file)

    def _name(self, reported_name: str) -> str:
        return replace_surrogates(reported_name.removeprefix(self._root_prefix))

    def _file(self, path: str) -> str:
        """Return a path from the repository's root. It is empty for a relative path, which may start anywhere."""
        return self._name(path) if path.startswith(self._root_prefix) else ""

    def _join(self, messages: Sequence[str]) -> str:
        text = "\n".join(message for message in messages if message)
        text = text.replace(_TRACEBACK_HEADING, "").replace(f'File "{self._root_prefix}', 'File "')
        return replace_surrogates(truncate_middle(without_controls(text), _MAX_MESSAGE_LENGTH))

    def _unique_name(self, name: str) -> str:
        """Number a name that is taken, as in "a #2". A test may really have that name, so numbering goes on."""
        numbered = name
        while self._name_counts[numbered]:
            self._name_counts[name] += 1
            numbered = f"{name} #{self._name_counts[name]}"
        self._name_counts[numbered] = 1
        return numbered
