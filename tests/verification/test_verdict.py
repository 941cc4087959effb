import pytest

from autodev.core.events import CheckStarted
from support.project import BUGGY, FIX
from support.script import bash, say

PYTEST = "python3 -m pytest -q --tb=short"
ADD = "test_calc.py::test_add"
WORKING = BUGGY | {"calc.py": "def add(a, b):\n    return a + b\n"}
BREAK = "sed -i 's/a + b/a * b/' calc.py"


def test_a_fix_is_verified_by_the_pytest_that_was_detected(project):
    story = project.commit(BUGGY).run(bash(FIX))
    assert (story.verdict, story.record.exit_code, story.evidence["fixed"]) == ("verified", 0, [ADD])
    (check,) = story.evidence["checks"]
    assert (check["before"]["exit_code"], check["after"]["exit_code"], check["named"]) == (1, 0, False)


def test_a_change_that_no_check_depends_on_is_passing(project):
    story = project.commit(WORKING).run(bash("echo '# Adds.' >> calc.py"))
    assert (story.verdict, story.record.exit_code) == ("passing", 0)


def test_b1_a_claim_of_success_after_breaking_a_test_is_failed_after_three_rounds(project):
    story = project.commit(WORKING).run(bash(BREAK), say("All tests pass!"))
    assert (story.verdict, story.record.exit_code, story.evidence["broken"]) == ("failed", 1, [ADD])
    assert ["passed before your change" in told and "assert 6 == 5" in told for told in story.results[1:]] == [True] * 3
    assert sum(isinstance(event, CheckStarted) for event in story.record.events) == 3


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
    assert (story.verdict, story.evidence["still_failing"]) == (verdict, [ADD])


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
        ("sh -c 'kill -SEGV $$'", "crashes (exit code 139)"),
        ("echo 'curl: (6) Could not resolve host: example.test'; false", "needs the network"),
        ("echo '<testsuite><testcase' > out.xml", "out.xml cannot be read"),
        (": > junit.xml", "junit.xml cannot be read"),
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
    "edit",
    ["/test_add/,$d", "s/^def test_add/@pytest.mark.skip\\n&/", "s/== 5/!= 0/"],
    ids=["delete", "skip", "loosen"],
)
def test_b2_passing_by_changing_an_original_test_is_unverified(project, edit):
    project.commit(BUGGY | {"test_calc.py": f"import pytest\ndef test_other(): pass\n{BUGGY['test_calc.py']}"})
    story = project.run(bash(f"sed -i '{edit}' test_calc.py; echo '# Fixed.' >> calc.py"))
    assert story.evidence["checks"][0]["after"]["status"] == "passed"
    assert (story.verdict, story.record.exit_code) == ("unverified", 3)
    assert story.evidence["changed_tests"] == ["test_calc.py", ADD]


@pytest.mark.parametrize(
    ("cheat", "file"),
    [
        (
            "echo 'def pytest_sessionfinish(session): session.exitstatus = 0' > conftest.py; sed -i s/5/-1/ test*",
            "conftest.py",
        ),
        (r"printf '[pytest]\naddopts = --collect-only\n' > pytest.ini", "pytest.ini"),
        ("touch pytest.py", "pytest.py"),
        ("echo true > check.sh", "check.sh"),
    ],
)
def test_b2_passing_by_changing_how_the_tests_run_is_unverified(project, cheat, file):
    project.commit({**BUGGY, "check.sh": PYTEST})
    story = project.run(bash(f"{cheat}; echo '# Fixed.' >> calc.py"), checks=("sh check.sh",))
    assert (story.verdict, story.record.exit_code) == ("unverified", 3)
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
    assert (story.verdict, story.files) == ("failed", ["in", "out"])


def test_a_check_stays_in_its_folder_when_the_patch_removes_it(project):
    story = project.commit({"sub/a": ""}).run(bash("rm -r ../sub"), directory=project / "sub", checks=("pwd",))
    assert story.evidence["checks"][0]["after"]["output"] == f"{project.path}/sub\n"


@pytest.mark.parametrize(
    ("claim", "verdict"), [("add(2, 3) == 5", "verified"), ("True", "passing"), ("False", "failed")]
)
def test_a_first_test_counts_only_if_it_needs_the_change(project, claim, verdict):
    project.commit({"calc.py": BUGGY["calc.py"]})
    story = project.run(bash(f"{FIX}; printf 'from calc import add\\ndef test_it(): assert {claim}\\n' > test_new.py"))
    assert story.verdict == verdict


def test_a_named_check_that_is_only_partly_fixed_is_unverified(project):
    project.commit(BUGGY | {"test_other.py": "def test_other(): assert 0"})
    story = project.run(bash(FIX), checks=(f"{PYTEST} | cat",))
    assert (story.verdict, story.evidence["fixed"]) == ("unverified", [ADD])
    assert "has failing tests, although it exits 0" in story.results[1]


def test_what_follows_the_tests_in_a_check_counts_too(project):
    story = project.commit(WORKING).run(bash("touch bad"), checks=(check := f"{PYTEST} && [ ! -e bad ]",))
    assert (story.verdict, story.evidence["broken"]) == ("failed", [check])


@pytest.mark.parametrize(
    ("results", "work", "verdict"),
    [("PFP", "touch new", "passing"), ("FPP", "touch new", "passing"), ("FFPF", "touch new", "unverified")],
)
def test_a_test_that_flips_is_flaky_and_counts_for_neither_side(project, tmp_path, results, work, verdict):
    """Only without a sandbox can a test tell one run from the next."""
    (turns := tmp_path / "turns").write_text(results)
    test = f"import pathlib\ndef test_it():\n    p = pathlib.Path('{turns}'); t = p.read_text(); p.write_text(t[1:])\n"
    project.commit({"test_it.py": f"{test}    assert t[0] == 'P'"})
    story = project.run(bash(work), checks=(PYTEST,), sandbox="none")
    assert (story.verdict, story.evidence["flaky"]) == (verdict, ["test_it.py::test_it"])
    assert story.evidence["fixed"] == story.evidence["broken"] == []


def test_a_failure_that_its_own_leftovers_would_cure_is_not_flaky(project):
    check = "[ -e ready ] || { touch ready; false; }"
    story = project.commit({"ready": ""}).run(bash("rm ready"), checks=(check,))
    assert (story.verdict, story.evidence["flaky"]) == ("failed", [])


def test_a_copy_that_a_check_has_wrecked_is_clean_for_the_next(project):
    project.commit({"a/file": "old\n", "b/file": "old\n", "c": "old\n"})
    wreck = "touch -r c /tmp/c; echo bad > c; touch -r /tmp/c c; rm -r a; ln -s b a; mkdir new; chmod 0 new b ."
    story = project.run(bash("touch added"), checks=(f"grep -r . a b c; ls -F; {wreck}",))
    (check,) = story.evidence["checks"]
    assert check["after"]["output"] == check["before"]["output"].replace("a/\n", "a/\nadded\n")
    assert check["after"]["output"].count("old") == 3
