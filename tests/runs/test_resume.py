import json
import signal
import subprocess

import pytest

from autodev.core.errors import UsageError
from autodev.core.events import Notice
from autodev.store.apply import apply_run, undo_run
from autodev.store.log_file import read_log
from support.machine import eventually, files_in
from support.project import BUGGY, FIX, MODELS, command, model
from support.script import Error, bash, calls, say
from support.server import ModelServer

CHECK = ("grep -q + calc.py",)


def started(tmp_path, name):
    return eventually(lambda: list(tmp_path.glob(f"store/scratch/*/agent/*/{name}")))


@pytest.mark.parametrize(
    ("name", "number"), list(zip(MODELS, (signal.SIGINT, signal.SIGKILL, signal.SIGTERM), strict=True))
)
@pytest.mark.slow
def test_after_a_signal_between_calls_each_call_has_one_result(project, tmp_path, name, number):
    three = calls(*(("bash", {"command": text}) for text in ("echo 1 >> a", "touch b; sleep 60", "touch c")))
    with ModelServer([three]) as server:
        with subprocess.Popen(command("run", "Work", *model(server, name)), cwd=project.path) as process:
            assert started(tmp_path, "b")
            assert "in use by another process" in project.cli("resume").err
            process.send_signal(number)
        assert process.returncode == (-9 if number == signal.SIGKILL else 130)
        assert json.loads(project.cli("show", "--json").out)["files"] == ["a", "b"]
        result = json.loads(project.cli("resume", "--json").out)
    assert result["stop_reason"] == "finished"
    assert result["files"] == ["a", "b"]
    assert result["steps"] == 2
    assert server.refusals == []
    done, cut_off, never, note = server.results
    assert done == "[exit code 0]"
    assert result["patch"].count("\n+1\n") == 1
    assert "This command was cut off" in cut_off
    assert "did not run" in never
    assert "The shell's state is gone" in note


@pytest.mark.slow
def test_the_stored_model_and_flags_hold_unless_others_are_given(project):
    script = [bash("cd /tmp; export A=1"), bash(f"echo $A; {FIX}"), say("Done.")]
    with ModelServer(script) as server:
        project.commit(BUGGY).cli(
            "run", "Fix", *model(server), "--check", *CHECK, "--max-steps", "1", "--effort", "low"
        )
        limited = project.cli("resume")
        done = project.cli("resume", "--effort", "high", "--apply")
    assert limited.returncode == 4
    assert done.returncode == 0
    assert "Go on:   autodev resume 2" in limited.out
    assert [request["reasoning_effort"] for request in server.requests] == ["low", "low", "high"]
    assert "a + b" in (project / "calc.py").read_text()


def test_a_finished_run_takes_a_follow_up_and_without_one_changes_nothing(project):
    with ModelServer([bash("touch a"), say("Done."), bash("touch b")]) as server:
        project.cli("run", "Work", *model(server))
        again = project.cli("resume", "--json")
        assert json.loads(again.out)["steps"] == 2
        assert len(server.requests) == 2
        assert "follow-up message" in again.err
        assert json.loads(project.cli("resume", "Add b too.", "--json").out)["files"] == ["a", "b"]
        project.cli("resume", "-", stdin=b"\xef\xbb\xbfThanks\r\n")
    assert "Add b too." in server.text(2)
    assert "Thanks" in server.text()
    assert "You: Add b too." in project.cli("show").out


def test_a_run_that_stopped_during_its_checks_needs_no_more_calls(project):
    story = project.commit(BUGGY).run(bash(FIX), checks=CHECK)
    lines = story.record.directory.log.read_text().splitlines(keepends=True)
    story.record.directory.log.write_text("".join(lines[:-2]))
    resumed = story.resume()
    assert resumed.verdict == "verified"
    assert resumed.server.requests == []


@pytest.mark.slow
def test_a_log_cut_at_any_line_resumes_from_its_last_whole_event(project):
    story = project.run(bash("touch a"), bash("touch b"), max_steps=2)
    log = story.record.directory.log
    lines = log.read_bytes().splitlines(keepends=True)
    for number in range(1, len(lines)):
        log.write_bytes(b"".join(lines[:number]) + lines[number][: -1 if number == 5 else 25])
        kept = read_log(log)
        resumed = story.resume(bash("touch c"), max_steps=5)
        assert resumed.json["stop_reason"] == "finished"
        assert resumed.server.refusals == []
        assert read_log(log)[: len(kept)] == kept
        warned = "The files are as they were before the last commands" in resumed.server.text()
        assert len(resumed.files) - 1 + warned == sum(event.type == "command_started" for event in kept)


@pytest.mark.slow
def test_the_users_later_edits_stay_out_and_their_ignored_files_are_there(project):
    project.commit({**BUGGY, ".gitignore": "local"}).write({"mine": "uncommitted", "local": "1"})
    first = project.run(bash(FIX), max_steps=1)
    before = files_in(project.commit({"later": "x"}).write({"local": "2"}).path)
    story = first.resume(bash("ls; cat local mine; git status --short"), max_steps=5)
    assert story.results[-1] == "[exit code 0]\ncalc.py\nlocal\nmine\ntest_calc.py\n2uncommitted M calc.py"
    assert story.files == ["calc.py"]
    assert files_in(project.path) == before


