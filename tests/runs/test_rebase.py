"""Moving a run onto the files that the user has changed since."""

import asyncio
import json

import pytest

import autodev
from autodev.core.errors import ConflictError, UsageError
from autodev.core.events import Feedback, Rebased
from autodev.runs.request import Observer, RunRequest
from autodev.runs.resume import resume
from autodev.runs.rewind import rewind
from autodev.store.apply import apply_run, changed_since_verdict, undo_run
from autodev.store.branch import apply_run_to_branch
from autodev.store.log_file import replace_log
from autodev.store.record import RunRecord
from autodev.ui.render.next_steps import next_steps
from support.machine import files_in
from support.project import BUGGY, FIX, Story
from support.script import bash, say
from support.server import ModelServer

CHECK = {"checks": ("grep -q 'a + b' calc.py",)}
USERS_CALC = "def add(a, b):\n    return int(a - b)\n"
SETTLED_CALC = "def add(a, b):\n    return int(a + b)\n"
SETTLE = bash(f"cat >calc.py <<'END'\n{SETTLED_CALC}END")


@pytest.mark.slow
def test_without_a_conflict_no_model_is_called_and_the_patch_is_for_the_new_files(project):
    story = project.commit(BUGGY).run(bash(FIX), **CHECK)
    project.write({"calc.py": f"# Sums.\n\n\n{BUGGY['calc.py']}", "notes": "mine\n", ".env": "KEY=secret\n"})
    before = files_in(project.path)

    rebased = story.resume(rebase=True)
    assert rebased.server.requests == []
    assert rebased.verdict == "verified"
    assert rebased.files == ["calc.py"]
    assert files_in(project.path) == before
    assert rebased.record.trees.files(rebased.record.base) == ["calc.py", "notes", "test_calc.py"]
    assert changed_since_verdict(rebased.record) == []

    apply_run(rebased.record)
    assert (project / "calc.py").read_text() == "# Sums.\n\n\ndef add(a, b):\n    return a + b\n"
    assert "Take it" not in [step.label for step in next_steps(rebased.record)]
    undo_run(rebased.record)
    assert (project / "calc.py").read_text().endswith("a - b\n")


@pytest.mark.slow
def test_the_old_verdict_does_not_outlast_a_rebase(project):
    story = project.commit(BUGGY).run(bash(FIX), checks=("grep -q 'a + b' calc.py && test ! -e later",))
    assert story.verdict == "verified"
    project.write({"later": ""})
    record = story.resume(rebase=True).record
    assert record.exit_code == 1

    up_to_rebase = record.events[: record.events.index(record.rebases[0]) + 1]
    replace_log(record.directory.log, up_to_rebase)  # as a kill at that moment leaves it
    killed = Story(RunRecord.load(record.directory), story.server)
    assert killed.verdict == "unverified"
    assert killed.files == ["calc.py"]
    assert killed.resume(rebase=True).verdict == "failed"


@pytest.mark.slow
def test_apply_offers_a_rebase_in_which_the_agent_settles_the_conflict(project):
    story = project.commit(BUGGY).run(bash(f"{FIX}; git commit -qam Fix"), **CHECK)
    run_id = story.record.id
    project.commit({"calc.py": USERS_CALC, "notes": "mine\n"})
    assert f"autodev resume {run_id} --rebase" in project.cli("apply").err

    rebased = story.resume(bash("cat calc.py; git status --short"), SETTLE, say("I kept int."), rebase=True)
    assert "Merge conflict in calc.py" in rebased.server.text(0)
    assert "<<<<<<< autodev/user\n    return int(a - b)" in rebased.told()[-2]
    assert rebased.told()[-2].endswith("\n M calc.py")
    assert rebased.verdict == "verified"
    assert rebased.files == ["calc.py"]
    assert "conflicts in calc.py" in project.cli("show").out

    record = rebased.record
    rebase = record.rebases[0]
    assert record.step_trees[rebase.step].after == rebase.earlier_tree
    assert record.step_trees[rebase.step + 1].before == rebase.tree
    assert "+    return a + b" in rewind(record, rebase.step).patch_text()
    assert rewind(record, rebase.step + 2).patch() == record.patch()

    assert apply_run_to_branch(record, "fix") == 1
    assert project.git("rev-parse", "fix~") == project.git("rev-parse", "main")
    assert rebased.resume(bash("touch more"), message="More.").files == ["calc.py", "more"]
    assert project.cli("apply", run_id).returncode == 0
    assert (project / "calc.py").read_text() == SETTLED_CALC


@pytest.mark.slow
def test_markers_that_are_left_never_give_exit_0(project):
    story = project.commit(BUGGY).run(bash(FIX), **CHECK)
    project.write({"calc.py": USERS_CALC})
    left = story.resume(say("Done."), rebase=True)
    assert left.exit_code == 1
    assert left.json["summary"] == "Conflict markers from the rebase are left in calc.py."
    assert "Conflict markers are left in calc.py" in left.events(Feedback)[0].text
    assert left.resume().exit_code == 1
    with ModelServer() as server:
        assert "Take it" not in project.cli("resume", "--base-url", server.url).out
    for command in (["apply"], ["apply", "--branch", "fix"], ["verify", "--run", left.record.id]):
        assert "still has conflict markers in calc.py" in project.cli(*command).err
    assert left.resume(SETTLE, message="Settle it.").exit_code == 0


