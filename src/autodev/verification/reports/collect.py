"""Unpacks the report files that one command left in the sandbox, and merges them into one result for each test."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from autodev.core.text import replace_surrogates, truncate_middle
from autodev.sandbox.output import Output, without_controls
from autodev.verification.reports.parsers import PARSERS, Row, UnfinishedReport
from autodev.verification.reports.report import FAILING, TestResult

MAX_REPORT_BYTES = 128 * 2**20
_MAX_MESSAGE_LENGTH = 4000
_GZIP_FORMAT = zlib.MAX_WBITS | 16
_TRACEBACK_HEADING = "Traceback (most recent call last):\n"
_REPORT_NAME = re.compile(r"junit|xunit|report|result|/TEST-[^/]*$", re.IGNORECASE)


@dataclass
class CollectedReports:
    """What the report files of one command say, taken together."""

    cases: dict[str, TestResult] | None = None  # None if no runner reported
    is_unfinished: bool = False  # a runner started and never finished its report
    error: str = ""  # why a report cannot be read
    coverage: str = ""  # what the coverage probe wrote


def collect_reports(packed: Output, home: str, root: str, command: str) -> CollectedReports:
    """Read gzipped pairs of path and content. `home` is the probes' folder, and `root` is the repository's."""
    unpacker = zlib.decompressobj(_GZIP_FORMAT)
    try:
        fields = unpacker.decompress(packed.head, MAX_REPORT_BYTES).split(b"\0")
    except zlib.error:
        return CollectedReports(error="Its reports came out of the sandbox garbled. Check that gzip works there.")
    if packed.size and not unpacker.eof:
        limits = f"{MAX_REPORT_BYTES >> 20} MB, or {len(packed.head) >> 20} MB when packed"
        return CollectedReports(error=f"Its reports are over {limits}.")

    merger = _ReportMerger(root)
    for raw_path, content in zip(fields[::2], fields[1::2], strict=False):
        path = raw_path.decode(errors="replace")
        name = path.removeprefix(f"{root}/")
        suffix = path.rpartition(".")[2]
        if path.startswith(home) and suffix == "lines":
            merger.reports.coverage = content.decode(errors="replace")
        elif path.startswith(home):
            merger.add("The runner's report", suffix, content)
        elif b"<testsuite" in content[:2000]:
            merger.add(name, suffix, content)
        elif _REPORT_NAME.search(f"/{name}") or name.rpartition("/")[2] in command:
            merger.add(name, "xml", content, may_be_other_xml=True)
    return merger.reports


class _ReportMerger:
    """Adds report files to a `CollectedReports`, so that no test's result replaces another's."""

    def __init__(self, root: str) -> None:
        self.reports = CollectedReports()
        self._root_prefix = f"{root}/"
        self._name_counts: Counter[str] = Counter()

    def add(self, file_name: str, suffix: str, content: bytes, may_be_other_xml: bool = False) -> None:
        """Parse one file. With `may_be_other_xml`, a file that holds no test does not count as a report."""
        try:
            rows = list(PARSERS[suffix](content))
            if not all(isinstance(row.name, str) and isinstance(row.message, str) for row in rows):
                raise ValueError("a name or a message is not text")
        except UnfinishedReport:
            self.reports.is_unfinished = True
            return
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            self.reports.error = f"{file_name} cannot be read: {str(error)[:200]}"
            return
        if may_be_other_xml and not rows:
            return
        if self.reports.cases is None:
            self.reports.cases = {}
        self.reports.cases.update(self._results(rows))

    def _results(self, rows: Sequence[Row]) -> Iterator[tuple[str, TestResult]]:
        """Yield each test's result. Consecutive failures under one name are the subtests of one test."""
        for (reported_name, status), group in groupby(rows, key=lambda row: (row.name, row.status)):
            name = replace_surrogates(reported_name.removeprefix(self._root_prefix))
            messages = [row.message for row in group]
            if status in FAILING:
                yield self._unique_name(name), TestResult(status, self._join(messages), times=len(messages))
            else:
                for _ in messages:
                    yield self._unique_name(name), TestResult(status)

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
