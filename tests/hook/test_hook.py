"""The stop hook, given the events that the agents' programs send."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from autodev.core.results import Evidence, RewrittenTest, Verdict, VerdictResult
from autodev.hook.install import PROGRAMS, install, uninstall
from autodev.hook.protocol import MAX_EVENT_BYTES
from autodev.hook.respond import respond
from autodev.hook.stop import answer_for
from autodev.hook.turn import Turn
from support.machine import files_in
from support.script import bash

RULES = {"autodev.yaml": "checks: ['grep good value || { echo It is bad.; false; }']\n"}
GOOD = {"value": "good\n"}
BAD = {"value": "bad\n"}
BROKEN = VerdictResult(Verdict.FAILED, "It breaks.", Evidence(broken=("test_a",), messages={"test_a": "1 != 2"}))
REWRITTEN = RewrittenTest("test_a", "acceptable", "t.py", old="assert 1", new="assert 2")
CHANGED = VerdictResult(Verdict.UNVERIFIED, "It changes.", Evidence(changed_tests=("t.py",), rewritten=(REWRITTEN,)))


def event(project, name, **fields):
    return json.dumps({"hook_event_name": name, "session_id": "one", "cwd": str(project.path), **fields}).encode()


def send(project, name, **fields):
    return json.loads(respond(event(project, name, **fields)))


def verified_files(project):
    return json.loads(project.cli("show", "--json").out)["files"]


def answers(*judgements):
    """The answers to the stops of one turn, which get these verdicts."""
    turn = Turn("", "", "", {}, [], "")
    records = (SimpleNamespace(id="ID", exit_code=1, ending=SimpleNamespace(judgement=each)) for each in judgements)
    return [answer_for(record, turn) for record in records]


def test_the_agent_is_sent_back_three_times_at_most_and_then_the_user_is_told():
    *refusals, last = answers(*[BROKEN] * 4)
    assert all("FAILED test_a\n1 != 2" in answer.to_agent for answer in refusals)
    assert not last.to_agent
    assert last.to_user == "AutoDev: failed. It breaks. Details: autodev show ID"


def test_a_changed_test_is_asked_about_once_and_then_the_user_is_told_how_to_accept_it():
    first, second = answers(CHANGED, CHANGED)
    assert "Old:\nassert 1\nNew:\nassert 2" in first.to_agent
    assert not second.to_agent
    assert second.to_user.endswith("autodev verify --run ID --expect-change test_a")


def test_the_agent_is_not_sent_back_for_a_failure_that_it_did_not_cause():
    (answer,) = answers(VerdictResult(Verdict.FAILED, "Still failing.", Evidence(still_failing=("test_a",))))
    assert not answer.to_agent


@pytest.mark.parametrize(
    ("prompt", "stop", "decision"), [("UserPromptSubmit", "Stop", "block"), ("BeforeAgent", "AfterAgent", "deny")]
)
def test_a_committed_break_is_sent_back_and_its_repair_is_shown_to_the_user(project, prompt, stop, decision):
    assert send(project.commit(GOOD | RULES), prompt) == {}
    refusal = send(project.commit(BAD), stop)
    assert refusal["decision"] == decision
    assert "It is bad." in refusal["reason"]

    send(project, prompt, prompt=refusal["reason"])
    assert send(project, stop)["decision"] == decision
    answer = send(project.write({"value": "very good\n"}), stop)
    assert list(answer) == ["systemMessage"]
    assert answer["systemMessage"].startswith("AutoDev: passing.")


def test_only_what_changed_since_the_prompt_is_verified_and_the_repository_is_left_alone(project):
    project.commit(GOOD | RULES | dict.fromkeys(["edited", "deleted", "reverted"], "Committed.\n"))
    project.write(dict.fromkeys(["edited", "reverted", "untracked", "removed", ".env"], "The user's.\n"))
    (project / "deleted").unlink()
    (project / "link").symlink_to("edited")
    send(project, "UserPromptSubmit")
    project.git("checkout", "reverted")
    (project / "removed").unlink()
    (project / ".env").unlink()
    before = files_in(project.write({"new": ""}).path)
    send(project, "Stop")
    assert files_in(project.path) == before
    assert verified_files(project) == ["new", "removed", "reverted"]


def test_the_checks_start_at_the_root_wherever_the_agent_is(project):
    project.commit(GOOD | RULES | {"docs/page": ""})
    send(project, "UserPromptSubmit", cwd=str(project / "docs"))
    assert send(project.write(BAD), "Stop", cwd=str(project / "docs"))["decision"] == "block"


def test_a_repository_with_no_commit_is_verified_too(project):
    send(project.write(GOOD | RULES), "UserPromptSubmit")
    assert send(project.write(BAD), "Stop")["decision"] == "block"


@pytest.mark.parametrize("ignored", ["", "autodev.yaml"])
def test_the_agent_cannot_change_the_rules_that_judge_it(project, ignored):
    send(project.commit(GOOD | RULES | {".gitignore": ignored}), "UserPromptSubmit")
    assert send(project.write(BAD | {"autodev.yaml": "checks: [ls]\n"}), "Stop")["decision"] == "block"


@pytest.mark.parametrize("ignore_file", [".gitignore", ".git/info/exclude"])
def test_a_file_that_the_agent_writes_and_ignores_is_set_aside_and_one_of_the_users_is_not(project, ignore_file):
    rules = {"autodev.yaml": "checks: ['cat users && grep -s good value mask -q']\n"}
    send(project.commit(GOOD | rules).write({"users": ""}), "UserPromptSubmit")
    answer = send(project.write(BAD | {"mask": "good\n", ignore_file: "mask\nusers\n"}), "Stop")
    assert "set aside, as no clone has them: mask." in answer["reason"]


def test_a_commit_that_changes_no_file_is_passed_over(project):
    send(project.commit(GOOD | RULES).write(BAD), "UserPromptSubmit")
    assert send(project.commit(), "Stop") == {}
    assert project.cli("runs", "--json").out == "[]\n"


def test_a_stop_with_nothing_changed_says_nothing_and_loads_nothing_heavy(project):
    send(project.commit(GOOD).write(BAD), "UserPromptSubmit")
    command = [sys.executable, "-P", "-X", "importtime", "-m", "autodev", "hook"]
    done = subprocess.run(command, input=event(project, "Stop"), capture_output=True)
    assert done.stdout == b"{}\n"
    assert b"asyncio" not in done.stderr
    assert b"pydantic" not in done.stderr


def test_the_hooks_verification_does_not_displace_the_latest_run(project):
    run = project.commit(GOOD | RULES).run(bash("touch work")).record.id
    send(project, "UserPromptSubmit")
    send(project.write(BAD), "Stop")
    assert json.loads(project.cli("show", "--json").out)["run_id"] == run


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not JSON"),
        (b"\xff{", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b'{"hook_event_name": "Stop", "session_id": 1, "cwd": "."}', "each as text"),
        (b'{"hook_event_name": "Stop", "session_id": "../a", "cwd": "/nowhere"}', "not in a git working tree"),
        (b'{"hook_event_name": "Stop", "session_id": "new", "cwd": "."}', "no record of the files"),
        (b" " * (MAX_EVENT_BYTES + 1), "over 16 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_lets_the_agent_stop_and_tells_the_user(project, content, cause):
    done = project.cli("hook", stdin=content)
    assert done.returncode == 0
    assert list(json.loads(done.out)) == ["systemMessage"]
    assert "AutoDev verified nothing." in done.out
    assert cause in done.out


@pytest.mark.parametrize("arguments", ["hook --bad", "--bad hook", "-C . hook"])
def test_a_wrong_argument_does_not_exit_2(project, arguments):
    assert project.cli(*arguments.split()).returncode == 1


@pytest.mark.parametrize("problem", ["sandbox", "timeout", "bug"])
def test_a_failure_of_the_hook_lets_the_agent_stop_and_tells_the_user(
    project, monkeypatch, bwrap_that_refuses, problem
):
    send(project.commit(GOOD | {"autodev.yaml": "checks: [sleep 9751]\n"}), "UserPromptSubmit")
    if problem == "sandbox":
        bwrap_that_refuses("--die-with-parent", "No permissions to create a new namespace")
    elif problem == "timeout":
        monkeypatch.setattr("autodev.hook.stop.MAX_SECONDS", 0.5)
    else:
        monkeypatch.setattr("autodev.hook.stop.verify_change", None)
    answer = json.loads(respond(event(project.write(BAD), "Stop")))
    assert list(answer) == ["systemMessage"]
    assert answer["systemMessage"].startswith("AutoDev verified nothing.")


@pytest.mark.parametrize(
    ("program", "file", "stop", "timeout"),
    [
        ("claude", ".claude/settings.json", "Stop", 600),
        ("codex", ".codex/hooks.json", "Stop", 600),
        ("gemini", ".gemini/settings.json", "AfterAgent", 600_000),
    ],
)
def test_install_writes_the_programs_settings_and_uninstall_leaves_nothing(project, program, file, stop, timeout):
    project.cli("hook", "install", program)
    hooks = json.loads((project / file).read_text())["hooks"]
    assert hooks[stop] == [{"hooks": [{"type": "command", "command": "autodev hook", "timeout": timeout}]}]
    assert len(hooks) == 2
    assert "already has the hook" in project.cli("hook", "install", program).out
    project.cli("hook", "uninstall", program)
    assert os.listdir(project.path) == [".git"]


@pytest.mark.parametrize(
    ("command", "is_kept"),
    [
        ("make lint && autodev hook", True),
        ("lint;/gone/autodev hook", True),
        ("./gone.sh autodev hook", True),
        ("autodev hook | tee log", True),
        ("/gone/autodev hook", False),
        ('"/my tools/autodev" hook', False),
        ("'/my tools/python' -P -m autodev hook", False),
    ],
)
def test_only_a_command_that_does_nothing_but_start_the_hook_is_replaced_or_removed(project, command, is_kept):
    file = project / ".claude/settings.json"
    text = json.dumps({"hooks": {"Stop": [{"hooks": [{"command": command}]}]}, "numbers": "N"})
    project.write({".claude/settings.json": text.replace('"N"', "[1e400, 0.10]")})
    install(PROGRAMS["claude"], project.path)
    assert len(json.loads(file.read_text())["hooks"]["Stop"]) == 1
    uninstall(PROGRAMS["claude"], project.path)
    assert (json.dumps(command) in file.read_text()) == is_kept
    assert json.loads(file.read_text(), parse_float=str)["numbers"] == ["1e400", "0.10"]
    assert '"1e400"' not in file.read_text()


def test_install_and_uninstall_keep_all_else_in_the_settings(project):
    settings = {"model": "é", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make"}]}], "Other": []}}
    text = json.dumps(settings, indent="\t", ensure_ascii=False) + "\n"
    file = project.write({".claude/settings.json": text}) / ".claude/settings.json"
    file.chmod(0o600)
    project.cli("hook", "install", "claude")
    assert len(json.loads(file.read_text())["hooks"]["Stop"]) == 2
    project.cli("hook", "uninstall", "claude")
    assert file.read_text() == text
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("text", ["{ // A comment.\n}", "[]", '{"hooks": {"AfterAgent": {}}}', '{"hooks": null}'])
def test_settings_that_cannot_be_merged_are_left_as_they_are(project, text):
    done = project.write({".gemini/settings.json": text}).cli("hook", "install", "gemini")
    assert done.returncode == 2
    assert "Correct it" in done.err
    assert (project / ".gemini/settings.json").read_text() == text


def test_install_follows_no_link_out_of_the_repository(project, home):
    (project / ".claude").symlink_to(home)
    assert "outside the repository" in project.cli("hook", "install", "claude").err
    assert not os.listdir(home)
