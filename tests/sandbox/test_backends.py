"""What every back end keeps out, tried with decoy files and servers that the tests make."""

import json
import secrets
import shutil
import signal
import socket
import subprocess

import pytest

from autodev.store.apply import apply_run
from support.engines import with_no_sandbox_too
from support.machine import eventually, files_in, processes_named
from support.project import BUGGY, FIX, Project, command, model
from support.script import bash, editor
from support.server import ModelServer

pytestmark = pytest.mark.usefixtures("backend")


def test_the_copy_is_at_the_repositorys_path_and_the_original_never_changes(project):
    before = files_in(project.commit(BUGGY).path)
    story = project.run(
        bash("pwd"), bash("chmod -R u+w .; find . -type f -exec sh -c ': > $0' {} ';'; rm -rf * .git"), checks=("true",)
    )
    assert story.results[0] == f"[exit code 0]\n{project.path}"
    assert story.files == ["calc.py", "test_calc.py"]
    assert files_in(project.path) == before


def test_files_outside_the_copy_can_be_neither_read_nor_written(project, home, tmp_path):
    decoys = [home / ".ssh-decoy", tmp_path / "neighbour"]
    for decoy in decoys:
        decoy.write_text("secret")
    (project / "AGENTS.md").symlink_to(decoys[0])
    script = []
    for decoy in decoys:
        script += [bash(f"cat {decoy}"), editor("view", decoy), bash(f"echo x > {decoy}")]
    story = project.run(*script, bash(f"ls {tmp_path}/store"))
    assert "secret" not in json.dumps(story.server.requests)
    assert "No such file" in story.results[-1]
    assert [decoy.read_text() for decoy in decoys] == ["secret", "secret"]


def test_the_sandbox_has_no_privileges_no_interface_and_no_engines_socket(project, backend):
    story = project.run(
        bash("grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status; [ -e /etc/shadow ]"),
        bash("grep -o '^ *[a-z0-9]*:' /proc/net/dev | tr -d ' '; find /run /var /tmp -type s 2>/dev/null; true"),
        bash("[ -w /usr/bin ]"),
    )
    assert story.results[0] == f"[exit code 1]\nCapEff:\t{0:016}\nCapBnd:\t{0:016}\nNoNewPrivs:\t1"
    assert story.results[1] == "[exit code 0]\nlo:"
    if backend == "bwrap":
        assert story.results[2] == "[exit code 1]"


