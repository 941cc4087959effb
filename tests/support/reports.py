"""Builds test reports and patches as plain data, for tests of the comparison and the verdict rules."""

from autodev.core import results
from autodev.verification.checks import Check
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckReports, compare
from autodev.verification.reports import report
from autodev.workspace.git.objects import Blob, Change


def changed(path):
    return [Change(path, Blob(0, "old"), Blob(0, "new"))]


SOURCE_ONLY = ClassifiedPatch(source=changed("calc.py"))
SOURCE_AND_TESTS = ClassifiedPatch(source=changed("calc.py"), changed_tests=changed("test_a.py"))
TESTS_ONLY = ClassifiedPatch(changed_tests=changed("test_a.py"))


def run(tests, status=None, output=""):
    """Return a report. `tests` maps each name to a status or a `TestResult`; a string is a status with no tests."""
    if isinstance(tests, report.TestReport) or tests is None:
        return tests
    if isinstance(tests, str):
        return run({}, status=tests, output=output)
    cases = {name: report.TestResult(case) if isinstance(case, str) else case for name, case in tests.items()}
    has_failure = any(case.status in report.FAILING for case in cases.values())
    status = status or ("failed" if has_failure else "passed")
    counts = {"passed": len(cases)} if cases else None
    return report.TestReport(results.CheckRun(status, int(status != "passed"), 0, output, counts), cases)


def comparison(before, after, old_tests=None, old_source=None, *, patch=None, named=False, flaky=(), command="check"):
    """Compare runs that are given as for `run`. By default the patch touches tests only if an extra run is given."""
    if patch is None:
        patch = SOURCE_ONLY if old_tests is None and old_source is None else SOURCE_AND_TESTS
    reports = CheckReports(run(before), run(after), run(old_tests), run(old_source))
    return compare(Check(command, named), reports, patch, flaky)
