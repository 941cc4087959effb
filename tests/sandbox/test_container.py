"""What is particular to Docker and Podman: images, and an engine that fails."""

import json
import os
import subprocess

import pytest

from autodev.core.events import Notice
from support.project import BUGGY, FIX, command, model
from support.script import bash, calls, editor
from support.server import ModelServer
from support.web import web_server

CHECK = "[[ $(<calc.py) = *+* ]]"


@pytest.mark.parametrize("kind", ["bash-alone", "busybox"])
def test_an_image_needs_only_bash_whatever_its_entry_point(project, engine, kind, timeout_when):
    with web_server({"/page": b"hello"}) as server:
        get = f"exec 5<>/dev/tcp/{server.host.replace(':', '/')}; printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&5; cat <&5"
        story = project.commit(BUGGY).use(
            ("bash", {"command": "type -P python3 git"}),
            ("edit", {"path": "calc.py", "old": "a - b", "new": "a + b"}),
            ("write", {"path": "docs/new/a.md", "content": "text\n"}),
            ("ls", {"path": "docs"}),
            ("grep", {"pattern": "retur+n"}),
            ("bash", {"command": "sleep 99", "timeout": timeout_when(lambda: True)}),
            ("bash", {"command": get}),
            ("write", {"path": "forbidden", "content": "x"}),
            ("stop", {"summary": "Done."}),
            agent={"write": ["*.py", "docs/**"]},
            sandbox=engine.name,
            image=engine.image(kind),
            hosts=(server.host,),
            checks=(CHECK,),
        )
    assert story.verdict == "verified"
    assert story.files == ["calc.py", "docs/new/a.md"]
    assert story.told()[0] == "[exit code 1]"
    assert story.told()[3] == "new/\nnew/a.md"
    assert story.told()[4].endswith("calc.py:2:    return a + b")
    assert story.told()[6].endswith("hello")


def test_an_engine_in_a_virtual_machine_is_reached_without_named_pipes(project, engine, monkeypatch, timeout_when):
    monkeypatch.setattr("autodev.sandbox.backends.container.boot_id", lambda: "another machine's")
    with web_server({"/page": b"hello"}) as server:
        get = f"python3 -c 'import urllib.request as r; print(r.urlopen(\"http://{server.host}/page\").read())'"
        story = project.commit(BUGGY).run(
            bash("export A=1; sleep 99", timeout=timeout_when(lambda: True)),
            bash(f"{get}; echo $B $PPID"),
            editor("str_replace", project / "calc.py", old_str="-", new_str="+"),
            sandbox=engine.name,
            image=engine.image("python"),
            hosts=(server.host,),
            variables=("B=set",),
            checks=(CHECK,),
        )
    assert story.results[1].startswith("[exit code 0]\nb'hello'\nset ")
    assert story.verdict == "verified"


def test_auto_takes_an_engine_where_bubblewrap_fails_and_says_so(project, engine, bwrap_that_refuses, monkeypatch):
    bwrap_that_refuses("--unshare-user", "setting up uid map: Permission denied")
    monkeypatch.setattr("autodev.runs.image.default_image", lambda *_: engine.image("busybox"))
    story = project.run(bash("type -P busybox"))
    assert story.record.settings.sandbox == engine.name
    assert story.results == ["[exit code 0]\n/usr/bin/busybox"]
    assert story.events(Notice)[0].text.startswith(f"Using {engine.name}. bubblewrap cannot make a sandbox here")


def test_a_dockerfile_is_built_with_progress_and_without_the_secrets(project, engine):
    dockerfile = f"FROM {engine.image('busybox')}\nCOPY . /built\nENV FROM_IMAGE=yes\n"
    project.commit({"ci/Dockerfile": dockerfile}).write({".env": "TOKEN=decoy"})
    with ModelServer([bash("echo $FROM_IMAGE; ls -A /built")]) as server:
        done = project.cli("run", "Work", *model(server), "--image", "ci/Dockerfile")
    assert server.results == ["[exit code 0]\nyes\nci"]
    assert "COPY . /built" in done.err
    assert f"sandbox {engine.name}" in done.err


def test_checks_that_run_the_images_copy_of_the_source_are_no_pass(project, engine):
    dockerfile = f"FROM {engine.image('busybox')}\nCOPY . /app\nCOPY bashrc /root/.bashrc\nENV HOME=/root\n"
    project.commit({"Dockerfile": dockerfile, "bashrc": "export APP=/app; echo noise", "src/sum.sh": "echo $((2 + 3))"})
    given = {"image": "Dockerfile", "checks": ("[ $(bash ${APP:-/app}/src/sum.sh) = 5 ]",)}
    story = project.run(bash("sed -i s/+/-/ src/sum.sh; echo $APP"), **given)
    assert story.verdict == "unverified"
    assert "may be running the copy at /app/src/sum.sh" in story.json["summary"]
    if os.getuid() == 0:  # no other user can read /root/.bashrc
        assert story.results[0] == "[exit code 0]\n/app"
    assert project.run(bash("sed -i s/+/-/ src/sum.sh"), **given, workdir="/app").verdict == "failed"


def test_a_devcontainer_is_used_once_it_is_trusted_and_until_it_changes(project, engine):
    description = '\ufeff// A comment\r\n{"build": {"dockerfile": "Dockerfile", "args": {"WORD": "given"},},}\r\n'
    dockerfile = f"FROM {engine.image('busybox')}\nARG WORD\nENV WORD=$WORD\n"
    project.commit({".devcontainer/devcontainer.json": description, ".devcontainer/Dockerfile": dockerfile})
    with ModelServer([bash("echo $WORD")]) as server:
        run = ("run", "Work", *model(server), "--sandbox", engine.name)
        refused = project.cli(*run)
        assert "autodev trust" in refused.err
        assert refused.returncode == 2
        assert project.cli("trust").returncode == 0
        assert project.cli(*run).returncode == 3
        assert server.results == ["[exit code 0]\ngiven"]
        project.write({".devcontainer/Dockerfile": dockerfile + "ENV MORE=1\n"})
        assert project.cli(*run).returncode == 2


