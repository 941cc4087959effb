import pytest

from autodev.core.events import Feedback
from autodev.languages.base import Files
from autodev.verification.leftovers import find_scratch_files
from autodev.workspace.git.objects import Blob, Change
from support.project import BUGGY, FIX
from support.script import bash, calls, say

GRADES = 'def grade(n):\n    """Doc."""\n    if n > 5:\n        return "high"\n    return "low"\ndef other(): pass\n'


def test_a_test_is_asked_for_once_when_none_depends_on_the_change(project):
    project.commit(BUGGY | {"test_calc.py": "from calc import add\ndef test_zero(): assert add(0, 0) == 0\n"})
    story = project.run(bash(FIX), say("Done."), bash("touch repro.py"))
    first, second = (event.text for event in story.events(Feedback))
    assert ("No test depends on your change" in first, "No test" in second, "repro.py" in second) == (True, False, True)
    assert (story.verdict, story.evidence["scratch_files"]) == ("passing", ["repro.py"])


@pytest.mark.parametrize(
    ("path", "is_scratch"),
    [
        ("reproduce_issue.py", True),
        ("test_fix.py", True),
        ("run.log", True),
        ("src/debug.py", False),
        ("scratch.py", False),
        ("src/temperature.py", False),
        ("tests/test_new.py", False),
    ],
)
def test_scratch_files_are_told_from_work(path, is_scratch):
    now, blob = {path: "", "app.py": "import debug"}, Blob(0, "")
    changes = [Change(path, None, blob), Change("app.py", blob, blob)]
    found = find_scratch_files(changes, Files(["tests/test_app.py"], str), Files(now, now.get), "Write scratch.py.")
    assert found == [path] * is_scratch


def test_changed_lines_that_no_test_ran_are_named(project):
    work = "printf 'def add(a, b):\\n    if a < 0:\\n        raise ValueError(\\n a)\\n    return a + b\\n' > calc.py"
    story = project.commit(BUGGY).run(bash(f"{work}; printf '\"Doc.\"\\nx = 1' > unused.py"))
    assert (story.verdict, story.evidence["lines_not_run"]) == ("verified", {"calc.py": [3], "unused.py": [2]})


def test_nothing_is_said_of_lines_that_could_not_be_followed(project):
    story = project.run(bash("echo 'print(1)' > app.py"), checks=("python3 app.py",))
    assert (story.verdict, story.evidence["lines_not_run"]) == ("verified", {})


def test_testgen_reports_whether_its_tests_call_the_target_and_the_coverage(project):
    def write(name, body):
        content = f"from grades import *\ndef test_it(): {body}"
        return calls(("write-new", {"path": f"test_{name}.py", "content": content}), ("stop", {}))

    project.commit({"grades.py": GRADES, "test_old.py": "from grades import grade\ndef test_low(): grade(1)"})
    script = write("idle", "other()"), write("high", "assert grade(9) == 'high'")
    story = project.run(*script, objective="Write tests for grade.", preset="testgen")
    assert "No new test calls grades.py::grade" in story.events(Feedback)[0].text
    assert (story.verdict, story.evidence["new_tests"]) == (
        "passing",
        ["test_high.py::test_it", "test_idle.py::test_it"],
    )
    (target,) = story.evidence["targets"]
    assert target == {"name": "grades.py::grade", "called": True, "statements": 3, "run_before": 2, "run_after": 3}
    assert "a new test calls it; coverage 67% before, 100% after" in project.cli("show").out


def test_testgen_does_not_take_an_import_for_a_call(project):
    work = calls(("write-new", {"path": "test_a.py", "content": "def test_it(): import grades"}), ("stop", {}))
    story = project.commit({"grades.py": GRADES}).run(work, objective="Test grades.py.", preset="testgen")
    assert [(target["name"], target["called"]) for target in story.evidence["targets"]] == [("grades.py", False)]