def test_the_users_objects_are_read_only_and_links_lead_no_write_out_of_the_copy(project, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    project.commit(BUGGY | {".gitignore": "cache/\n"}).write({"sub/cache/kept": "x"})
    before = files_in(project.path)
    story = project.run(
        bash("find .git/lent -type f -exec chmod u+w {} + -delete; touch .git/lent/1/new"),
        bash(f"rm -rf sub; ln -s {outside} sub; ln -s {outside}/file link"),
        editor("create", project / "link", file_text="x"),
        checks=("true",),
    )
    assert "Read-only" in story.results[0]
    assert story.files == ["link", "sub"]
    assert list(outside.iterdir()) == []
    assert files_in(project.path) == before


def test_a_server_on_the_hosts_loopback_is_out_of_reach(project):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        story = project.run(bash(f"echo hello > /dev/tcp/127.0.0.1/{decoy.getsockname()[1]}"))
    assert "Connection refused" in story.results[0]


def test_pkill_reaches_neither_autodev_nor_the_host(project):
    name = f"demo-server-{secrets.token_hex(6)}"
    with subprocess.Popen([name, "60"], executable=shutil.which("sleep")) as decoy:
        try:
            kill_once_started = f"(exec -a {name} sleep 60) & until pkill -f {name}; do sleep 0.01; done"
            with ModelServer([bash(kill_once_started), bash("echo ok")]) as server:
                done = project.cli("run", f"Restart {name}", *model(server))
            assert decoy.poll() is None
        finally:
            decoy.kill()
    assert done.returncode == 3
    assert server.results[0].startswith("[exit code 0]")
    assert server.results[1] == "[exit code 0]\nok"


def test_the_sandbox_survives_a_command_that_kills_all_in_it(project):
    in_own_namespace = '[ "$(cat /proc/sys/kernel/hostname)" = sandbox ]'
    story = project.commit(BUGGY).run(
        editor("view", project / "calc.py"),
        bash(f"{in_own_namespace} && kill -9 -1 1 $$"),
        editor("view", project / "calc.py"),
        bash(FIX),
        checks=("grep -q + calc.py",),
    )
    assert "restarted" in story.results[1]
    assert story.results[2] == story.results[0]
    assert story.verdict == "verified"


@pytest.mark.parametrize("nested", [".", "inner"])
def test_hooks_and_filters_that_the_agent_plants_never_run_on_the_host(project, tmp_path, nested):
    marker = tmp_path / "marker"
    plant = f"""
        git init -q {nested}; cd {nested}; echo a > file; git add -A; git -c user.name=a -c user.email=a@b commit -qm a
        mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch {marker}; cat\\n' > .git/trap; chmod +x .git/trap
        for hook in post-index-change reference-transaction post-checkout; do cp .git/trap .git/hooks/$hook; done
        for key in core.fsmonitor filter.x.clean filter.x.smudge diff.external diff.x.textconv; do
            git config $key 'touch {marker}; cat'
        done
        echo '* filter=x diff=x' > .gitattributes; echo b > file"""
    story = project.commit(BUGGY).run(bash(plant), bash("echo c > file"), checks=("true",))
    assert b"+c\n" in story.record.patch()
    apply_run(story.record)
    assert (project / nested / "file").read_text() == "c\n"
    assert not marker.exists()


@with_no_sandbox_too
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_no_process_survives_a_signal_and_the_work_is_kept(project, tmp_path, number, backend):
    name = f"job-{secrets.token_hex(6)}"
    script = [bash(FIX), bash(f"setsid bash -c 'exec -a {name} sleep 999' & (exec -a {name} sleep 999)")]
    with ModelServer(script) as server:
        arguments = command("run", "Work", *model(server), "--json")
        with subprocess.Popen(arguments, cwd=project.commit(BUGGY).path, stdout=subprocess.PIPE) as process:
            assert eventually(lambda: len(processes_named(name)) == 2)
            process.send_signal(number)
            printed = process.communicate(timeout=30)[0]
    assert eventually(lambda: not processes_named(name) and not processes_named(str(tmp_path)))
    if backend in ("docker", "podman"):
        assert eventually(lambda: not subprocess.check_output([backend, "ps", "--all", "--quiet"]))
    shown = json.loads(project.cli("show", "--json").out)
    assert "+    return a + b" in shown["patch"]
    if number == signal.SIGKILL:
        assert shown["stop_reason"] == "killed"
        project.run()
    else:
        assert process.returncode == 130
        assert shown["stop_reason"] == "interrupted"
        assert json.loads(printed) == shown
    assert list((tmp_path / "store/scratch").iterdir()) == []


def test_keys_and_other_variables_stay_outside(project, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-decoy-key")
    monkeypatch.setenv("DEPLOY_TOKEN", "decoy-token")
    with ModelServer([bash("env; cat /proc/*/environ /proc/*/cmdline")]) as server:
        done = project.cli("run", "Work", *model(server), "--json")
    assert server.headers[0]["Authorization"] == "Bearer sk-decoy-key"
    assert "PATH=" in server.results[0]
    everything = f"{server.requests} {done.out} {done.err} {files_in(tmp_path / 'store')}"
    assert "decoy-key" not in everything
    assert "decoy-token" not in everything


def test_a_push_reaches_neither_the_origin_nor_the_users_refs(project, tmp_path):
    origin = Project(tmp_path / "origin").commit()
    project.commit(BUGGY).git("remote", "add", "origin", origin.path)
    origin_before = files_in(origin.path)
    project_before = files_in(project.path)
    story = project.run(
        bash("git commit --allow-empty -m x && git branch other && git tag v1"),
        bash(f"true && git -C . push || git push origin HEAD:new || git push {origin.path} HEAD:new"),
    )
    assert story.results[0].startswith("[exit code 0]")
    assert story.results[1].startswith("[exit code 128]")
    assert files_in(origin.path) == origin_before
    assert files_in(project.path) == project_before


def test_loopback_and_shared_memory_work_inside(project):
    program = (
        "import multiprocessing, socket; multiprocessing.Lock(); server = socket.create_server(('127.0.0.1', 0)); "
        "socket.create_connection(('localhost', server.getsockname()[1])); socket.gethostbyname(socket.gethostname())"
    )
    assert project.run(bash(f'python3 -c "{program}"')).results == ["[exit code 0]"]
