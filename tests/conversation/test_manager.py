import itertools

from autodev.core.events import Snapshot
from autodev.workspace.trees import Trees
from support.chat_server import bash, calls, say
from support.project import BUGGY, FIX


def task_of(story):
    return story.server.requests[0]["messages"][-1]["content"]


def test_the_paper_preset_fixes_a_bug_with_text_commands(project):
    story = project.commit(BUGGY).run(
        say("test test_calc.py::test_add"),
        say("write calc.py\n```python\ndef add(a, b):\n    return a + b\n```\ntest"),
        say("stop"),
        preset="paper",
    )
    assert "tools" not in story.server.requests[0]
    assert "Files: calc.py, test_calc.py" in task_of(story)
    assert "assert -1 == 5" in story.results[-2]
    assert story.results[-1] == "Wrote calc.py.\n\nThe tests pass."
    assert story.verdict == "verified"


def test_b5_each_request_extends_the_one_before(project):
    script = [*(bash(f"date +%N > file{number}") for number in range(18)), say("Done."), say("")]
    requests = project.run(*script, checks=("false",)).server.requests
    assert len(requests) == 22
    for earlier, later in itertools.pairwise(requests):
        assert later | {"messages": later["messages"][: len(earlier["messages"])]} == earlier


def test_the_calls_of_one_reply_run_in_order(project):
    story = project.run(calls(("bash", {"command": "echo 1 > f"}), ("bash", {"command": "cat f"})))
    assert (story.results[1], story.json["steps"]) == ("1\n[exit code 0]", 2)


def test_the_step_limit_ends_the_run_with_its_patch_and_verdict(project):
    story = project.commit(BUGGY).run(bash("true"), bash(FIX), bash("touch never"), max_steps=2)
    assert (story.json["stop_reason"], story.record.exit_code, len(story.server.requests)) == ("step_limit", 4, 2)
    assert (story.verdict, story.files) == ("verified", ["calc.py"])


def test_every_step_has_a_snapshot_of_its_files(project):
    record = project.run(bash("touch a"), bash("true"), bash("mv a b")).record
    snapshots = {event.step: event.tree for event in record.events if isinstance(event, Snapshot)}
    files = {
        step: Trees(record.stored.trees).git.line("ls-tree", "--name-only", tree) for step, tree in snapshots.items()
    }
    assert files == {0: "", 1: "a", 2: "a", 3: "b", 4: "b"}


def test_agents_md_joins_the_prompt_and_else_claude_md(project):
    assert task_of(project.write({"CLAUDE.md": "Use $tabs."}).run()).endswith("CLAUDE.md:\nUse $tabs.")
    task = task_of(project.write({"AGENTS.md": b"\xef\xbb\xbfBe brief.\r\nVery.\r\n"}).run())
    assert task.endswith("AGENTS.md:\nBe brief.\nVery.")
    assert "tabs" not in task
