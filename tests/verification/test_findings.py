"""Comparing what a type checker or a linter prints with and without a patch."""

import pytest

from autodev.verification.checks import Check
from autodev.verification.stage_plan import compare_findings
from support.reports import run

MYPY = 'a.py:3: error: Name "x" already defined on line 1  [no-redef]\nFound 1 error in 1 file'
MYPY_MOVED = 'a.py:9: error: Name "y" already defined on line 7  [no-redef]\na.py:9: note: See the docs'
TSC = "src/a.ts(3,1): error TS2322: Type 'string' is not assignable to type 'number'."
ESLINT = "\nsrc/a.js\n  3:7  error  'x' is never used  no-unused-vars\n\n1 problem"


def compared(before, after, deleted=()):
    old = run("failed" if before else "passed", output=before).run
    return compare_findings(Check("check", named=False), old, run("failed", output=after).run, before, after, deleted)


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [
        ("", TSC, [TSC]),
        (MYPY, MYPY_MOVED, []),
        (MYPY, f"{MYPY}\n{TSC}", [TSC]),
        (TSC, f"{TSC.replace('(3', '(1')}\n{TSC}", [TSC.replace("(3", "(1")]),
        (MYPY, ESLINT, ["src/a.js: 3:7 error 'x' is never used no-unused-vars"]),
        (ESLINT, ESLINT.replace("3:7", "8:7"), []),
        ("[warn] a.js", "[warn] a.js\n[warn] b.js\n[warn] Code style issues found in 2 files.", ["[warn] b.js"]),
        ("", "It broke.", ["It broke."]),
    ],
)
def test_only_what_the_patch_adds_is_a_new_finding(before, after, new):
    assert list(compared(before, after).new_findings) == new


def test_a_checker_that_fails_on_both_versions_without_findings_gives_no_answer():
    assert compared("Cannot download node.", "Cannot download node.").gives_no_answer


@pytest.mark.parametrize(("deleted", "is_doubtful"), [((), True), (["a.py"], False)])
def test_an_error_that_turns_up_in_another_file_is_old_only_if_its_file_has_gone(deleted, is_doubtful):
    comparison = compared(MYPY, MYPY.replace("a.py", "b.py"), deleted)
    assert comparison.new_findings == ()
    assert bool(comparison.doubtful_findings) == is_doubtful
