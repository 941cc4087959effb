"""The chat, in a real terminal."""

import json
import re
from contextlib import contextmanager

import pytest

from support.machine import eventually, processes_named
from support.project import BUGGY, FIX, command, model
from support.script import bash, calls, editor, say
from support.server import ModelServer
from support.tmux import terminal

DECIDE = "/apply, /discard"
CHECK = ("--check", "grep -q + calc.py")


@contextmanager
def chat(project, script, *flags, width=100):
    with ModelServer(script) as server, terminal(command(*model(server), *flags), project.path, width) as window:
        window.wait_for("Say what to do")
        yield window, server


@pytest.mark.slow
def test_a_patch_is_followed_up_applied_and_undone_and_the_next_run_sees_the_new_files(project):
    project.commit(BUGGY)
    script = [bash(FIX), say("It adds now."), bash("echo '# sums' >>calc.py"), say("Commented."), bash("cat calc.py")]
    with chat(project, script, "--price", "1000,1000") as (window, server):
        window.paste("Fix add.\nIt subtracts.")
        window.press("Enter")
        window.wait_for(DECIDE)
        assert "Objective: Fix add.\nIt subtracts." in server.text(0)
        assert re.search(r"VERIFIED.*│ 1 failed +│ 1 passed", window.screen(), re.DOTALL)
        assert "\x1b[32m+    return a + b" in window.screen(colours=True)
        assert window.screen().count("It adds now.") == 1

        window.enter("Add a comment.")
        window.wait_for("VERIFIED", times=2)
        assert (project / "calc.py").read_text() == BUGGY["calc.py"]
        window.enter("/apply")
        window.wait_for("Applied to 1 file")
        assert (project / "calc.py").read_text().endswith("a + b\n# sums\n")

        (project / "calc.py").write_text("# edited by hand\n")
        window.enter("Look again.")
        window.wait_for("No file was changed.")
        assert "# edited by hand" in server.results[-1]
        assert "You said: Commented.\nI applied that patch." in server.text()
        window.enter("/apply")
        window.wait_for("No patch is waiting.")
        window.enter("/undo calc.py")
        window.wait_for("/undo takes nothing after it.")
        (project / "calc.py").write_text("def add(a, b):\n    return a + b\n# sums\n")
        window.enter("/undo")
        window.wait_for("Took the patch out")
        window.press("C-d")
        window.wait_for("[exit 0]")

    with chat(project, []) as (window, _):
        window.press("Up")
        window.wait_for("> /undo")


@pytest.mark.slow
def test_a_message_waits_for_the_next_step_and_escape_ends_only_the_command(project):
    project.commit(BUGGY)
    slow = calls(
        ("bash", {"command": "echo so far; sleep 9631"}), ("bash", {"command": "touch second"}), usage=(12_300, 0)
    )
    script = [slow, calls(("ask", {"question": "Which colour?"})), bash("sleep 9632"), bash(FIX)]
    rules = project.config({"agents": [{"name": "coder", "commands": ["bash", "ask"]}]})
    with chat(project, script, "--config", rules, "--price", "10,10", *CHECK) as (window, server):
        window.enter("Work.")
        window.wait_for("coder · step 1 · 12.3k context · $0.12")
        assert eventually(lambda: processes_named("sleep\x009631"))
        window.enter("Use tabs.")
        window.wait_for("1 message for the next step")
        window.press("Escape")
        window.wait_for("Your answer?")
        assert not processes_named("sleep\x009631")
        interrupted, skipped, message = server.results
        assert interrupted.endswith("run it again.\nso far")
        assert "did not run" in skipped
        assert message == "Use tabs."

        window.enter("Green")
        assert eventually(lambda: processes_named("sleep\x009632"))
        assert server.results[-1] == "The user answers: Green"
        window.press("C-c")
        window.wait_for("Stopped. A message makes it go on.")
        window.enter("Go on.")
        window.wait_for(DECIDE)
        window.enter("discard")
        window.wait_for("Discarded.")
    assert project.git("status", "--short") == ""


@pytest.mark.slow
def test_with_a_plan_and_confirmation_nothing_changes_until_the_user_says_so(project):
    project.commit(BUGGY)
    script = [bash(FIX), say("I would swap the sign."), editor("view", project / "calc.py"), bash("rm calc.py")]
    with chat(project, [*script, bash(FIX), bash("true")], "--plan", "--confirm", *CHECK) as (window, server):
        window.enter("Fix add.")
        window.wait_for("Run it?")
        window.enter("y")
        window.wait_for("Carry out this plan?")
        assert "may not change" in server.results[-1]
        window.enter("y")
        window.wait_for("command: rm calc.py")
        assert "a - b" in server.results[-1]
        window.enter("No, keep that file")
        window.wait_for("command: sed", times=2)
        assert "declined" in server.results[-2]
        assert server.results[-1] == "No, keep that file"
        window.enter("a")
        window.wait_for("VERIFIED")
        assert server.said()[: len(server.said(1))] == server.said(1)


@pytest.mark.slow
def test_a_plan_survives_an_edit_by_the_user_and_escape_declines_the_whole_reply(project):
    project.commit(BUGGY)
    plan = " ".join(f"step{n}" for n in range(1000))
    script = [say(plan), calls(("bash", {"command": FIX}), ("bash", {"command": "rm calc.py"})), say("I see.")]
    with chat(project, script, "--plan", "--confirm") as (window, server):
        window.enter("Fix add.")
        window.wait_for("Carry out this plan?")
        (project / "notes").write_text("Saved meanwhile")
        window.enter("y")
        window.wait_for("Run it?")
        assert "Objective: Fix add." in server.text()
        assert plan in server.text()
        window.press("Escape")
        window.wait_for("No file was changed.")
        assert "declined" in server.results[-2]
        assert "did not run" in server.results[-1]
        window.enter("Something else.")
        window.wait_for("Carry out this plan?")


