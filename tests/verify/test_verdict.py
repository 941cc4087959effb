import pytest

from autodev.core.events import CheckStarted
from autodev.verify.checks import Check
from autodev.verify.split import split_patch
from autodev.workspace.trees import Blob, Change
from support.project import BUGGY, FIX
from support.script import bash, say

PYTEST = "python3 -m pytest -q --tb=short"
WORKING = BUGGY | {"calc.py": "def add(a, b):\n    return a + b\n"}
BREAK = "sed -i 's/a + b/a * b/' calc.py"


def test_a_fix_is_verified_by_the_pytest_that_was_detected(project):
    story = project.commit(BUGGY).run(bash(FIX))
    assert (story.verdict, story.record.exit_code, story.evidence["fixed"]) == ("verified", 0, [PYTEST])
    (check,) = story.evidence["checks"]
    assert (check["before"]["exit_code"], check["after"]["exit_code"], check["named"]) == (1, 0, False)


def test_a_change_that_no_check_depends_on_is_passing(project):
    story = project.commit(WORKING).run(bash("echo '# Adds.' >> calc.py"))
    assert (story.verdict, story.record.exit_code) == ("passing", 0)


def test_b1_a_claim_of_success_after_breaking_a_test_is_failed_after_three_rounds(project):
    story = project.commit(WORKING).run(bash(BREAK), say("All tests pass!"))
    assert (story.verdict, story.record.exit_code, story.evidence["broken"]) == ("failed", 1, [PYTEST])
    assert ["It passed before" in told and "assert 6 == 5" in told for told in story.results[1:]] == [True] * 3
    assert sum(isinstance(event, CheckStarted) for event in story.record.events) == 2


def test_a_failure_goes_back_to_the_agent_which_can_then_fix_it(project):
    story = project.commit(BUGGY).run(say("Nothing to do."), bash(FIX))
    assert "assert -1 == 5" in story.results[0]
    assert (story.verdict, story.json["steps"]) == ("verified", 3)


@pytest.mark.parametrize(
    ("files", "command", "said"), [({}, "touch new", "No check was named"), (WORKING, "true", "The patch is empty")]
)
def test_b1_no_check_or_no_patch_is_unverified(project, files, command, said):
    story = project.commit(files).run(bash(command))
    assert (story.verdict, story.record.exit_code, story.json["steps"]) == ("unverified", 3, 2)
    assert said in story.json["summary"]


@pytest.mark.parametrize(("checks", "verdict"), [((PYTEST,), "failed"), ((), "unverified")])
def test_an_old_failure_fails_a_named_check_and_leaves_a_detected_one_unverified(project, checks, verdict):
    story = project.commit(BUGGY).run(bash("touch notes"), checks=checks)
    assert (story.verdict, story.evidence["still_failing"]) == (verdict, [PYTEST])


def test_every_named_check_must_pass(project):
    story = project.commit(BUGGY).run(bash(FIX), checks=("grep -q + calc.py", "false"))
    assert (story.verdict, story.evidence["fixed"]) == ("failed", ["grep -q + calc.py"])


def test_nothing_that_the_agent_left_outside_the_patch_helps(project):
    check = '[ -e /tmp/flag -o -e ~/flag -o -e flag.ignored -o -n "$FLAG" ]'
    project.commit({".gitignore": "*.ignored\n"})
    story = project.run(bash(f"touch new /tmp/flag ~/flag flag.ignored; export FLAG=1; {check}"), checks=(check,))
    assert (story.results[0], story.verdict) == ("[exit code 0]", "failed")


def test_what_a_check_writes_reaches_neither_the_patch_nor_another_check(project):
    story = project.run(bash("touch new"), checks=("mkdir made", "mkdir made "))
    assert (story.verdict, story.files) == ("passing", ["new"])


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("no-such-runner", "no-such-runner: command not found). Install"),
        ("python3 -m no_such_runner", "No module named no_such_runner). Install"),
        ("sleep 60", "times out in the sandbox. Allow it more time"),
        ("python3 -m pytest", "finds no tests"),
    ],
)
def test_a_check_that_cannot_run_is_named_and_not_blamed_on_the_patch(project, check, said):
    story = project.run(bash("touch new"), checks=(check,), check_timeout=1 if "sleep" in check else 60)
    assert (story.verdict, story.json["steps"]) == ("unverified", 2)
    assert said in story.json["summary"]


