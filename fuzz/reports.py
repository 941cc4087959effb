"""Fuzzes the parsers of test runners' reports. An input's first byte chooses the parser."""

import gzip

from autodev.core.results import CheckRun
from autodev.sandbox.output import Output
from autodev.verification.feedback import format_failures
from autodev.verification.reports.collect import CollectedReports, collect_reports
from autodev.verification.reports.parsers import PARSERS
from autodev.verification.reports.report import FAILING, TestReport

_SAMPLES = {
    "xml": b'<testsuite><testcase classname="t.a" name="b" file="t/a.py"><failure message="m">no</failure><failure/>'
    b'<system-out>-- Captured Out --\nhi</system-out></testcase><testcase name="c"><skipped/></testcase></testsuite>',
    "rows": b'["a #2", "failed", "no"]\n["a", "passed", ""]\n["b", "passed", ""]\nnull\n',
    "jest": b'{"testResults": [{"name": "a.js", "status": "failed", "message": "m", "assertionResults": []}, {"name": '
    b'"b", "status": "", "assertionResults": [{"ancestorTitles": ["s"], "title": "t", "status": "failed", '
    b'"failureMessages": ["no\\n at x (node:y)"]}]}]}',
    "go": b'{"Action":"output","Package":"p","Test":"A","Output":"panic: no"}\n{"Action":"fail","Package":"p","Test":'
    b'"A"}\n{"Action":"fail","Package":"p"}\nFAIL\tq [build failed]\n# r\nr.go:1',
    "cargo": b"  Running tests/a.rs (deps/a-0123456789abcdef)\nrunning 3 tests\ntest x ... ok\ntest y - should panic "
    b"... FAILED\nfailures:\n---- y stdout ----\nno\nfailures:\n    y\ntest result: FAILED.\n  Doc-tests a\n"
    b"running 1 test\ntest a.rs - f (line 3) ... ok\n",
}
_SUFFIXES = list(PARSERS)
SEEDS = [bytes([_SUFFIXES.index(suffix)]) + sample for suffix, sample in _SAMPLES.items()]
WORDS = [b"null", b"[]", b"{}", b"1", b'""', b"\\ud800", b" #2", b"<failure/>", b'["a", "passed", ""]\n', b"test "]


def check(data: bytes) -> None:
    """Assert that no input crashes the parsers, is ignored in silence, floods the history, or loses a failure."""
    if not data.startswith(b"\x1f\x8b"):
        assert not _collect(data).cases, "tests were read from something that is not gzip"

    suffix = _SUFFIXES[sum(data[:1]) % len(_SUFFIXES)]
    content = data[1:].replace(b"\0", b"")
    found = _collect(gzip.compress(b"/home/a.%b\0%b\0" % (suffix.encode(), content), compresslevel=1))
    assert found.cases is not None or found.error or found.is_unfinished, "a report was ignored in silence"

    report = TestReport(CheckRun("failed", exit_code=1, seconds=0, output=""), found.cases or {})
    assert len(format_failures(report, report.failing, 4000).encode()) < 40_000, "it would flood the history"
    assert all(report.status(name) == result.status for name, result in report.cases.items() if name)

    if not found.error and not found.is_unfinished:
        failing_rows = [row for row in PARSERS[suffix](content) if row.status in FAILING]
        failures = sum(result.times for result in report.cases.values() if result.status in FAILING)
        assert failures == len(failing_rows), "a failure was lost"


def _collect(packed: bytes) -> CollectedReports:
    output = Output()
    output.add(packed)
    return collect_reports(output, home="/home", root="/repo", command="")
