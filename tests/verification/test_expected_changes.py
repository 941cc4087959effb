"""Changes of behaviour that are intended: --expect-change, the question to the agent, and what the user is shown."""

import shlex
from types import SimpleNamespace

import pytest

from autodev.core.events import Feedback
from autodev.core.results import Evidence, RewrittenTest
from autodev.ui.render.evidence import key_lines
from autodev.verification.accept_flags import patterns_to_accept
from autodev.verification.compare import Outcome
from autodev.verification.definitions import find_definition
from autodev.verification.expected_changes import ExpectedChanges, new_forms
from support.project import BUGGY, FIX
from support.reports import comparison
from support.script import bash, say

TEST = "tests/test_a.py::Cart::test_total"
RENAMED = "tests/test_a.py::Cart::test_sum"
PASSES = {TEST: "passed"}
FAILS = {TEST: "failed"}
SUBTRACTS = {**BUGGY, "test_calc.py": BUGGY["test_calc.py"].replace("== 5", "== -1")}
CHANGES_BOTH = bash(f"{FIX}; sed -i 's/== -1/== 5/' test_calc.py")


def accepted(patterns, *runs):
    files = SimpleNamespace(path_of=lambda _: None, edited_paths=["tests/a.sh", "tests/b.sh"])
    return ExpectedChanges(patterns, files).apply(comparison(*runs)).names(Outcome.EXPECTED_CHANGE)


@pytest.mark.parametrize("pattern", [TEST, "test_total", "*total", "tests/test_a.py", "./tests/", "*::Cart", "*"])
def test_a_pattern_matches_a_test_or_what_holds_it(pattern):
    assert accepted([pattern], PASSES, PASSES, FAILS, FAILS) == [TEST]


@pytest.mark.parametrize("pattern", ["test_tot", "tests/test_b.py", "test", "tests/test_a"])
def test_a_part_of_a_name_is_no_match(pattern):
    assert accepted([pattern], PASSES, PASSES, FAILS, FAILS) == []


@pytest.mark.parametrize(
    ("after", "old_source", "is_accepted"),
    [
        (PASSES, FAILS, True),
        (PASSES, PASSES, False),  # weakened
        ({TEST: "skipped"}, {TEST: "skipped"}, False),
        ({"other.py::test_b": "passed"}, {"other.py::test_b": "failed"}, False),  # deleted
        ({RENAMED: "passed"}, {RENAMED: "failed"}, True),
        ({RENAMED: "passed"}, {RENAMED: "passed"}, False),
        ({f"{TEST}[2]": "passed"}, {f"{TEST}[2]": "failed"}, True),
    ],
)
def test_a_changed_test_needs_a_new_form_that_passes_only_with_the_change(after, old_source, is_accepted):
    assert bool(accepted([TEST], PASSES, after, FAILS, old_source)) == is_accepted


def test_one_new_test_stands_for_only_one_old_test():
    before = PASSES | {f"{TEST}_too": "passed"}
    old_tests = dict.fromkeys(before, "failed")
    assert accepted(list(before), before, {RENAMED: "passed"}, old_tests, {RENAMED: "failed"}) == [TEST]


@pytest.mark.parametrize(
    ("pattern", "is_accepted"), [("test_total", True), ("tests/test_a.py", False), ("*::Cart", False), ("*", False)]
)
def test_a_new_test_stands_for_a_deleted_one_only_if_that_is_named_exactly(pattern, is_accepted):
    assert bool(accepted([pattern], PASSES, {RENAMED: "passed"}, FAILS, {RENAMED: "failed"})) == is_accepted


@pytest.mark.parametrize("count", [1, 8, 9])
def test_the_printed_flags_accept_every_renamed_test_that_is_offered(count):
    old = [f"{TEST}{number}" for number in range(count)]
    new = [f"{RENAMED}{number}" for number in range(count)]
    runs = [dict.fromkeys(names, status) for status in ("passed", "failed") for names in (old, new)]
    offered = list(new_forms(comparison(*runs)))
    evidence = Evidence(rewritten=tuple(RewrittenTest(name, "acceptable", "", "", "") for name in offered))
    assert accepted(patterns_to_accept(evidence), *runs) == offered
    assert accepted(old, *runs) == old


