"""The `bash` tool, on every back end."""

import re
import secrets
import signal

import pytest

from support.engines import with_no_sandbox_too
from support.machine import eventually, processes_named
from support.script import bash

OK = "[exit code 0]\nok"


pytestmark = with_no_sandbox_too


@pytest.fixture
def run(backend, project):
    return project.commit({"sub/file": ""}).run


def test_directory_variables_and_functions_carry_over(run):
    story = run(bash("cd sub; A=1; export B=2; f() { echo 3; }"), bash('echo "${PWD##*/} $A $B $(f)"'))
    assert story.results == ["[exit code 0]", "[exit code 0]\nsub 1 2 3"]


def test_both_streams_and_the_exit_code_are_reported(run):
    assert run(bash("echo out; printf err >&2; (exit 42)")).results == ["[exit code 42]\nout\nerr"]


def test_s1_nothing_waits_for_input_an_editor_or_a_pager(run):
    waiting = ["cat", "read x", "echo x > new; git add new; git commit", "git -p log", "python3", "cat /dev/tty"]
    story = run(*(bash(command, timeout=30) for command in waiting), bash("echo ok"))
    assert not any("Timed out" in result for result in story.results)
    assert "empty commit message" in story.results[2]
    assert story.results[-1] == OK


def test_s2_a_background_job_returns_at_once_and_dies_with_the_run(run):
    name = f"job-{secrets.token_hex(6)}"
    loop = f"(exec -a {name} bash -c 'while :; do echo x; sleep 0.05; done') &"
    story = run(bash(loop), bash("sleep 0.3; jobs -r | wc -l"), bash("echo ok"))
    assert re.search(r"^1$", story.results[1], re.MULTILINE)
    assert re.search(r"^ok$", story.results[2], re.MULTILINE)
    assert eventually(lambda: not processes_named(name))


def test_output_between_commands_is_kept_apart_and_short(run):
    def later():
        assert eventually(lambda: processes_named(name))
        return bash("echo ok")

    name = f"job-{secrets.token_hex(6)}"
    story = run(bash(f"(sleep 0.3; seq 5000; exec -a {name} sleep 99) &"), later)
    assert story.results[1].startswith(OK + "\n[Meanwhile, background jobs printed:]\n1\n")
    assert len(story.results[1]) < 600


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("exit 7", 7),
        ("set -euo pipefail; false; echo never", 1),
        ("kill -9 $$", 137),
        ("exec true", 0),
        ("kill -9 0", 137),
    ],
)
def test_s3_a_shell_that_ends_gives_its_status_and_is_restarted_where_it_was(run, command, code):
    story = run(bash("cd sub; export A='o\nk'; sleep 99 &"), bash(command), bash('echo "$A" | tr -d "\n"; ls'))
    assert story.results[1].startswith(f"[exit code {code}] [The shell was restarted")
    assert story.results[2] == "[exit code 0]\nokfile"


def test_s3_errexit_does_not_outlast_its_command(run):
    story = run(bash("set -euo pipefail"), bash("false"), bash("echo ok"))
    assert story.results == ["[exit code 0]", "[exit code 1]", OK]


def test_a_shell_that_died_between_commands_runs_the_next_one_once(run):
    def later():
        assert eventually(lambda: processes_named(name))
        return bash("echo ok >> log; cat log")

    name = f"job-{secrets.token_hex(6)}"
    story = run(bash(f"(sleep 0.2; kill -9 $$; exec -a {name} sleep 99) &"), later)
    assert story.results[1].startswith("[exit code 0] [The shell was restarted")
    assert story.results[1].endswith("]\nok")


def test_s4_a_large_heredoc_is_byte_exact(run, project):
    text = "\tit's a line! !! $HOME `x` \\n żółw\n" * 9000
    run(bash(f"cat > big <<'EOF'\n{text}EOF")).record.apply()
    assert (project / "big").read_bytes() == text.encode()


@pytest.mark.parametrize(
    "broken", ["echo 'open", 'echo "open', "echo $(open", "if true; then", "echo `open", "echo ${", "[[ a", ")"]
)
def test_s4_a_syntax_error_is_prompt(run, broken):
    story = run(bash(broken, timeout=30), bash("echo ok"))
    assert re.search("unexpected|syntax error", story.results[0])
    assert story.results[1] == OK


