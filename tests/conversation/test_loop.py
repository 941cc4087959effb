import pytest

from autodev.conversation.parsers.text import TextParser
from autodev.conversation.toolset import Toolset
from autodev.core.events import PromptSet, Snapshot
from autodev.core.messages import Reply
from autodev.workspace.git.objects import SnapshotStore
from support.project import BUGGY, FIX
from support.script import bash, calls, say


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
    assert story.results[-1] == "Wrote calc.py.\n\nThe tests pass. 1 passed."
    assert story.verdict == "verified"


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (calls(("bsah", {"command": "touch ran"})), 'Unknown tool "bsah". Did you mean "bash"?'),
        (calls(("bash", {"cmd": "touch ran"})), "command: Field required"),
        (calls(("bash", {"command": "touch ran", "timeout": "soon"})), "timeout: Input should be a valid number"),
        (calls(("bash", '["touch ran"]')), "It takes a JSON object with: command, timeout"),
        (calls(("bash", "")), "command: Field required"),
        (say('<tool_call>{"name":"bash","arguments":{"command":"touch ran"}}</tool_call>'), "real tool call"),
    ],
)
def test_a_malformed_call_runs_nothing_and_the_run_goes_on(project, reply, said):
    story = project.run(reply, bash("touch later"))
    assert said in story.results[0]
    assert story.files == ["later"]
    assert story.json["stop_reason"] == "finished"


def test_the_calls_of_one_reply_run_in_order(project):
    story = project.run(calls(("bash", {"command": "echo 1 > f"}), ("bash", {"command": "cat f"})))
    assert story.results[1] == "[exit code 0]\n1"
    assert story.json["steps"] == 2


def test_the_step_limit_ends_the_run_with_its_patch_and_verdict(project):
    story = project.commit(BUGGY).run(bash("true"), bash(FIX), bash("touch never"), max_steps=2)
    assert story.json["stop_reason"] == "step_limit"
    assert story.record.exit_code == 4
    assert len(story.server.requests) == 2
    assert story.verdict == "verified"
    assert story.files == ["calc.py"]


def test_every_step_has_a_snapshot_of_its_files(project):
    record = project.run(bash("touch a"), bash("true"), bash("mv a b")).record
    snapshots = {event.step: event.tree for event in record.events if isinstance(event, Snapshot)}
    files = {
        step: SnapshotStore(record.directory.trees).git.line("ls-tree", "--name-only", tree)
        for step, tree in snapshots.items()
    }
    assert files == {0: "", 1: "a", 2: "a", 3: "b", 4: "b"}


def test_agents_md_joins_the_prompt_and_else_claude_md(project):
    assert task_of(project.write({"CLAUDE.md": "Use $tabs."}).run()).endswith("CLAUDE.md:\nUse $tabs.")
    task = task_of(project.write({"AGENTS.md": b"\xef\xbb\xbfBe brief.\r\nVery.\r\n"}).run())
    assert task.endswith("AGENTS.md:\nBe brief.\nVery.")
    assert "tabs" not in task


@pytest.mark.parametrize(
    "commands", [["write", "cat", "test", "stop"], ["write", "stop"], ["bash", "stop"], ["cat", "stop"], ["ls", "stop"]]
)
def test_the_text_protocols_example_uses_only_the_agents_own_commands(project, commands):
    story = project.run(say("stop"), rules={"agents": [{"name": "a", "protocol": "text", "commands": commands}]})
    replies = story.events(PromptSet)[0].example[1::2]
    used = [
        command.tool.name
        for text in replies
        for command in TextParser(Toolset(commands, ())).parse(Reply(text)).commands
    ]
    assert set(used) == (set() if "ls" in commands else set(commands))