@pytest.mark.parametrize("flags_for_folder", [("-C", "/testbed"), ()], ids=["named", "the working folder"])
def test_a_repository_inside_the_image_is_copied_out_and_mounted_back(engine, tmp_path, flags_for_folder):
    def autodev(*arguments):
        return subprocess.run(command(*arguments), cwd=tmp_path, capture_output=True, text=True)

    with ModelServer([bash(f"pwd; cat built; {FIX}")]) as server:
        flags = ("--image", engine.image("repository"), "--check", CHECK, "--json")
        result = json.loads(autodev("run", "Fix", *flags_for_folder, *model(server), *flags).stdout)
    assert result["verdict"] == "verified"
    assert result["files"] == ["calc.py"]
    assert server.results == ["[exit code 0]\n/testbed\nby the image"]
    assert autodev("diff", result["run_id"]).stdout == result["patch"]
    assert "| git apply" in autodev("apply", result["run_id"]).stderr
    assert not list(tmp_path.rglob("mark"))


def test_a_container_is_labelled_and_if_it_dies_the_run_can_be_resumed(project, engine):
    def kill():
        engine("kill", *engine("ps", "--quiet", "--filter=label=autodev.run").split())
        return bash("echo lost")

    story = project.commit(BUGGY).run(bash(FIX), kill, sandbox=engine.name, image=engine.image("busybox"))
    assert story.stop_reason == "sandbox_error"
    assert story.exit_code == 5
    assert story.files == ["calc.py"]
    assert "ended from outside" in story.json["error"]
    assert story.resume(checks=(CHECK,)).verdict == "verified"
    assert engine("ps", "--all", "--quiet") == ""


def test_a_missing_or_unfit_image_is_named_and_the_run_can_be_resumed(project, engine):
    with web_server({}) as registry:
        story = project.commit(BUGGY).run(sandbox=engine.name, image=f"{registry.host}/missing:1", checks=(CHECK,))
    assert story.stop_reason == "sandbox_error"
    assert story.exit_code == 5
    assert story.server.requests == []
    assert "missing:1 is not here, and cannot be pulled" in story.json["error"]
    assert "has no bash" in story.resume(image=engine.image("no-bash")).json["error"]
    assert story.resume(calls(("bash", {"command": FIX})), image=engine.image("busybox")).verdict == "verified"


def test_a_stopped_engine_is_named_and_the_run_can_be_resumed(project):
    story = project.commit(BUGGY).run(sandbox="docker")
    assert story.stop_reason == "sandbox_error"
    assert story.exit_code == 5
    assert story.server.requests == []
    assert story.json["error"].startswith(("Docker does not answer", "Docker is not installed"))
    assert story.resume(bash(FIX), sandbox="bwrap").verdict == "verified"


@pytest.mark.parametrize("text", ["{", "[]", '{"image": 3}', '{"build": {"dockerfile": "missing"}}', "[" * 5000])
def test_a_broken_devcontainer_file_is_named(project, text):
    done = project.write({".devcontainer.json": text}).cli("trust")
    assert done.returncode == 2
    assert "or pass --image" in done.err


def test_git_works_in_a_copy_that_seems_to_be_another_users(project, engine):
    script = bash("GIT_TEST_ASSUME_DIFFERENT_OWNER=1 git log --format=%s")
    story = project.commit().run(script, sandbox=engine.name, image=engine.image("python"))
    assert story.results == ["[exit code 0]\nWork"]


def test_a_devcontainer_gets_only_the_variables_that_trust_has_shown(project, engine, monkeypatch):
    monkeypatch.setenv("SHOWN", "decoy-value")
    words = "${localEnv:SHOWN} ${localEnv:UNSET:default} ${localWorkspaceFolderBasename}"
    build = {"dockerfile": "Dockerfile", "context": "${localWorkspaceFolder}", "args": {"WORDS": words}}
    dockerfile = f"FROM {engine.image('busybox')}\nARG WORDS\nENV WORDS=$WORDS\n"
    project.commit({".devcontainer.json": json.dumps({"build": build}), "Dockerfile": dockerfile})
    untrusted = project.run(bash("echo $WORDS"), sandbox=engine.name, image="./.devcontainer.json")
    assert untrusted.results == ["[exit code 0]\ndefault my project"]
    assert "read these variables of yours: SHOWN, UNSET" in project.cli("trust").out
    trusted = project.run(bash("echo $WORDS"), sandbox=engine.name)
    assert trusted.results == ["[exit code 0]\ndecoy-value default my project"]


def test_the_image_of_a_branch_under_review_gets_none_of_the_users_variables(project, engine, monkeypatch):
    monkeypatch.setenv("SHOWN", "decoy-value")
    build = {"dockerfile": "Dockerfile", "args": {"WORDS": "${localEnv:SHOWN:default}"}}
    dockerfile = f"FROM {engine.image('busybox')}\nARG WORDS\nENV WORDS=$WORDS\n"
    project.commit({".devcontainer.json": json.dumps({"build": build}), "Dockerfile": dockerfile}).cli("trust")
    story = project.run(bash("echo $WORDS"), sandbox=engine.name, goal="review")
    assert story.results == ["[exit code 0]\ndefault"]
