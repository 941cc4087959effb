"""Test runners' reports. The first byte chooses the reader."""

import gzip
from contextlib import suppress

from autodev.core.results import CheckRun
from autodev.sandbox.output import Output
from autodev.verification.feedback import format_failures
from autodev.verification.reports.collect import Collected
from autodev.verification.reports.parsers import READERS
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
_SUFFIXES = list(READERS)
SEEDS = [bytes([_SUFFIXES.index(suffix)]) + sample for suffix, sample in _SAMPLES.items()]
WORDS = [b"null", b"[]", b"{}", b"1", b'""', b"\\ud800", b" #2", b"<failure/>", b'["a", "passed", ""]\n', b"test "]


def check(data: bytes) -> None:
    suffix, content = _SUFFIXES[sum(data[:1]) % len(_SUFFIXES)], data[1:].replace(b"\0", b"")
    assert not _collected(data).cases or data.startswith(b"\x1f\x8b")
    found = _collected(gzip.compress(b"/home/a.%b\0%b\0" % (suffix.encode(), content), 1))
    assert found.cases is not None or found.fault or found.is_unfinished, "a report was passed over in silence"
    report = TestReport(CheckRun("failed", 1, 0, ""), found.cases or {})
    assert len(format_failures(report, report.failing, 4000).encode()) < 40_000, "it would flood the history"
    assert all(report.status(name) == case.status for name, case in report.cases.items() if name)

    rows = []
    with suppress(Exception):
        rows = list(READERS[suffix](content))
    if not found.fault:
        failed = sum(case.times for case in report.cases.values() if case.status in FAILING)
        assert failed == sum(status in FAILING for _, status, _ in rows), "a failure was lost"


def _collected(packed: bytes) -> Collected:
    (output := Output()).add(packed)
    return Collected(output, "/home", "/repo", "")
