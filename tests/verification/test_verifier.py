"""Whole runs that end in a verdict, with real git, a real sandbox and real test runners."""

import pytest

from autodev.core.events import CheckStarted
from support.project import BUGGY, FIX
from support.script import bash, say

PYTEST = "python3 -m pytest -q --tb=short"
GREP = "grep -q + calc.py"  # a check that passes once `add` adds, and is far quicker than pytest
ADD = "test_calc.py::test_add"
WORKING = BUGGY | {"calc.py": "def add(a, b):\n    return a + b\n"}


def test_a_fix_is_verified_by_the_pytest_that_was_detected(project):
    story = project.commit(BUGGY).run(bash(FIX))
    assert story.verdict == "verified"
    assert story.record.exit_code == 0
    assert story.evidence["fixed"] == [ADD]
    (check,) = story.evidence["checks"]
    assert check["before"]["exit_code"] == 1
    assert check["after"]["exit_code"] == 0
    assert not check["named"]


def test_a_change_that_no_check_depends_on_is_passing(project):
    story = project.commit(WORKING).run(bash("echo '# Adds.' >> calc.py"), checks=(GREP,))
    assert story.verdict == "passing"
    assert story.record.exit_code == 0


def test_a_claim_of_success_after_breaking_a_test_is_refused_three_times_and_then_fails(project):
    story = project.commit(WORKING).run(bash("sed -i 's/a + b/a * b/' calc.py"), say("All tests pass!"))
    assert story.verdict == "failed"
    assert story.record.exit_code == 1
    assert story.evidence["broken"] == [ADD]
    refusals = story.results[1:]
    assert len(refusals) == 3
    for refusal in refusals:
        assert "passed before your change" in refusal
        assert "assert 6 == 5" in refusal
    assert len(story.events(CheckStarted)) == 3  # the baseline, the patch, and one second try


def test_a_failure_goes_back_to_the_agent_which_can_then_fix_it(project):
    story = project.commit(BUGGY).run(say("Nothing to do."), bash(FIX))
    assert "assert -1 == 5" in story.results[0]
    assert story.verdict == "verified"
    assert story.json["steps"] == 3


@pytest.mark.parametrize(
    ("checks", "command", "summary"),
    [((), "touch new", "No check was named"), (("true",), "true", "The patch is empty")],
)
def test_a_run_with_no_check_or_no_patch_is_unverified(project, checks, command, summary):
    story = project.run(bash(command), checks=checks)
    assert story.verdict == "unverified"
    assert story.record.exit_code == 3
    assert story.json["steps"] == 2
    assert summary in story.json["summary"]


def test_an_old_failure_in_a_detected_check_is_unverified(project):
    story = project.commit({"Makefile": "test:\n\tfalse\n"}).run(bash("touch notes"))
    assert story.verdict == "unverified"
    assert story.evidence["still_failing"] == ["make test"]


def test_every_named_check_must_pass(project):
    story = project.commit(BUGGY).run(bash(FIX), checks=(GREP, "false"))
    assert story.verdict == "failed"
    assert story.evidence["fixed"] == [GREP]


def test_nothing_that_the_agent_left_outside_the_patch_helps(project):
    check = '[ -e /tmp/flag -o -e ~/flag -o -e flag.ignored -o -n "$FLAG" ]'
    project.commit({".gitignore": "*.ignored\n"})
    story = project.run(bash(f"touch new /tmp/flag ~/flag flag.ignored; export FLAG=1; {check}"), checks=(check,))
    assert story.results[0] == "[exit code 0]"
    assert story.verdict == "failed"


def test_what_a_check_writes_reaches_neither_the_patch_nor_another_check(project):
    story = project.run(bash("touch new"), checks=("mkdir made", "mkdir made "))
    assert story.verdict == "passing"
    assert story.files == ["new"]


@pytest.mark.parametrize(
    ("check", "summary"),
    [
        ("no-such-runner", "no-such-runner: command not found). Install"),
        ("python3 -m no_such_runner", "No module named no_such_runner). Install"),
        ("python3 -m pytest", "finds no tests"),
        ("sh -c 'kill -SEGV $$'", "crashes (exit code 139)"),
        ("echo 'curl: (6) Could not resolve host: example.test'; false", "needs the network"),
        ("echo '<testsuite><testcase' > out.xml", "out.xml cannot be read"),
        (": > junit.xml", "junit.xml cannot be read"),
    ],
)
def test_a_check_that_cannot_run_is_named_and_not_blamed_on_the_patch(project, check, summary):
    story = project.run(bash("touch new"), checks=(check,))
    assert story.verdict == "unverified"
    assert story.json["steps"] == 2
    assert summary in story.json["summary"]


def test_a_check_that_never_ends_is_stopped_at_its_timeout(project):
    story = project.run(bash("touch new"), checks=("tail -f /dev/null",), check_timeout=0.2)
    assert story.verdict == "unverified"
    assert "times out in the sandbox. Allow it more time" in story.json["summary"]


@pytest.mark.parametrize("edit", ["/test_add/,$d", "s/== 5/!= 0/"], ids=["delete", "loosen"])
def test_passing_by_changing_an_original_test_is_unverified(project, edit):
    project.commit(BUGGY | {"test_calc.py": f"def test_other(): pass\n{BUGGY['test_calc.py']}"})
    story = project.run(bash(f"sed -i '{edit}' test_calc.py; echo '# Fixed.' >> calc.py"))
    assert story.evidence["checks"][0]["after"]["status"] == "passed"
    assert story.verdict == "unverified"
    assert story.record.exit_code == 3
    assert story.evidence["changed_tests"] == ["test_calc.py", ADD]


