"""Fuzzes the comparison of what a type checker or a linter prints."""

from autodev.core.results import CheckRun
from autodev.verification.checks import Check
from autodev.verification.stage_plan import compare_findings

SEEDS = [
    b"a.py:3:1: error: no\na.py:3: note: see\n",
    b"a.ts(3,1): error TS1: no\n",
    b"/a/b.js\n  3:7  error  no  rule\n",
    b"[warn] a.js\nwould reformat b.py\n",
]
WORDS = [b"a.py", b":1", b"(1,2)", b"\n", b"  ", b"[warn] "]


def check(data: bytes) -> None:
    """Assert that an unchanged output has no new finding, and that a checker that starts to fail always has one."""
    output = data.decode(errors="replace")
    checker = Check("check", named=False)
    failed = CheckRun("failed", exit_code=1, seconds=0, output=output)
    passed = CheckRun("passed", exit_code=0, seconds=0, output=output)
    assert not compare_findings(checker, failed, failed, output, output).new_findings, "an old finding counts as new"
    assert compare_findings(checker, passed, failed, output, output).new_findings, "a new failure was lost"
