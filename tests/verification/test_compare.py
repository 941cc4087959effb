"""The outcome of each test, from reports given as plain data."""

from dataclasses import replace

import pytest

from autodev.verification.compare import Outcome
from autodev.verification.reports import report
from autodev.verification.reports.report import WHOLE_CHECK
from support.reports import SOURCE_AND_TESTS, TESTS_ONLY, comparison, run

FILE = "test_a.py"
TEST = "test_a.py::test_add"
OTHER = "test_a.py::test_other"


def outcomes(*runs, **options):
    """Return every outcome that is not `UNCHANGED`."""
    found = comparison(*runs, **options).outcomes
    return {name: outcome for name, outcome in found if outcome is not Outcome.UNCHANGED}


def with_status(status):
    """Return a run in which `TEST` has this status, beside a test that always passes."""
    if status is None:
        return None
    if status == "absent":
        return {OTHER: "passed"}
    return {OTHER: "passed", TEST: status}


@pytest.mark.parametrize(
    ("before", "after", "old_tests", "old_source", "outcome"),
    [
        # The patch changes only source.
        ("passed", "passed", None, None, Outcome.UNCHANGED),
        ("failed", "passed", None, None, Outcome.FIXED),
        ("passed", "failed", None, None, Outcome.BROKEN),
        ("skipped", "failed", None, None, Outcome.BROKEN),
        ("failed", "failed", None, None, Outcome.STILL_FAILING),
        ("passed", "skipped", None, None, Outcome.DROPPED),
        ("failed", "absent", None, None, Outcome.DROPPED),
        ("skipped", "absent", None, None, Outcome.UNCHANGED),
        ("skipped", "passed", None, None, Outcome.UNCHANGED),
        ("absent", "passed", None, None, Outcome.NEW_IN_SOURCE),
        # The patch changes an existing test too.
        ("failed", "passed", "passed", "failed", Outcome.FIXED),
        ("passed", "passed", "passed", "failed", Outcome.FIXED),
        ("failed", "passed", "failed", "passed", Outcome.REWRITTEN),
        ("failed", "passed", "skipped", "passed", Outcome.REWRITTEN),
        ("passed", "passed", "failed", "failed", Outcome.REWRITTEN),
        ("failed", "absent", "failed", "absent", Outcome.REWRITTEN),
        ("failed", "skipped", "failed", "skipped", Outcome.REWRITTEN),
        ("passed", "absent", "passed", "absent", Outcome.DROPPED),
        # The patch adds the test.
        ("absent", "passed", "absent", "failed", Outcome.NEW_FIXED),
        ("absent", "passed", "absent", "absent", Outcome.NEW_FIXED_BUILD),
        ("absent", "passed", "absent", "passed", Outcome.NEW_PASSING_BEFORE),
        ("absent", "passed", "absent", "skipped", Outcome.NEW_PASSING),
        ("absent", "failed", "absent", "failed", Outcome.NEW_FAILING),
        ("absent", "skipped", "absent", "failed", Outcome.UNCHANGED),
    ],
)
def test_a_tests_outcome_follows_from_its_status_in_each_run(before, after, old_tests, old_source, outcome):
    runs = [with_status(status) for status in (before, after, old_tests, old_source)]
    assert dict(comparison(*runs).outcomes)[TEST] is outcome


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ("passed", "passed", Outcome.UNCHANGED),
        ("failed", "passed", Outcome.FIXED),
        ("timed_out", "passed", Outcome.FIXED),
        ("passed", "failed", Outcome.BROKEN),
        ("passed", "timed_out", Outcome.BROKEN),
        ("passed", "no_tests", Outcome.DROPPED),
        ("failed", "failed", Outcome.STILL_FAILING),
        ("timed_out", "timed_out", Outcome.UNCHANGED),
        ("no_tests", "no_report", Outcome.UNCHANGED),
        ("no_report", "passed", Outcome.UNCHANGED),
    ],
)
def test_a_check_that_reports_no_tests_counts_as_one_test(before, after, outcome):
    assert dict(comparison(before, after).outcomes) == {WHOLE_CHECK: outcome}