def test_s5_long_output_keeps_its_ends_and_is_saved_up_to_the_cap(run):
    story = run(bash("seq 5000000; false"), bash("wc -c < ${TMPDIR:-/tmp}/output-*.txt"))
    assert story.results[0].startswith("[exit code 1]\n1\n")
    assert story.results[0].endswith("\n5000000")
    assert re.search(r"38,8\d\d,\d\d\d bytes omitted. The first 16 MB are in /\S+/output-\w+.txt", story.results[0])
    assert len(story.results[0]) < 16_500
    assert story.results[1] == f"[exit code 0]\n{16 * 2**20}"


def test_the_whole_of_a_cut_output_can_be_read(run):
    story = run(bash("seq 20000"), bash("seq 20000 | cmp - ${TMPDIR:-/tmp}/output-*.txt && echo ok"))
    assert "The whole output is in" in story.results[0]
    assert story.results[1] == OK


@pytest.mark.parametrize(
    "meddling",
    [
        "exec >/dev/null 2>&1",
        "exec 0<&- 1>&- 2>&-",
        "exec 87>/dev/null 3>&1 10>&1",
        "PS1=x; PROMPT_COMMAND=",
        "python3 -m venv --without-pip /${TMPDIR:-tmp}/v && . /${TMPDIR:-tmp}/v/bin/activate",
        "printf() { :; }; eval() { :; }; IFS=o; PATH=",
        "shopt -s expand_aliases; alias builtin=false printf=false",
        "set -C -f -o posix; umask 777; trap '' INT TERM",
        "mkdir gone; cd gone; rmdir ../gone",
        "break; continue; return",
        "cat <<EOF\nunfinished",
    ],
)
def test_s6_the_next_command_works_whatever_the_last_one_did(run, meddling):
    assert run(bash(meddling), bash("echo ok", timeout=30)).results[1] == OK


def test_tracing_shows_only_the_command(run):
    assert run(bash("set -xv"), bash("echo ok")).results[1] == "[exit code 0]\necho ok\n++ echo ok\nok"


def test_s7_a_timeout_kills_what_the_command_started_and_spares_earlier_jobs(run):
    def count():
        counts.extend(len(processes_named(f"{name}-{kind}")) for kind in ("earlier", "doomed"))
        return bash("echo $A")

    name, counts = f"job-{secrets.token_hex(6)}", []
    earlier = f"export A=ok; (exec -a {name}-earlier sleep 99) &"
    daemon = f"(env -i setsid bash -c 'exec -a {name}-doomed sleep 999' &)"
    story = run(bash(earlier), bash(f"echo partial; {daemon}; (exec -a {name}-doomed sleep 999)", timeout=1), count)
    assert story.results[1].startswith("[Timed out after 1 seconds")
    assert "]\npartial" in story.results[1]
    assert counts == [1, 0]
    assert story.results[2] == OK


@pytest.mark.parametrize("stall", ["while :; do :; done", "kill -STOP $$", "set -n", "yes"])
def test_a_stalled_shell_is_replaced(run, stall):
    story = run(bash(stall, timeout=0.5), bash("echo ok"))
    assert "Timed out" in story.results[0]
    assert story.results[1] == OK


def test_a_command_that_holds_the_pipes_lock_still_times_out(run):
    program = "import os, socket; idle = socket.socketpair(); os.sendfile(1, idle[0].fileno(), None, 9)"
    story = run(bash(f"(sleep 0.2; echo x) & timeout 30 python3 -c 'print(1, flush=True); {program}'", timeout=1))
    assert story.results[0].startswith(("[Timed out", "[exit code 1]"))  # older kernels refuse such a sendfile


def test_commands_get_their_own_signals_even_if_autodev_ignores_them(run):
    earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        story = run(bash("python3 -c 'import signal; signal.raise_signal(signal.SIGINT)'"))
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert "KeyboardInterrupt" in story.results[0]


def test_binary_output_and_nul_are_survived(run):
    story = run(bash(r"printf 'a\377\036\0b'"), bash("echo \0"), bash("echo ok"))
    assert story.results[0] == "[exit code 0]\na\ufffd\x1e\0b"
    assert "NUL" in story.results[1]
    assert story.results[2] == OK