@pytest.mark.slow
def test_a_rebase_that_is_interrupted_leaves_the_run_as_it_was(project):
    class Interrupting(Observer):
        """Stops the run once the merge is made."""

        def event(self, event):
            if isinstance(event, Rebased):
                asyncio.current_task().cancel()

    record = project.commit(BUGGY).run(bash(FIX), **CHECK).record
    project.write({"notes": "mine\n"})
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(resume(record.directory, RunRequest("", rebase=True), Interrupting()))
    assert RunRecord.load(record.directory).as_json() == record.as_json()


@pytest.mark.slow
def test_a_run_with_nothing_to_rebase_says_why(project):
    story = project.commit(BUGGY).run(bash(FIX), **CHECK)
    unchanged = project.cli("resume", "--rebase", "--json")
    assert "there is nothing to rebase onto" in unchanged.err
    assert json.loads(unchanged.out)["verdict"] == "verified"

    apply_run(story.record)
    with pytest.raises(UsageError, match="is already applied"):
        story.resume(rebase=True)
    story.record.directory.journal.unlink()
    with pytest.raises(UsageError, match="already hold the patch"):
        story.resume(rebase=True)


@pytest.mark.slow
def test_apply_names_the_files_that_changed_since_the_verdict(project):
    project.commit(BUGGY | {"kept": "1", "edited": "1", "committed": "1", "deleted": "1", "reverted": "1"})
    project.write({"reverted": "2", "kept": "2", "draft": "1", "script": "1"})
    (project / "link").symlink_to("draft")
    project.run(bash(FIX), **CHECK)
    project.write({"committed": "2"}).git("commit", "-qm", "Later", "committed", "kept")
    project.write({"edited": "2", "reverted": "1", "new": "1", ".env": "KEY=secret", "__pycache__/a.pyc": ""})
    (project / "deleted").unlink()
    (project / "script").chmod(0o755)
    assert (
        "does not cover your changes to committed, deleted, edited, new, reverted, script." in project.cli("apply").out
    )


@pytest.mark.slow
def test_from_python_a_conflict_is_an_error_and_a_rebase_an_argument(project):
    story = project.commit(BUGGY).run(bash(FIX), **CHECK)
    project.write({"notes": "mine\n"})
    result = autodev.resume(story.record.id, rebase=True)
    assert result.verdict == "verified"
    assert RunRecord.load(story.record.directory).rebases
    project.write({"calc.py": USERS_CALC})
    with pytest.raises(ConflictError, match="--rebase"):
        result.apply()


@pytest.mark.slow
def test_the_verdict_names_the_work_that_a_conflict_without_markers_left_out(project):
    project.commit(BUGGY | {"notes": "old\n"})
    story = project.run(bash(f"{FIX}; echo more >>notes; printf '\\0agent' >logo"), **CHECK)
    project.write({"logo": "\0user"})
    (project / "notes").unlink()
    rebased = story.resume(say("Done."), rebase=True)
    for result in (rebased, rebased.resume()):
        dropped, restored, *_ = result.json["evidence"]["notes"]
        assert "lacks the agent's earlier changes to logo." in dropped
        assert dropped.endswith(f"autodev rewind {story.record.id} --to 2")
        assert "brings back notes, which you deleted" in restored


@pytest.mark.slow
def test_edits_that_no_check_saw_are_named_by_resume_and_also_once_they_are_merged_with_the_patch(project):
    record = project.commit(BUGGY).run(bash(FIX), **CHECK).record
    project.write({"calc.py": "def add(a, b):\n    return a + b\n"})
    assert changed_since_verdict(record) == []

    project.write({"calc.py": f"# Sums.\n\n\n{BUGGY['calc.py']}"})
    resumed = project.cli("resume", "--json")
    assert f"later changes to calc.py. To bring them in: autodev resume {record.id} --rebase" in resumed.err
    apply_run(record)
    assert changed_since_verdict(record) == ["calc.py"]


@pytest.mark.slow
def test_a_file_that_git_moved_aside_for_a_folder_is_a_conflict_that_is_not_settled(project):
    story = project.commit(BUGGY).run(bash(f"{FIX}; mkdir notes; touch notes/first"), **CHECK)
    project.write({"notes": "mine\n"})
    left = story.resume(say("Done."), rebase=True)
    assert left.exit_code == 1
    assert "notes~autodev_user" in project.cli("apply").err
    assert left.resume(bash("mv notes more; mv notes~* notes"), message="Settle it.").files == ["calc.py", "more/first"]


@pytest.mark.slow
def test_a_branch_is_refused_for_work_that_was_uncommitted_at_the_rebase(project):
    story = project.commit(BUGGY).run(bash(FIX), **CHECK)
    project.write({"draft": "mine\n"})
    rebased = story.resume(bash("echo more >>draft"), message="Go on with my draft.", rebase=True)
    with pytest.raises(ConflictError, match="not committed when the run began or was last rebased"):
        apply_run_to_branch(rebased.record, "fix")