@pytest.mark.slow
def test_the_agents_commits_and_stashes_survive_but_not_its_hooks(project):
    work = f"touch a; git add a; git commit -qm Mine; {FIX}; git stash -q; git pack-refs --all"
    trap = "mkdir .git/hooks; touch .git/hooks/pre-commit .git/index.lock; git config user.name Changed"
    first = project.commit(BUGGY).run(bash(f"{work}; {trap}"), max_steps=1)
    story = first.resume(
        bash("git stash pop -q; git log --format=%s; git config user.name; test -e .git/hooks"), max_steps=5
    )
    assert story.results[-1] == "[exit code 1]\nMine\nWork\nAutoDev"
    assert story.files == ["a", "calc.py"]


def test_a_git_folder_that_became_a_link_brings_in_nothing_of_the_hosts(project, tmp_path):
    decoy = tmp_path / "decoy"
    decoy.mkdir()
    (decoy / "HEAD").write_text("secret")
    first = project.commit().run(bash(f"rm -rf .git; ln -s {decoy} .git"), max_steps=1, sandbox="none")
    assert first.resume(bash("cat .git/HEAD"), max_steps=5).results[-1].startswith("[exit code 0]\nref: ")


def test_a_follow_up_applies_over_the_patch_that_was_applied_before(project):
    lines = "".join(f"{number}\n" for number in range(20))
    original = files_in(project.commit({"a": lines, "b": lines, "c": lines}).path)
    first = project.run(bash("sed -i s/^1$/one/ a b c; touch gone"))
    apply_run(first.record)
    project.write({"c": lines, "b": lines.replace("1\n", "mine\n", 1)})
    second = first.resume(bash("sed -i s/one/uno/ a; sed -i s/^18$/last/ b c; rm gone"), message="Again.")
    apply_run(second.record)
    assert [(project / name).read_text().split()[1::17] for name in "abc"] == [
        ["uno", "18"],
        ["mine", "last"],
        ["one", "last"],
    ]
    assert not (project / "gone").exists()
    project.write({"b": (project / "b").read_text().replace("mine", "one")})
    undo_run(second.record)
    assert files_in(project.path) == original


def test_a_resumed_run_becomes_the_latest(project):
    first = project.run(bash("touch first"), max_steps=1)
    project.run(bash("touch second"))
    first.resume()
    assert project.cli("diff").out.startswith("diff --git a/first")


def test_another_preset_starts_a_fresh_history(project):
    first = project.commit(BUGGY).run(bash(FIX), checks=CHECK, max_steps=1)
    story = first.resume(say("stop"), preset="paper")
    assert story.verdict == "verified"
    assert story.server.refusals == []
    assert "tools" not in story.server.requests[-1]
    assert "calc.py (modified)" in story.server.text()


def test_an_address_is_not_kept_for_another_provider_or_with_its_password(project):
    with ModelServer([Error("bad_key")]) as server:
        project.cli("run", "Work", "--model", "chat:mock", "--base-url", server.url.replace("//", "//me:hunter2@"))
        assert "Pass --base-url or --config again" in project.cli("resume").err
        assert "Set ANTHROPIC_API_KEY" in project.cli("resume", "--model", "anthropic:claude").err
    assert len(server.requests) == 1


def test_a_resume_that_cannot_begin_loses_nothing(project):
    story = project.commit(BUGGY).run(bash("touch a"), max_steps=1)
    before = story.record.directory.log.read_bytes()
    with pytest.raises(UsageError, match="Unknown preset"):
        story.resume(preset="nonsense")
    project.git("rm", "-q", *BUGGY)
    project.git("commit", "-q", "--amend", "--allow-empty", "-m", "Rewritten")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    with pytest.raises(UsageError, match="no longer has the commit"):
        story.resume()
    assert story.record.directory.log.read_bytes() == before
    assert list(apply_run(story.record)) == ["a"]


def test_a_patch_that_the_user_took_out_by_hand_is_applied_whole_after_a_follow_up(project):
    first = project.commit({"f": "1\n2\n3\n4\n5\n"}).run(bash("sed -i s/1/agent/ f"))
    apply_run(first.record)
    project.write({"f": "1\n2\n3\n4\nmine\n"})
    apply_run(first.resume(bash("touch notes"), message="Add notes.").record)
    assert (project / "f").read_text() == "agent\n2\n3\n4\nmine\n"


def test_the_user_is_told_of_checks_that_new_ones_replace(project):
    story = project.run(bash("touch a"), checks=("false",)).resume(checks=("test -f a",))
    assert "No longer checked, as new checks replace the old: `false`." in [
        event.text for event in story.events(Notice)
    ]


def test_a_history_does_not_go_to_another_server_because_a_variable_is_gone(project, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", (server := ModelServer()).url)
    project.run(server=server, base_url=None)
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert "The run used the server in OPENAI_BASE_URL" in project.cli("resume", "Go on").err


def test_a_follow_up_that_met_a_spent_budget_is_not_sent_twice(project):
    story = project.run(bash("true"), max_tokens=1).resume(message="Mind the gap.")
    assert story.resume(message="Mind the gap.", max_tokens=10**6).server.text().count("Mind the gap.") == 1