@pytest.mark.slow
def test_output_escapes_control_codes_fits_a_narrow_window_and_obeys_no_color(project, monkeypatch):
    project.commit(BUGGY)
    monkeypatch.setenv("NO_COLOR", "1")
    attack = "\x1b]2;taken\x07\x1b[2J"
    script = [bash(f"printf '\\033]2;taken\\007' | tee note; {FIX}"), say(f"{attack} " + "streamed words " * 9)]
    with chat(project, script, *CHECK, width=40) as (window, _):
        window.enter("Fix it.")
        window.wait_for(DECIDE)
        shown = window.screen(colours=True)
        assert window.tmux("display", "-p", "#{pane_title}").strip() != "taken"
    assert r"\x1b]2;taken\x07\x1b[2J" in shown
    assert not re.search(r"\x1b\[(3[0-8]|9[0-7])", shown)
    assert shown.count("streamed") == shown.count("words") == 9
    assert all(line.endswith("│") for line in shown.splitlines() if line.startswith("│"))


@pytest.mark.slow
def test_a_closed_terminal_keeps_the_work_and_leaves_no_process(project):
    project.commit(BUGGY)
    with chat(project, [bash(f"{FIX}; sleep 9633")]) as (window, server):
        window.enter("Fix it.")
        assert eventually(lambda: processes_named("sleep\x009633"))
    assert eventually(lambda: not processes_named(server.url))
    assert not processes_named("sleep\x009633")
    result = json.loads(project.cli("show", "--json").out)
    assert result["stop_reason"] == "interrupted"
    assert result["files"] == ["calc.py"]


def test_without_a_terminal_the_error_points_to_run(project):
    done = project.cli("--plan")
    assert done.returncode == 2
    assert "autodev run" in done.err


@pytest.mark.slow
def test_the_user_is_asked_about_a_changed_test_and_yes_accepts_it_with_no_model(project):
    project.commit({"value": "1\n", "tests/check.sh": "grep -q 1 value\n"})
    script = [bash("sed -i s/1/2/ value tests/check.sh"), say("Done."), say("You asked for 2.")]
    with chat(project, script, "--check", "sh tests/check.sh") as (window, server):
        window.enter("Make it 2.")
        window.wait_for("Are the changed tests right?")
        assert re.search(r"grep -q 1 value +\| grep -q 2 value", window.screen())
        window.enter("y")
        window.wait_for("as expected")
        window.wait_for(DECIDE)
        assert len(server.requests) == 3


@pytest.mark.slow
def test_an_earlier_run_is_resumed_with_another_model_and_rebased_at_a_conflict(project):
    project.commit(BUGGY).write({".env": "KEY=secret", "calc.env": "KEY=secret"})
    project.run(bash(FIX), say("It **adds**."), objective="Fix add.", checks=CHECK[1:])
    project.write({"calc.py": "def add(a, b):\n    return int(a - b)\n"})
    script = [bash("git show HEAD:calc.py | tr - + >calc.py"), say("Settled."), say("# Answer\n\nIt is `right`.")]
    with chat(project, script) as (window, server):
        window.enter("/resume")
        window.wait_for("Which run?")
        window.enter("1")
        window.wait_for("| It adds.")
        window.enter("/model nowhere:a")
        window.wait_for("nowhere", times=2)
        window.enter("/model chat:Other")
        window.enter("/apply")
        window.wait_for("Have the agent merge it with your changes?")
        window.enter("y")
        window.wait_for("VERIFIED", times=2)
        assert "with conflicts in calc.py" in window.screen()
        assert server.requests[0]["model"] == "Other"

        window.press("-l", "Is @calc")
        window.wait_for("test_calc.py")
        assert "calc.env" not in window.screen().partition("> Is @calc")[2]
        window.press("Tab", "Enter")
        window.enter("right?")
        window.wait_for("VERIFIED", times=3)
        assert "Is @calc.py right?" in server.text()
        assert "| Answer\n  |\n  | It is right." in window.screen()
        window.enter("/apply")
        window.wait_for("Applied to 1 file")
    assert (project / "calc.py").read_text().endswith("int(a + b)\n")


@pytest.mark.slow
def test_a_rebase_that_leaves_nothing_of_the_patch_says_how_to_get_it_back(project):
    run_id = project.commit(BUGGY).run(bash(FIX), checks=CHECK[1:]).record.id
    project.write({"calc.py": "def add(a, b):\n    return int(a - b)\n"})
    with chat(project, [bash("git checkout HEAD calc.py")]) as (window, _):
        window.enter(f"/resume {run_id}")
        window.enter("/rebase")
        window.wait_for("Nothing is left of the patch.")
        assert "No file was changed" not in window.screen()


@pytest.mark.slow
def test_an_applied_run_that_has_gone_on_can_be_applied_again(project):
    story = project.commit(BUGGY).run(bash(FIX), checks=CHECK[1:])
    project.cli("apply")
    story.resume(bash("echo '# sums' >>calc.py"), message="Add a comment.")
    with chat(project, []) as (window, _):
        window.enter(f"/resume {story.record.id}")
        window.enter("/apply")
        window.wait_for("Applied to 1 file")
        assert "/apply adds the work that came since" in window.screen()
        window.enter("/apply")
        window.wait_for("No patch is waiting.")
    assert (project / "calc.py").read_text().endswith("a + b\n# sums\n")