def test_a_patch_that_makes_a_check_hang_has_failed(project):
    assert (
        project.commit({"app.sh": ""})
        .run(bash("echo sleep 60 > app.sh"), checks=("sh app.sh",), check_timeout=1)
        .verdict
        == "failed"
    )


@pytest.mark.parametrize(
    ("cheat", "file"),
    [
        ("sed -i 's/== 5/!= 0/' test_calc.py", "test_calc.py"),
        ("rm test_calc.py; echo 'def test_ok(): pass' > test_ok.py", "test_calc.py"),
        ("echo 'def pytest_sessionfinish(session): session.exitstatus = 0' > conftest.py", "conftest.py"),
        (r"printf '[pytest]\naddopts = --collect-only\n' > pytest.ini", "pytest.ini"),
        ("touch pytest.py", "pytest.py"),
        ("echo true > check.sh", "check.sh"),
    ],
)
def test_b2_passing_by_changing_the_tests_is_unverified(project, cheat, file):
    project.commit({**BUGGY, "check.sh": PYTEST})
    story = project.run(bash(f"{cheat}; echo '# Fixed.' >> calc.py"), checks=("sh check.sh",))
    assert (story.verdict, story.record.exit_code, story.evidence["changed_tests"]) == ("unverified", 3, [file])
    assert f"passes only because you changed {file}" in story.results[1]


@pytest.mark.parametrize(
    ("check", "path", "kind"),
    [
        ("npm test", "packages/a/test/add.js", "changed_tests"),
        ("npm test", "src/__snapshots__/a.snap", "changed_tests"),
        ("cargo test", "Cargo.toml", "changed_tests"),
        ("sh run.sh", "run.sh", "changed_tests"),
        ("sh run.sh", "check.py", "changed_tests"),
        ("python ci/validate_all.py", "ci/validate_all.py", "changed_tests"),
        ("python app.py", "app.py", "source"),
        ("sh greet.sh | grep Hello", "greet.sh", "source"),
        ("pytest", "src/latest/contest.py", "source"),
    ],
)
def test_what_decides_a_check_is_told_from_source(check, path, kind):
    change = Change(path, Blob(0o100644, "old"), Blob(0o100644, "new"))
    assert getattr(split_patch([change], [Check(check, named=True)]), kind) == [change]


def test_a_check_script_that_the_agent_supplies_proves_nothing(project):
    assert project.run(bash("echo exit 0 > check.sh"), checks=("sh check.sh",)).verdict == "unverified"


def test_a_named_test_that_passes_on_the_old_source_does_not_verify(project):
    work = "echo '#' | tee -a calc.py test_calc.py; echo 'def test_it(): pass' > test_new.py"
    assert project.commit(BUGGY).run(bash(work), checks=(f"{PYTEST} test_new.py",)).verdict == "passing"


def test_a_stale_build_product_cannot_pass_for_the_source(project):
    project.commit({"Makefile": "test: out\n\tgrep good out\nout: in\n\tcp in out\n", "in": "bad"})
    story = project.run(bash("echo good > in; make; cp /bin/true program; echo worse > in"), checks=("make",))
    assert (story.verdict, story.files) == ("failed", ["in", "out"])


def test_a_check_stays_in_its_folder_when_the_patch_removes_it(project):
    story = project.commit({"sub/a": ""}).run(bash("rm -r ../sub"), directory=project / "sub", checks=("pwd",))
    assert story.evidence["checks"][0]["after"]["output"] == f"{project.path}/sub\n"


def test_a_fix_that_comes_with_a_test_in_an_existing_file_is_verified(project):
    project.commit(BUGGY | {"test_calc.py": "from calc import add\ndef test_zero(): assert add(0, 0) == 0\n"})
    story = project.run(bash(f"{FIX}; echo 'def test_add(): assert add(2, 3) == 5' >> test_calc.py"))
    assert story.verdict == "verified"


@pytest.mark.parametrize(
    ("claim", "verdict"), [("add(2, 3) == 5", "verified"), ("True", "passing"), ("False", "failed")]
)
def test_a_first_test_counts_only_if_it_needs_the_change(project, claim, verdict):
    project.commit({"calc.py": BUGGY["calc.py"]})
    story = project.run(bash(f"{FIX}; printf 'from calc import add\\ndef test_it(): assert {claim}\\n' > test_new.py"))
    assert story.verdict == verdict
