"""The command line, from its arguments to its output and exit code."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from support.machine import files_in, processes_named
from support.project import BUGGY, FIX, Project, command, model
from support.script import Http, bash, say
from support.server import ModelServer

KEYS = {
    "run_id",
    "verdict",
    "summary",
    "report",
    "stop_reason",
    "error",
    "patch",
    "files",
    "steps",
    "usage",
    "cost_usd",
    "evidence",
    "attempts",
}
EVIDENCE = {"checks", "fixed", "broken", "still_failing", "changed_tests", "flaky", "new_tests", "notes", "targets"}
EVIDENCE |= {"unbuilt_before", "passing_before", "lines_not_run", "scratch_files", "messages", "rewritten"}
EVIDENCE |= {"not_run", "lint_findings", "acceptance"}
CHECK = ("--check", "grep -q + calc.py")


def run(project, script, *arguments, stdin=b""):
    """Run `autodev run` against a mock model. The arguments may name another model."""
    with ModelServer(script) as server:
        model_flags = ["--base-url", server.url] if "--model" in arguments else model(server)
        done = project.cli("run", *model_flags, *arguments, stdin=stdin)
    done.server = server
    return done


def in_terminal(project, *arguments, on_output=lambda shown: None):
    """Return all that a command writes to a terminal. `on_output` gets what it has written so far, as that grows."""
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "NO_COLOR": ""}
    with subprocess.Popen(command(*arguments), cwd=project.path, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(reader, 65536):
                shown += chunk
                on_output(shown)
    os.close(reader)
    return shown.decode()


def test_run_then_read_list_apply_and_undo(project):
    original = files_in(project.commit(BUGGY).path)
    done = run(project, [bash(FIX), say("Fixed the sign.")], "Fix add")
    assert done.returncode == 0
    assert done.out.lstrip().startswith("VERIFIED")
    assert "Step 2 (" in done.err
    assert f"bash {FIX}" in done.err
    assert "\x1b" not in done.out + done.err
    assert files_in(project.path) == original

    assert "+    return a + b\n" in project.cli("diff").out
    shown = project.cli("show").out
    for part in ("Fix add", FIX, "Fixed the sign.", "VERIFIED"):
        assert part in shown
    assert project.cli("apply").returncode == 0
    assert "a + b" in (project / "calc.py").read_text()
    assert project.cli("runs").out.splitlines()[1].split()[3:] == ["verified", "applied", "Fix", "add"]
    assert project.cli("apply", "--undo").returncode == 0
    assert files_in(project.path) == original


def test_json_is_one_object_that_show_repeats(project):
    result = json.loads(run(project.commit(BUGGY), [bash(FIX)], "Fix add", "--json", *CHECK).out)
    assert set(result) == KEYS
    assert set(result["evidence"]) == EVIDENCE
    assert result["verdict"] == "verified"
    assert result["files"] == ["calc.py"]
    assert result["steps"] == 2
    assert result["cost_usd"] is None
    assert result["patch"] == project.cli("diff", result["run_id"]).out
    assert json.loads(project.cli("show", result["run_id"][-6:], "--json").out) == result


def test_events_streams_the_log(project, tmp_path):
    done = run(project, [bash("true")], "Work", "--events")
    assert done.out == next(tmp_path.glob("store/runs/*/events.jsonl")).read_text()


@pytest.mark.parametrize(
    ("script", "arguments", "code", "reason", "message"),
    [
        ([Http(401, "{}")], ["Work"], 5, "model_error", "401"),
        ([bash("true")], ["Work", "--max-steps", "1"], 4, "step_limit", "--max-steps"),
        ([], ["Work", "--max-step", "1"], 2, "usage_error", "--max-steps"),
        ([], ["Work", "--max-steps", "0"], 2, "usage_error", "--max-steps"),
        ([], ["Work", "-C", "nowhere"], 2, "usage_error", "nowhere is not a folder"),
        ([], ["Work", "-C", ".."], 2, "usage_error", "stored inside the repository"),
        ([], ["Work", "--model", "caht:x"], 2, "usage_error", 'Did you mean "chat"?'),
        ([], ["Work", "--model", ""], 2, "usage_error", "No model was given"),
        ([], ["Work", "--preset", "papr"], 2, "usage_error", 'Did you mean "paper"?'),
        ([], ["Work", "--sandbox", "chroot"], 2, "usage_error", "auto, bwrap, docker, podman, none"),
        ([], ["Work", "--sandbox", "bwrap", "--image", "a"], 2, "usage_error", "takes no image"),
        ([], ["Work", "--allow-host", "http://a.test"], 2, "usage_error", "is not a host"),
        ([], ["Work", "--check", " "], 2, "usage_error", "would always pass"),
        ([], ["Work", "--check", "echo 'open"], 2, "usage_error", "not valid bash: unexpected EOF"),
        ([], ["Work", "--events"], 2, "usage_error", "Choose one"),
        ([], ["-"], 2, "usage_error", "The objective is empty"),
    ],
)
def test_on_failure_the_exit_code_the_json_and_the_message_agree(project, script, arguments, code, reason, message):
    done = run(project, script, *arguments, "--json")
    result = json.loads(done.out)
    assert done.returncode == code
    assert result["stop_reason"] == reason
    assert result["verdict"] == "unverified"
    assert set(result) == KEYS
    assert set(result["evidence"]) == EVIDENCE
    assert message in done.err


@pytest.mark.parametrize("arguments", [["-"], []])
def test_the_objective_can_come_on_standard_input_as_windows_saves_it(project, arguments):
    done = run(project, [], *arguments, stdin="\ufeff\r\nFix żółw\r\nnow\r\n\r\n".encode())
    assert done.server.requests[0]["messages"][1]["content"].startswith("Objective: Fix żółw\nnow\n\nThe repository")


def test_an_objective_past_the_limit_is_refused(project):
    assert "over 1 MB" in run(project, [], "-", stdin=b"x" * (2**20 + 1)).err


def test_a_pipe_that_nobody_closes_is_not_waited_for(project):
    with ModelServer([bash("cat")]) as server:
        arguments = command("run", "Work", *model(server))
        with subprocess.Popen(arguments, cwd=project.path, stdin=subprocess.PIPE) as process:
            assert process.wait(timeout=60) == 3


@pytest.mark.parametrize(("edit", "code", "source"), [(FIX, 0, "a + b"), ("sed -i s/-/*/ calc.py", 1, "a - b")])
def test_apply_flag_applies_only_on_exit_0(project, edit, code, source):
    done = run(project.commit(BUGGY), [bash(edit)], "Fix add", "--apply", "--json", *CHECK)
    assert done.returncode == code
    assert json.loads(done.out)["files"] == ["calc.py"]
    assert source in (project / "calc.py").read_text()


def test_apply_flag_does_not_exit_0_on_a_conflict(project):
    def meanwhile():
        project.write({"calc.py": "rewritten\n"})
        return bash(FIX)

    done = run(project.commit(BUGGY), [meanwhile], "Fix add", "--apply", "--json", *CHECK)
    assert done.returncode == 1
    assert json.loads(done.out)["stop_reason"] == "apply_failed"
    assert (project / "calc.py").read_text() == "rewritten\n"


def test_apply_flag_holds_back_a_patch_that_discards_uncommitted_work(project):
    before = files_in(project.commit({"a": "1", **BUGGY}).write({"a": "2", "notes": "mine"}).path)
    done = run(project, [bash(f"git reset --hard HEAD~; {FIX}")], "Fix add", "--apply", *CHECK)
    assert done.returncode == 1
    assert files_in(project.path) == before
    assert "discards your uncommitted work in a, notes" in done.err


def test_the_latest_run_is_this_repositorys(project, tmp_path):
    assert "has no runs yet" in project.cli("diff").err
    project.run(bash("touch first"))
    project.run(bash("touch second"))
    Project(tmp_path / "other").run(bash("touch third"))
    assert project.cli("diff").out.startswith("diff --git a/second")
    assert len(json.loads(project.cli("runs", "--json").out)) == 2
    assert len(json.loads(project.cli("runs", "--json", "--all").out)) == 3
    assert 'no run "../x"' in project.cli("show", "../x").err


def test_a_store_that_cannot_be_used_is_explained(project, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for home in (project / "runs", tmp_path / "file"):
        monkeypatch.setenv("AUTODEV_HOME", str(home))
        done = run(project, [], "Work")
        assert done.returncode == 2
        assert "Set AUTODEV_HOME" in done.err


def test_a_repository_that_holds_the_home_folder_is_refused(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.path))
    assert "whole home folder" in run(project, [], "Work").err


@pytest.mark.slow
def test_a_terminal_gets_a_live_display_in_which_outside_text_stays_text(project):
    seconds = 10**7 + os.getpid()  # so that no other test's process has this command line

    def end_the_command_once_it_is_shown(shown):
        if b"Running bash" in shown:
            for process_id in processes_named(f"sleep\0{seconds}"):
                with suppress(ProcessLookupError):
                    os.kill(int(process_id), signal.SIGTERM)

    trick = "\x1b]0;title\x07[red]"
    with ModelServer(
        [bash(f"echo '{trick}' | tee '{trick}'; sleep {seconds}; false", timeout=60), say(trick)]
    ) as server:
        live = in_terminal(project, "run", trick, *model(server), on_output=end_the_command_once_it_is_shown)
    assert "Running bash" in live
    assert "110 tokens" in live
    for shown in (live, *(in_terminal(project, name) for name in ("show", "diff", "runs", "apply"))):
        assert r"\x1b]0;title\x07[red]" in shown
        assert "\x1b]" not in shown


@pytest.mark.slow
def test_a_closed_pipe_does_not_lose_the_run(project):
    with ModelServer([bash(FIX)]) as server:
        arguments = command("run", "Fix add", *model(server), "--events", *CHECK)
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(arguments, cwd=project.commit(BUGGY).path, **streams) as process:
            process.stdout.close()
    assert json.loads(project.cli("show", "--json").out)["verdict"] == "verified"
    assert process.returncode == 0


@pytest.mark.parametrize("arguments", [["run", "--help"], ["runs"]])
def test_quick_commands_import_nothing_heavy(project, arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command(*arguments)[1:]], cwd=project.path, capture_output=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert "click" in imported
    assert not imported & {"openai", "pydantic", "rich", "asyncio", "yaml"}