@pytest.mark.parametrize(("patterns", "is_accepted"), [(["tests"], True), (["check"], True), (["tests/a.sh"], False)])
def test_a_check_with_only_an_exit_code_needs_every_changed_file_named(patterns, is_accepted):
    assert bool(accepted(patterns, "passed", "passed", "failed", "failed")) == is_accepted


@pytest.mark.parametrize(
    ("source", "test", "lines"),
    [
        ("def test_a():\n    1\ndef test_b():\n    2", "t.py::test_a", range(2)),
        ("x = 1\n@mark(\n    1,\n)\ndef test_a(n):\n    1", "t.py::test_a[1]", range(1, 6)),
        ("class A:\n  def test(s): 1\nclass B:\n  def test(s): 2", "t.B.test", range(3, 4)),
        ("it('adds up', () => {\n  1\n})\nit('b', f)", "a.test.js::cart::adds up", range(3)),
        ("func TestA(t *T) {\n\t1\n}\nfunc TestAB() {}", "example.com/a::TestA/case", range(3)),
        ("def test_ab(): 1", "t.py::test_a", range(0)),
    ],
)
def test_a_definition_is_found_by_its_name_and_indentation(source, test, lines):
    assert find_definition(source.split("\n"), test) == lines


@pytest.mark.parametrize(
    ("message", "lines"),
    [
        ("def test():\n>   assert a\nE   assert 1 == 2\n\nt.py:2: AssertionError", ["assert 1 == 2"]),
        ('Traceback:\n  File "t.py", line 2\n    f()\nValueError: no', ["ValueError: no"]),
        ("one\n\ntwo\nthree\nfour", ["one", "two", "three"]),
    ],
)
def test_the_terminal_shows_the_lines_of_a_message_that_say_why(message, lines):
    assert key_lines(message) == lines


@pytest.mark.slow
def test_the_agent_is_asked_once_and_the_printed_command_accepts_the_change_with_no_model(project):
    story = project.commit(SUBTRACTS).run(CHANGES_BOTH, say("Done."), say("The objective asks for it."))
    (question,) = story.events(Feedback)
    assert "passes only because you changed test_calc.py" in question.text
    assert "Find what is wrong" not in question.text
    assert story.verdict == "unverified"

    shown = project.cli("resume").out
    assert "assert add(2, 3) == -1 | assert add(2, 3) == 5" in shown
    assert "| `assert add(2, 3) == -1` | `assert add(2, 3) == 5` |" in project.cli("show", "--markdown").out
    done = project.cli(*shlex.split(shown.partition("accept them: autodev ")[2]))
    assert "VERIFIED: The patch changes `test_calc.py::test_add` as expected" in done.out
    assert "The objective asks for it." in done.out
    assert done.returncode == 0


@pytest.mark.slow
def test_an_expected_rename_of_a_function_is_verified_with_no_question(project):
    project.commit(SUBTRACTS)
    story = project.run(bash("sed -i 's/\\badd\\b/minus/' *.py"), rules={"expect_change": ["test_calc.py"]})
    assert story.verdict == "verified"
    assert not story.events(Feedback)


@pytest.mark.slow
def test_a_broken_test_has_its_message_in_every_format(project):
    story = project.commit(SUBTRACTS).run(bash(FIX))
    assert "assert 5 == -1" in story.evidence["messages"]["test_calc.py::test_add"]
    assert "            | assert 5 == -1" in project.cli("show").out
    assert "E   assert 5 == -1" in project.cli("show", "--markdown").out


def test_resume_judges_again_once_a_missing_program_is_installed(project):
    project.commit({**BUGGY, ".gitignore": "tools\n"})
    story = project.run(bash(FIX), checks=("tools/check",))
    assert story.verdict == "unverified"
    project.write({"tools/check": "#!/bin/sh\ngrep -q 'a + b' calc.py\n"})
    (project / "tools/check").chmod(0o755)
    resumed = story.resume()
    assert resumed.verdict == "verified"
    assert not resumed.server.requests
