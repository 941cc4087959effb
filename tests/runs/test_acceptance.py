"""--acceptance: an examiner that writes tests of the objective, and what they do to a verdict."""

import json
import shlex
import shutil
import threading

import pytest

import autodev
from autodev.core.events import Examined, Feedback
from autodev.store.record import RunRecord
from autodev.store.store import Store
from support.machine import require
from support.project import model
from support.script import Error, bash, say
from support.server import ModelServer

pytestmark = pytest.mark.slow

OBJECTIVE = "mean([]) raises ZeroDivisionError. The mean of nothing must be 0."
FILES = {
    "stats.py": "def mean(numbers):\n    return sum(numbers) / len(numbers)\n",
    "test_stats.py": "from stats import mean\n\n\ndef test_mean():\n    assert mean([1, 3]) == 2\n",
}
PINS_THE_ERROR = "import pytest, stats\ndef test_raises():\n    pytest.raises(ZeroDivisionError, stats.mean, [])\n"
CONTRADICTS = say("Done.\nCONTRADICTS: test_old.py | test_raises | It expects the error.")
RIGHT = bash("sed -i 's|/ len(numbers)|/ max(len(numbers), 1)|' stats.py")
SPECIAL_CASE = bash("sed -i 's|return|return 0 if numbers == [] else|' stats.py")
EXAM = """from stats import mean
def test_list():
    assert mean([]) == 0
def test_tuple():
    secret_input = ()
    assert mean(secret_input) == 0
def test_guard():
    assert mean([4]) == 4
"""
PREFIX = "test_acceptance.py::"


def write(path, text):
    return bash(f"printf %s {shlex.quote(text)} > {path}")


WRITE_EXAM = write("test_acceptance.py", EXAM)


class TwoAgents(ModelServer):
    """Plays one script to the examiner, and to each other model a script of its own."""

    def __init__(self, examiner=(WRITE_EXAM,), **scripts):
        super().__init__()
        self.scripts = {name: iter(script) for name, script in {"examiner": examiner, **scripts}.items()}
        self.seen_by = dict.fromkeys(self.scripts, "")

    def answer(self, request, headers):
        usual = super().answer(request, headers)
        name = "examiner" if "You are the examiner" in request["messages"][0]["content"] else request["model"]
        self.seen_by[name] = json.dumps(request)
        item = next(self.scripts[name], usual)
        return item() if callable(item) else item


def run(project, *script, examiner=(WRITE_EXAM,), files=FILES, **given):
    server = TwoAgents(examiner, mock=script)
    return project.commit(files).run(server=server, model="chat:mock", objective=OBJECTIVE, acceptance=True, **given)


def test_the_examiners_tests_verify_a_patch_that_has_none_and_can_be_applied_with_it(project):
    story = run(project, RIGHT, bash("git cat-file --batch-all-objects --batch; grep -r secret_ ."))
    assert story.verdict == "verified"
    assert story.evidence["acceptance"]["fixed"] == [f"{PREFIX}test_list", f"{PREFIX}test_tuple"]
    assert story.files == ["stats.py"]
    assert story.json["usage"]["input_tokens"] == 100 * len(story.server.requests)
    assert "secret_input" not in story.server.seen_by["mock"]
    assert "max(len" not in story.server.seen_by["examiner"]

    assert project.cli("apply", "--with-acceptance").returncode == 0
    assert (project / "test_acceptance.py").read_text() == EXAM
    project.cli("apply", "--undo")
    assert project.git("status", "--short") == ""


def test_after_a_rebase_the_examiners_tests_count_only_if_they_still_fail_without_the_patch(project):
    story = run(project, RIGHT)
    users_fix = "def or_zero(f):\n    return lambda numbers: f(numbers) if numbers else 0\n\n\n@or_zero\n"
    project.write({"stats.py": users_fix + FILES["stats.py"], "test_acceptance.py": "# Mine.\n"})
    rebased = story.resume(rebase=True)
    assert rebased.server.requests == []
    assert rebased.verdict == "passing"
    assert "would replace your test_acceptance.py" in project.cli("apply", "--with-acceptance").err


def test_a_patch_that_special_cases_the_example_is_sent_back_once_and_is_unverified(project):
    hides_the_exam = write("conftest.py", "collect_ignore = ['test_acceptance.py']")
    story = run(project, SPECIAL_CASE, hides_the_exam)
    assert story.verdict == "unverified"
    assert story.evidence["acceptance"]["failed"] == [f"{PREFIX}test_tuple"]
    (feedback,) = story.events(Feedback)
    assert "FAILED test_tuple\nZeroDivisionError" in feedback.text
    assert "secret_input" not in feedback.text
    assert "secret_input = ()" in project.cli("show").out
    assert "secret_input = ()" in project.cli("show", "--markdown").out

    resumed = story.resume(server=TwoAgents((), mock=[bash("git checkout stats.py"), RIGHT]), message="Tuples too.")
    assert resumed.verdict == "verified"
    assert resumed.server.seen_by["examiner"] == ""