def test_a_check_that_passes_only_with_its_changed_script_is_rewritten():
    assert outcomes("failed", "passed", "failed", "passed") == {WHOLE_CHECK: Outcome.REWRITTEN}


def test_a_check_that_fails_after_its_tests_pass_is_broken():
    assert outcomes({TEST: "passed"}, run({TEST: "passed"}, "failed")) == {WHOLE_CHECK: Outcome.BROKEN}


def test_a_flaky_test_has_no_outcome():
    assert outcomes({TEST: "passed"}, {TEST: "failed"}, flaky={TEST}) == {}


def test_a_patch_that_changes_no_source_fixes_nothing():
    assert outcomes({OTHER: "passed"}, with_status("passed"), {OTHER: "passed"}, patch=TESTS_ONLY) == {
        TEST: Outcome.NEW_PASSING
    }


def test_a_failing_test_in_which_more_subtests_fail_is_broken():
    assert outcomes({TEST: "failed"}, {TEST: report.TestResult("failed", times=2)}) == {TEST: Outcome.BROKEN}


def test_removing_the_mark_from_a_known_failure_that_passes_is_no_rewrite():
    unexpected_success = report.TestResult("failed", "[XPASS(strict)]")
    found = outcomes({TEST: "skipped"}, {TEST: "passed"}, {TEST: unexpected_success}, {TEST: "failed"})
    assert found == {TEST: Outcome.FIXED}


def test_a_failing_doctest_that_was_edited_is_rewritten():
    doctest = "calc.py::calc.add"
    patch = replace(SOURCE_AND_TESTS, changed_doctests=["calc.py"])
    assert outcomes({doctest: "failed"}, {doctest: "passed"}, patch=patch) == {doctest: Outcome.REWRITTEN}


def test_a_failure_that_the_baseline_never_reached_is_not_blamed_on_the_patch():
    found = outcomes({OTHER: "failed"}, with_status("failed"))
    assert found == {OTHER: Outcome.FIXED, TEST: Outcome.UNREACHED}


def test_a_file_that_stops_building_is_reported_through_its_tests():
    assert outcomes({TEST: "passed"}, {FILE: "unbuilt"}) == {TEST: Outcome.BROKEN}


def test_the_tests_of_a_file_that_starts_building_are_fixed():
    assert outcomes({FILE: "unbuilt"}, {TEST: "passed"}) == {TEST: Outcome.FIXED_BUILD}


def test_a_test_file_that_builds_because_it_is_empty_is_dropped():
    elsewhere = {"test_b.py::test_b": "passed"}
    assert outcomes({FILE: "unbuilt", **elsewhere}, elsewhere) == {FILE: Outcome.DROPPED}


def test_old_tests_are_not_fixed_just_because_a_new_test_keeps_their_file_from_building():
    found = outcomes({OTHER: "passed"}, with_status("passed"), {OTHER: "passed"}, {FILE: "unbuilt"})
    assert found == {TEST: Outcome.NEW_FIXED_BUILD}


def test_a_file_is_fixed_if_some_old_test_in_it_has_come_to_use_new_code():
    passing = {TEST: "passed"}
    assert outcomes(passing, passing, passing, {FILE: "unbuilt"}) == {FILE: Outcome.FIXED_BUILD}


def test_a_moved_test_keeps_its_history():
    moved = "test_b.py::test_add"
    found = outcomes({TEST: "failed"}, {moved: "failed"}, {TEST: "failed"}, {moved: "failed"})
    assert found == {moved: Outcome.STILL_FAILING}


@pytest.mark.parametrize(
    ("new_test", "outcome"),
    [("test_a.py::test_sum", Outcome.REPLACED), ("test_b.py::test_sum", Outcome.DROPPED)],
)
def test_only_a_new_test_in_the_same_file_replaces_a_deleted_one(new_test, outcome):
    assert outcomes({TEST: "passed"}, {new_test: "passed"}, {TEST: "passed"}, {new_test: "passed"})[TEST] is outcome


def test_a_new_test_replaces_only_one_deleted_test():
    old = with_status("passed")
    new = {"test_a.py::test_sum": "passed"}
    assert comparison(old, new, old, new).names(Outcome.DROPPED) == [TEST]
