"""Decoy secrets, in files and in variables."""

import json

import pytest

from autodev.core.events import Notice
from autodev.store.apply import apply_run
from support.machine import files_in
from support.project import BUGGY, FIX, model
from support.script import bash, editor
from support.server import ModelServer

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\ndecoy-secret\n"
SECRETS = {
    ".env": "A=decoy-secret",
    "api/.env.production": "A=decoy-secret",
    ".env~": "A=decoy-secret",
    "deploy": KEY,
    "local/deploy": KEY,
    "cloud.json": json.dumps({"private_key": KEY}),
    ".npmrc": "//host/:_authToken=decoy-secret",
    "local/deep/server.pem": "Bag Attributes\n" + KEY,
    "local/clone/.git/config": '[remote "origin"]\nurl = https://me:decoy-secret@host/x',
    "local/notes/private.txt": "decoy-secret",
    "dump.sql": "decoy-secret",
}
HARMLESS = {
    ".env.example": "A=",
    "local/deep/ca.pem": "-----BEGIN CERTIFICATE-----",
    "node_modules/x/test.key": "a sample",
    "test_key.py": f'KEY = """\n{KEY.replace("decoy-secret", "sample")}"""',
}


def test_untracked_secrets_cannot_be_read_and_do_not_show_as_deleted(project, backend):
    project.commit(BUGGY | {".gitignore": ".env\nlocal/\n", "tracked.env": "in history"})
    project.write(SECRETS | HARMLESS | {"autodev.yaml": "sandbox: {hide: [notes/, '*.sql', calc.py]}"})
    project.git("remote", "add", "origin", "https://me:decoy-secret@host/x")
    story = project.run(
        bash(f"cat {' '.join(SECRETS)}; grep -rs decoy-secre[t] .; git log -p --all; git config -l"),
        editor("view", project / ".env"),
        bash(f"cat tracked.env {' '.join(HARMLESS)} >/dev/null && echo mine > .env && {FIX}"),
        checks=("! cat .env && grep -q + calc.py",),
    )
    assert "decoy-secret" not in json.dumps(story.server.requests)
    assert story.results[2] == "[exit code 0]"
    assert story.verdict == "verified"
    assert story.files == ["calc.py"]
    notes = " ".join(event.text for event in story.events(Notice))
    assert "Hidden from the agent: " in notes
    assert "Not hidden, as git tracks them: calc.py." in notes
    resumed = story.resume(bash(f"cat {' '.join(SECRETS)}"), message="Look again.")
    assert "decoy-secret" not in json.dumps(resumed.server.requests)
    apply_run(resumed.record)
    assert {name: (project / name).read_text() for name in SECRETS} == SECRETS


def test_what_a_run_already_has_is_not_reported_as_hidden(project):
    first = project.write({"notes": "x"}).run()
    story = first.resume(message="Go on.", hide=("notes",))
    assert [event.text for event in story.events(Notice)] == ["Not hidden, as the run already has them: notes."]


def test_the_user_can_show_a_file_that_is_hidden_by_default(project):
    story = project.write({".env": "A=1"}).run(bash("cat .env"), rules={"sandbox": {"hide": ["!.env"]}})
    assert story.results == ["[exit code 0]\nA=1"]


@pytest.mark.parametrize(
    "section", ["hide: ['!.env']", "env: [HOME]", "network: [a.test]", "network: {setup: [a.test]}", "image: a"]
)
def test_a_repository_cannot_open_the_sandbox_for_itself(project, section):
    with ModelServer() as server:
        process = project.write({"autodev.yaml": f"sandbox:\n  {section}"}).cli("run", "Work", *model(server))
    assert process.returncode == 2
    assert server.requests == []
    assert "autodev.yaml:2: a repository cannot set this for itself" in process.err


def test_named_variables_are_passed_and_their_values_masked(project, backend, tmp_path, monkeypatch):
    for name, value in {"TOKEN": "decoy 'token'\nsecond-line", "OTHER": "decoy-other", "WORD": "snapshot"}.items():
        monkeypatch.setenv(name, value)
    rules = {"sandbox": {"env": ["TOKEN", "WORD", "MODE=production", "UNSET"]}, "checks": ['echo "$TOKEN"; false']}
    with ModelServer([bash('echo ${#TOKEN} "$TOKEN" $MODE $OTHER; echo "$TOKEN" | sed 1d; touch new')]) as server:
        process = project.cli("run", "Work", *model(server), "--config", project.config(rules), "--json")
    assert server.results[0] == "[exit code 0]\n25 [$TOKEN] production\n[$TOKEN]"
    everything = f"{server.requests} {process.out} {process.err} {files_in(tmp_path / 'store')}"
    assert "second-line" not in everything
    assert "UNSET, which is not set" in process.err
    assert json.loads(project.cli("show", "--json").out)["files"] == ["new"]


def test_a_value_that_reaches_the_patch_is_pointed_out(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "decoy-token")
    story = project.run(bash("echo $TOKEN > settings"), variables=("TOKEN",))
    assert "The patch holds the value of TOKEN" in story.events(Notice)[-1].text
