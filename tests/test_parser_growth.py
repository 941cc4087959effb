"""Text that repeats itself, as a model or a test in a loop makes it. Work that is not linear would pass the cap."""

import subprocess
import sys

import pytest

_CHECK = r"""
import gzip, resource
from autodev.conversation.toolset import Toolset
from autodev.conversation.parsers.text import TextParser
from autodev.core.messages import Reply
from autodev.core.results import CheckRun
from autodev.sandbox.output import Output
from autodev.verification.reports.collect import collect_reports
from autodev.verification.reports.report import TestReport
from autodev.verification.reports.collect import ReportSource

def read(*files):
    content = "".join(f"/home/{number}.{kind}\0{text}\0" for number, (kind, text) in enumerate(files))
    packed = Output()
    packed.add(gzip.compress(content.encode(), 1))
    return collect_reports(packed, ReportSource("", "/home", "/repo")).cases

resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
parse = TextParser(Toolset(("write", "cat"), ())).parse
assert len(parse(Reply("cat " + "a" * 3_000_000)).commands) == 1
assert len(parse(Reply("so\n" * 50_000 + "write a\n" * 10_000)).commands) == 10_000
assert read(("cargo", f" Running {'a' * 10**6} b\n")) == {}
assert len(read(("cargo", " Running a\nrunning 1 test\n" + "test a.rs - " * 30_000))) == 1
assert len(read(("xml", f"<testcase>{'<failure/>' * 10_000}<system-out>{'a' * 10**6}</system-out></testcase>"))) == 1
rows = "".join(f'["{n}", "passed", ""]\n' for n in range(100_000)) + "null"
assert len(read(("rows", rows), *[("rows", "null")] * 30_000)) == 100_000
assert TestReport(CheckRun("passed", 0, 0, "")).status("a." * 10**6) == "absent"
"""


@pytest.mark.slow
def test_the_parsers_do_linear_work():
    done = subprocess.run([sys.executable, "-Pc", _CHECK], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
