import json
import re

import pytest

from autodev.core.errors import UsageError
from autodev.runs.request import RunRequest
from autodev.runs.settings import layered_settings, with_model
from support.project import BUGGY, FIX, model
from support.script import bash
from support.server import ModelServer


@pytest.fixture
def settings(project, tmp_path):
    def layered(own="", repository="", config=None, **flags):
        folder = tmp_path / "config/autodev"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.yaml").write_text(own)
        project.write({"autodev.yaml": repository})
        options = RunRequest("Work", overrides=flags, config=config and project.config(config))
        return with_model(layered_settings(project.path, options, layered.notes.append), layered.notes.append)

    layered.notes = []
    return layered


def names(settings):
    return [agent.name for agent in settings.agents]


def test_each_layer_outranks_the_one_below(settings):
    own = "model: chat:x\npreset: team\nchecks: [own]\nlimits: {steps: 90, minutes: 5}\ncommands: {lint: a, build: b}"
    found = settings(own, "checks: [theirs]\nlimits: {steps: 50}\ncommands: {lint: c}")
    assert names(found) == ["developer", "reviewer"]
    assert found.checks == ("theirs",)
    assert found.max_steps == 50
    assert found.max_minutes == 5
    assert found.commands == {"lint": "c", "build": "b"}
    theirs = "agents: [{name: solo}]\nlimits: {steps: 50}"
    assert names(settings(own, theirs)) == ["solo"]
    found = settings(own, theirs, preset="testgen", max_steps=500)
    assert names(found) == ["tester"]
    assert found.max_steps == 500
    assert settings(own, "checks: [theirs]\nmodel: chat:y", config="preset: swe").checks == ("own",)
    assert settings(model="local:x.gguf").preset == "paper"


def test_a_repository_can_lower_a_limit_and_not_raise_it(settings):
    found = settings(
        "limits: {tokens: 9}", "limits: {steps: 999, tokens: 99, cost_usd: 99, minutes: 3}", model="chat:x"
    )
    assert found.max_steps == 250
    assert found.max_tokens == 9
    assert (found.max_cost) is None
    assert found.max_minutes == 3
    assert "cannot raise limits.steps above 250" in settings.notes[0]


@pytest.mark.parametrize(
    "grant",
    [
        "model: chat:x",
        "base_url: http://127.0.0.1:1",
        "price: {input: 0, output: 0}",
        "summarizer: chat:x",
        "remote: other",
        "sandbox: none",
        "agents: [{name: a, model: 'chat:x'}]",
        "agents: [{name: a, base_url: 'http://127.0.0.1:1'}]",
        "agents: [{name: a, git: [push]}]",
    ],
)
def test_a_repository_cannot_grant_itself_anything(settings, grant):
    with pytest.raises(UsageError, match=r"autodev.yaml:2: a repository cannot set this.*autodev trust"):
        settings(repository=f"checks: [a]\n{grant}", model="chat:x")
    assert settings(config=grant, model="chat:x").agents


def test_a_server_and_a_price_do_not_pass_to_another_model(settings):
    agents = "[{name: a, commands: [stop]}, {name: b, model: 'chat:y'}, {name: c, model: 'openai:z'}]"
    found = settings(f"agents: {agents}\nprice: {{input: 1, output: 1}}", model="chat:x", base_url="http://127.0.0.1:1")
    choices = [found.model_of(agent) for agent in found.agents]
    assert [(bool(c.base_url), bool(c.price)) for c in choices] == [(True, True), (True, False), (False, False)]
    assert settings("agents: [{name: a, model: 'chat:own'}]").model == "chat:own"


def test_a_rules_file_that_is_a_link_out_of_the_repository_is_not_read(project, tmp_path):
    (tmp_path / "decoy").write_text("secret: 1")
    (project / "autodev.yaml").symlink_to(tmp_path / "decoy")
    with pytest.raises(UsageError, match="not a file of the repository's"):
        project.run()


def test_trust_covers_one_exact_content(project):
    with ModelServer([bash(FIX)]) as server:
        rules = f"model: chat:mock\nbase_url: {server.url}\n"
        project.commit(BUGGY | {"autodev.yaml": rules})
        assert project.cli("run", "Fix").returncode == 2
        assert server.requests == []
        assert f"line 2: base_url: {server.url}" in project.cli("trust").out
        assert project.cli("run", "Fix").returncode == 0
        assert "changed since you trusted it" in project.write({"autodev.yaml": rules + "#"}).cli("run", "Fix").err
        project.write({"autodev.yaml": rules}).cli("trust", "--revoke")
        assert project.cli("run", "Fix").returncode == 2


def test_wrong_rules_exit_2_before_any_model_call(project):
    with ModelServer() as server:
        done = project.write({"autodev.yaml": "\nchekcs: [a]"}).cli("run", "Fix", *model(server), "--json")
    assert done.returncode == 2
    assert server.requests == []
    assert project.cli("runs", "--json").out == "[]\n"
    assert json.loads(done.out)["error"] == 'autodev.yaml:2: unknown key "chekcs". Did you mean "checks"?'


def test_init_writes_rules_that_need_no_trust_and_whose_examples_work(project, settings):
    assert "python3 -m pytest" in project.commit(BUGGY).cli("init").out
    written = (project / "autodev.yaml").read_text()
    assert project.cli("init").returncode == 2
    assert (project / "autodev.yaml").read_text() == written
    assert settings(repository=written, model="chat:x").checks == ()
    uncommented = re.sub(r"^# (?!preset)(?=\w+:|  )", "", written, flags=re.MULTILINE)
    assert settings(config=uncommented).checks == ("python3 -m pytest -q --tb=short",)
    assert names(settings(config=uncommented)) == ["developer", "reviewer"]