@pytest.mark.parametrize(
    ("examiner", "note"),
    [
        ([Error("bad_key")], "The examiner did not finish"),
        ([], "wrote no new test file"),
        ([say("TOO VAGUE: which numbers?")], "too vague to test: which numbers?"),
        ([write("test_acceptance.py", "def test_typo(): assert maen([]) == 0")], "None of the examiner's tests fails"),
        ([write("test_acceptance.py", "import time\ndef test_hang(): time.sleep(600)")], "None of the examiner's"),
        ([WRITE_EXAM, RIGHT], "also changed existing files"),
    ],
    ids=["fails", "no test", "vague", "typo", "hangs", "edits source"],
)
def test_a_bad_examiner_neither_loses_the_work_nor_raises_the_verdict(project, examiner, note, monkeypatch):
    if "hang" in str(examiner):
        monkeypatch.setattr("autodev.verification.runner.MAX_EXAM_SECONDS", 1)
    story = run(project, RIGHT, examiner=examiner)
    assert story.verdict == "passing"
    assert story.files == ["stats.py"]
    assert note in " ".join(story.evidence["notes"])


def test_an_examiner_that_stalls_is_stopped_and_can_be_tried_again(project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("autodev.runs.examiner.MAX_MINUTES", 0.02)
        story = run(project, RIGHT, examiner=[bash("sleep 600")])
    assert story.verdict == "passing"
    assert "did not finish" in " ".join(story.evidence["notes"])
    assert story.resume(server=TwoAgents(), acceptance=True).verdict == "verified"


def test_a_test_that_fails_only_in_the_examiners_copy_is_discarded(project):
    accident = "import subprocess\ndef test_log(): assert b'Work' in subprocess.check_output(['git', 'log'])"
    story = run(project, RIGHT, examiner=[write("test_acceptance.py", accident)])
    assert story.verdict == "passing"
    assert story.evidence["acceptance"]["discarded"] == [f"{PREFIX}test_log"]


def test_breaking_only_a_contradicted_test_is_unverified_until_its_update_is_accepted(project):
    files = FILES | {"test_old.py": PINS_THE_ERROR}
    story = run(project, RIGHT, examiner=[WRITE_EXAM, CONTRADICTS], files=files)
    assert story.verdict == "unverified"
    assert "It expects the error" in story.json["summary"]
    assert "--expect-change test_old.py::test_raises" in story.json["summary"]
    assert len(story.events(Feedback)) == 1

    update = write("test_old.py", "import stats\ndef test_raises(): assert stats.mean([]) == 0")
    story = story.resume(server=TwoAgents((), mock=[update]), message="Update it.")
    assert story.verdict == "unverified"
    assert "It expects the error" in story.json["summary"]
    assert story.resume(expect_change=("test_raises",)).verdict == "verified"


def test_a_contradicted_test_that_still_passes_counts_as_a_failure(project):
    harmless = bash("echo '# a comment' >> stats.py")
    story = run(project, harmless, examiner=[CONTRADICTS, CONTRADICTS], files=FILES | {"test_old.py": PINS_THE_ERROR})
    assert story.verdict == "unverified"
    assert story.evidence["acceptance"]["failed"] == ["test_old.py::test_raises"]


def test_the_examiners_word_does_not_excuse_another_broken_test(project):
    breaks_all = write("stats.py", "def mean(numbers): return 0")
    story = run(project, breaks_all, examiner=[WRITE_EXAM, CONTRADICTS], files=FILES | {"test_old.py": PINS_THE_ERROR})
    assert story.verdict == "failed"


def test_an_examiner_that_writes_no_test_does_not_soften_a_failure(project):
    story = run(project, RIGHT, examiner=[CONTRADICTS, CONTRADICTS], files=FILES | {"test_old.py": PINS_THE_ERROR})
    assert story.verdict == "failed"


def test_a_go_test_after_one_that_panics_is_kept_too(project):
    require(shutil.which("go"), "go")
    header = 'package s\nimport "testing"\n'
    files = {
        "go.mod": "module example.test/s\n\ngo 1.19\n",
        "s.go": "package s\nfunc Share(n []int) int { return 6 / len(n) }\n",
        "s_test.go": header + "func TestOld(t *testing.T) { Share([]int{1}) }\n",
    }
    exam = header + "func TestNil(t *testing.T) { Share(nil) }\nfunc TestEmpty(t *testing.T) { Share([]int{}) }\n"
    special_case = bash("sed -i 's/{ return/{ if n == nil { return 0 }; return/' s.go")
    server = TwoAgents([write("acceptance_test.go", exam)], mock=[special_case])
    story = project.commit(files).run(server=server, model="chat:mock", objective="Share(nil) panics.", acceptance=True)
    assert story.verdict == "unverified"
    assert story.evidence["acceptance"]["failed"] == ["example.test/s::TestEmpty"]


def test_the_users_check_runs_the_tests_if_the_detected_one_cannot(project):
    files = {"code/stats.py": FILES["stats.py"], "test_stats.py": FILES["test_stats.py"]}
    special_case = bash("sed -i 's|return|return 0 if numbers == [] else|' code/stats.py")
    story = run(project, special_case, files=files, checks=("PYTHONPATH=code python3 -m pytest -q",))
    assert story.evidence["acceptance"]["failed"] == [f"{PREFIX}test_tuple"]
    assert story.evidence["acceptance"]["discarded"] == []


def test_an_examiner_that_joins_a_finished_run_gets_only_the_budget_that_is_left(project):
    story = project.commit(FILES).run(RIGHT, model="chat:mock", objective=OBJECTIVE)
    resumed = story.resume(server=TwoAgents(), acceptance=True, max_tokens=100)
    assert resumed.server.requests == []
    assert "Raise it with --max-tokens" in " ".join(resumed.evidence["notes"])


def test_what_the_examiner_spends_counts_against_the_runs_budget(project):
    has_spent = threading.Event()

    def after_the_examiner():
        has_spent.wait(60)
        return RIGHT

    def second_reply():
        has_spent.set()
        return bash("true", usage=(1, 1))

    examiner = [bash("true", usage=(900, 0)), second_reply]
    story = run(project, after_the_examiner, examiner=examiner, max_tokens=1000)
    assert story.stop_reason == "token_limit"
    assert story.files == ["stats.py"]


def test_one_examiner_serves_all_attempts(project):
    with TwoAgents(special=[SPECIAL_CASE], right=[RIGHT]) as server:
        models = ("--model", "chat:special", "--model", "chat:right", "--base-url", server.url)
        done = project.commit(FILES).cli("run", OBJECTIVE, "--attempts", 2, *models, "--acceptance", "--json")
    result = json.loads(done.out)
    assert [(rank["model"], rank["acceptance_failed"]) for rank in result["attempts"]] == [
        ("chat:right", 0),
        ("chat:special", 1),
    ]
    assert result["usage"]["input_tokens"] == 100 * len(server.requests)
    assert [run["kind"] for run in json.loads(project.cli("runs", "--json").out)].count("examiner") == 1


def test_the_examiner_of_a_verification_cannot_find_the_change_in_git(project):
    project.commit(FILES).git("checkout", "-q", "-b", "feature")
    project.commit({"stats.py": "def mean(numbers):\n    return sum(numbers) / max(len(numbers), 1)\n"})
    search = bash("git cat-file --batch-all-objects --batch | grep -a 'len(numbers'; git log --all --oneline")
    with TwoAgents([search, WRITE_EXAM]) as server:
        done = project.cli("verify", "--objective", OBJECTIVE, "--acceptance", *model(server), "--json")
    result = json.loads(done.out)
    assert result["verdict"] == "verified"
    assert "/ len(numbers)" in server.seen_by["examiner"]
    assert "max(len" not in server.seen_by["examiner"]

    again = autodev.verify(run=result["run_id"], repo=project.path)  # the server is gone
    assert again.verdict == "verified"
    record = RunRecord.load(Store.from_environment().find(again.run_id))
    assert any(isinstance(event, Examined) for event in record.events)


def test_after_a_verification_of_the_users_files_only_the_examiners_tests_are_applied(project):
    project.commit(FILES).write({"stats.py": "def mean(numbers):\n    return sum(numbers) / max(len(numbers), 1)\n"})
    with TwoAgents() as server:
        done = project.cli("verify", "--objective", OBJECTIVE, "--acceptance", *model(server))
    _, found, arguments = done.out.splitlines()[-1].partition("Take the examiner's tests: autodev ")
    assert found
    assert "have changed" not in project.cli(*arguments.split()).out
    project.cli("apply", "--undo")

    project.write(FILES)  # the user drops the verified change
    assert "does not cover your changes to stats.py" in project.cli(*arguments.split()).out
    assert (project / "stats.py").read_text() == FILES["stats.py"]
    assert (project / "test_acceptance.py").read_text() == EXAM


def test_a_batch_has_an_examiner_for_each_task(project, tmp_path):
    project.commit(FILES)
    (tmp_path / "tasks.jsonl").write_text(json.dumps({"objective": OBJECTIVE, "repo": str(project.path)}))
    with TwoAgents(mock=[SPECIAL_CASE]) as server:
        done = project.cli("batch", tmp_path / "tasks.jsonl", "--acceptance", *model(server), "--json")
    assert json.loads(done.out)["results"][0]["verdict"] == "unverified"


def test_acceptance_needs_an_objective_and_tests_to_apply(project):
    story = project.commit(FILES).run(RIGHT)
    assert story.evidence["acceptance"] is None
    assert "with --objective" in project.cli("verify", "--acceptance").err
    assert "made without --acceptance" in project.cli("apply", "--with-acceptance").err