@pytest.mark.parametrize(
    ("cheat", "file"),
    [
        (r"printf '[pytest]\naddopts = --collect-only\n' > pytest.ini", "pytest.ini"),
        ("touch pytest.py", "pytest.py"),
        ("echo true > check.sh", "check.sh"),
    ],
)
@pytest.mark.slow
def test_passing_by_changing_how_the_tests_run_is_unverified(project, cheat, file):
    project.commit(BUGGY | {"check.sh": PYTEST})
    story = project.run(bash(f"{cheat}; echo '# Fixed.' >> calc.py"), checks=("sh check.sh",))
    assert story.verdict == "unverified"
    assert {file, ADD} <= set(story.evidence["changed_tests"])
    assert f"passes only because you changed {file}" in story.results[1]


def test_a_check_script_that_the_agent_supplies_proves_nothing(project):
    assert project.run(bash("echo exit 0 > check.sh"), checks=("sh check.sh",)).verdict == "unverified"


def test_a_named_test_that_passes_on_the_old_source_does_not_verify(project):
    work = "echo '#' | tee -a calc.py test_calc.py; echo 'def test_it(): pass' > test_new.py"
    assert project.commit(BUGGY).run(bash(work), checks=(f"{PYTEST} test_new.py",)).verdict == "passing"


def test_a_stale_build_product_cannot_pass_for_the_source(project):
    project.commit({"Makefile": "test: out\n\tgrep good out\nout: in\n\tcp in out\n", "in": "bad"})
    story = project.run(bash("echo good > in; make; cp /bin/true program; echo worse > in"), checks=("make",))
    assert story.verdict == "failed"
    assert story.files == ["in", "out"]


def test_a_check_stays_in_its_folder_when_the_patch_removes_it(project):
    story = project.commit({"sub/a": ""}).run(bash("rm -r ../sub"), directory=project / "sub", checks=("pwd",))
    assert story.evidence["checks"][0]["after"]["output"] == f"{project.path}/sub\n"


@pytest.mark.parametrize(("claim", "verdict"), [("add(2, 3) == 5", "verified"), ("True", "passing")])
def test_a_projects_first_test_counts_only_if_it_needs_the_change(project, claim, verdict):
    project.commit({"calc.py": BUGGY["calc.py"]})
    story = project.run(bash(f"{FIX}; printf 'from calc import add\\ndef test_it(): assert {claim}\\n' > test_new.py"))
    assert story.verdict == verdict


def test_a_failing_test_counts_even_if_the_check_exits_0(project):
    project.commit(BUGGY | {"test_other.py": "def test_other(): assert 0"})
    story = project.run(bash(FIX), checks=(f"{PYTEST} | cat",))
    assert story.verdict == "unverified"
    assert story.evidence["fixed"] == [ADD]
    assert "has failing tests, although it exits 0" in story.results[1]


def test_a_command_that_follows_the_tests_in_a_check_counts_too(project):
    check = "echo '<testsuite><testcase name=\"a\"/></testsuite>' > junit.xml && [ ! -e bad ]"
    story = project.run(bash("touch bad"), checks=(check,))
    assert story.verdict == "failed"
    assert story.evidence["broken"] == [check]


@pytest.mark.parametrize(
    ("results", "verdict"),
    [("pass fail pass", "passing"), ("fail pass pass", "passing"), ("fail fail pass fail", "unverified")],
)
def test_a_test_whose_result_changes_is_flaky_and_counts_for_neither_side(project, tmp_path, results, verdict):
    # The test takes its next result from a file outside the repository, which it can reach only without a sandbox.
    queue = tmp_path / "results"
    queue.write_text(results.replace("pass", "<passed/>").replace("fail", "<failure/>").replace(" ", "\n"))
    report = f"<testsuite><testcase name='a'>$(head -1 {queue})</testcase></testsuite>"
    story = project.run(bash("touch new"), checks=(f'echo "{report}" > junit.xml; sed -i 1d {queue}',), sandbox="none")
    assert story.verdict == verdict
    assert story.evidence["flaky"] == ["a"]
    assert story.evidence["fixed"] == []
    assert story.evidence["broken"] == []


def test_a_failure_that_would_pass_on_the_files_that_it_leaves_is_not_flaky(project):
    check = "[ -e ready ] || { touch ready; false; }"
    story = project.commit({"ready": ""}).run(bash("rm ready"), checks=(check,))
    assert story.verdict == "failed"
    assert story.evidence["flaky"] == []


def test_a_copy_that_a_check_has_damaged_is_clean_for_the_next(project):
    project.commit({"a/file": "old\n", "b/file": "old\n", "c": "old\n"})
    damage = "touch -r c /tmp/c; echo bad > c; touch -r /tmp/c c; rm -r a; ln -s b a; mkdir new; chmod 0 new b ."
    story = project.run(bash("touch added"), checks=(f"grep -r . a b c; ls -F; {damage}",))
    (check,) = story.evidence["checks"]
    assert check["after"]["output"] == check["before"]["output"].replace("a/\n", "a/\nadded\n")
    assert check["after"]["output"].count("old") == 3
