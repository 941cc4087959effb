"""Fuzzes the parsers of test runners' reports. An input's first byte chooses the parser."""

import gzip

from autodev.core.results import CheckRun
from autodev.sandbox.output import Output
from autodev.verification.feedback import format_failures
from autodev.verification.reports.collect import CollectedReports, ReportSource, collect_reports
from autodev.verification.reports.parsers import PARSERS
from autodev.verification.reports.report import FAILING, TestReport
from autodev.verification.reports.rows import Row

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
    "progress": b'["/repo/a::b", "started", "1.5", "/repo/a"]\n["c", "failed", "no", ""]\n["d", "pa',
    "tap": b"TAP version 13\n# Subtest: a\n    # Subtest: b\n        not ok 1 - c\n          ---\n          d: 1\n"
    b"          ...\n        1..1\n    not ok 1 - b # time=1ms\n    ok 2 # SKIP\n    1..2\nnot ok 1 - a\n1..1\n",
    "prove": b"t/a.t\nTAP version 13\n# a\nok 1 b\n# c\nnot ok 2 d # TODO\nBail out!\n1..3\n",
    "bun": b"Folder: /repo\nbun test v1\na.test.ts:\n(pass) a > b [1.00ms]\nno\n(fail) a > (unnamed)\nb.test.ts:\n"
    b"# Unhandled error between tests\n-----\nno\n-----\n1 tests failed:\n(fail) a\nRan 2 tests across 2 files.\n",
    "ctest": b"Test project /a\n    Start 1: a\n1/2 Test #1: a ....***Failed    0.01 sec\nno\n    Start 2: b\n"
    b"2/2 Test #2: b ....   Passed    0.01 sec\n50% tests passed\n",
    "automake": b"PASS: a\nFAIL: b.test 1 - c\nXFAIL: b.test 2 # TODO\nTestsuite summary for a\n# TOTAL: 3\n",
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
    packed = gzip.compress(b"/home/a.%b\0%b\0" % (suffix.encode(), content), compresslevel=1)
    stopped = _collect(packed, stopped_at=2.0)
    assert all(test.seconds is None or test.seconds >= 0 for test in stopped.running), "a time is not a number"
    _collect(gzip.compress(b""), printed=content)
    found = _collect(packed)
    assert found.cases is not None or found.error or found.is_unfinished, "a report was ignored in silence"

    report = TestReport(CheckRun("failed", exit_code=1, seconds=0, output=""), found.cases or {})
    assert len(format_failures(report, report.failing, 4000).encode()) < 40_000, "it would flood the history"
    assert all(report.status(name) == result.status for name, result in report.cases.items() if name)

    if not found.error and not found.is_unfinished:
        failing_rows = [row for row in PARSERS[suffix](content) if isinstance(row, Row) and row.status in FAILING]
        failures = sum(result.times for result in report.cases.values() if result.status in FAILING)
        assert failures == len(failing_rows), "a failure was lost"


def _collect(packed: bytes, printed: bytes = b"", stopped_at: float | None = None) -> CollectedReports:
    output = Output()
    output.add(packed)
    return collect_reports(output, ReportSource("", "/home", "/repo", printed, stopped_at))
