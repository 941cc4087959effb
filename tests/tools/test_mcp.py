import socket
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import pytest

from autodev.core.errors import UsageError
from autodev.core.events import CommandFinished, Notice, PromptSet
from support.machine import eventually, processes_named
from support.project import BUGGY, FIX, MODELS, model
from support.script import bash, calls, say
from support.server import ModelServer

SERVER = [sys.executable, str(Path(__file__).parents[1] / "support/mcp_server.py")]


def rules(*granted, **server):
    server = server if {"url", "command"} & set(server) else {"command": [*SERVER, "stdio"], **server}
    return {"mcp": [{"name": "kit", **server}], "agents": [{"name": "developer", "commands": ["bash", *granted]}]}


def uses(*pairs):
    return calls(*((f"kit__{name}", arguments) for name, arguments in pairs))


@pytest.mark.slow
def test_a_servers_tools_are_commands_and_its_secrets_stay_out_of_the_log(project, monkeypatch):
    monkeypatch.setenv("KIT_KEY", "very-secret")
    monkeypatch.setenv("OTHER_KEY", "also-secret")
    asked = [("add", {"a": 2, "b": 3}), ("add", {"a": "x"}), ("flood", {}), ("picture", {})]
    asked += [("show_variable", {"name": name}) for name in ("KEY", "OTHER_KEY")]
    story = project.commit().run(uses(*asked), model=MODELS[0], rules=rules("kit.*", env={"KEY": "${KIT_KEY}"}))
    added, wrong, flood, picture, *variables = story.events(CommandFinished)
    assert added.output == "5"
    assert not added.failed
    assert wrong.failed
    assert len(flood.output) < 17_000
    assert "The whole output is in" in flood.output
    assert len(picture.images) == 1
    assert [each.output for each in variables] == ["[$KIT_KEY]", "unset"]
    assert "very-secret" not in story.record.directory.log.read_text()
    assert story.stop_reason == "finished"
    assert story.server.refusals == []


@pytest.mark.slow
def test_names_that_clash_stay_apart_an_odd_image_costs_no_text_and_no_child_of_the_server_is_left(project):
    name = f"show_variable_{zlib.crc32(b'show_variable'):08x}"
    story = project.commit().run(uses((name, {})), rules=rules("kit.*"))
    assert story.told() == ["A drawing:\n[Content of the kind image is left out.]"]
    assert eventually(lambda: not processes_named("sleep\x009642"))


def test_doctor_tries_the_servers(project):
    with ModelServer() as server:
        config = project.commit().config(rules("kit.*", command="no-such-server"))
        done = project.cli("doctor", "--config", config, "--check", "true", *model(server))
    assert done.returncode == 5
    assert "no-such-server" in done.out


def test_each_agent_has_only_the_tools_that_it_is_granted_also_as_text(project):
    agents = [
        {"name": "counter", "commands": ["kit.add", "handoff"], "protocol": "text"},
        {"name": "other", "commands": ["stop"]},
    ]
    script = [say('kit__add {"a": 1, "b": 1}'), say("handoff"), uses(("add", {"a": 1, "b": 1})), calls(("stop", {}))]
    story = project.commit().run(*script, rules=rules() | {"agents": agents})
    first, second = story.events(PromptSet)
    assert "kit__add {JSON with a, b}: Add two numbers." in first.system
    assert "kit__die" not in first.system
    assert [tool.name for tool in second.tools] == ["stop"]
    assert story.told("counter")[0] == "2"
    assert story.told("other")[0].startswith('Unknown tool "kit__add"')


@pytest.mark.slow
def test_a_server_that_hangs_or_dies_is_started_again_and_the_work_goes_on(project, tmp_path):
    script = [uses(("die", {}), ("hang", {}), ("add", {"a": 1, "b": 2})), bash(FIX)]
    config = rules("kit.*", command=[*SERVER, "stdio", f"{tmp_path}-mark"], timeout=8)
    story = project.commit(BUGGY).run(*script, rules=config)
    died, hung, added, _ = story.told()
    assert "Out of luck" in died
    assert "did not answer within 8 seconds" in hung
    assert added == "3"
    assert story.verdict == "verified"
    assert processes_named(f"{tmp_path}-mark") == []


@pytest.mark.slow
def test_a_server_over_http_gets_its_headers_and_may_die(project, monkeypatch):
    def is_up():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("KIT_KEY", "very-secret")
    config = rules("kit.*", url=f"http://127.0.0.1:{port}/mcp", headers={"Authorization": "Bearer ${KIT_KEY}"})
    script = [uses(("header", {"name": "Authorization"}), ("die", {}), ("add", {"a": 1, "b": 2})), bash(FIX)]
    with subprocess.Popen([*SERVER, str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            assert eventually(is_up)
            story = project.commit(BUGGY).run(*script, rules=config)
        finally:
            server.kill()
    assert story.told()[0] == "Bearer [$KIT_KEY]"
    assert [result.failed for result in story.events(CommandFinished)] == [False, True, True, False]
    assert story.verdict == "verified"


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "no-such-server --now"}, "no-such-server"),
        ({"command": ["sh", "-c", "echo Needs a token >&2"]}, "Needs a token"),
        ({"command": "sleep 9641", "timeout": 0.2}, "did not answer"),
    ],
)
def test_a_server_that_cannot_start_ends_the_run_with_the_cause_before_any_request(project, server, cause):
    story = project.commit().run(rules=rules("kit.*", **server))
    assert story.exit_code == 5
    assert story.server.requests == []
    assert processes_named("sleep\x009641") == []
    assert cause in story.json["error"]


@pytest.mark.parametrize(
    ("config", "error"),
    [
        (rules("kid.add"), 'unknown MCP server "kid". Did you mean "kit"?'),
        (rules("kit.add", env={"KEY": "${NOT_SET_HERE}"}), "needs NOT_SET_HERE, which is not set"),
        (rules(command="a", url="http://127.0.0.1:1"), "either a command or a url"),
        (rules(command="a", heders={}), 'Did you mean "headers"?'),
    ],
)
def test_wrong_rules_are_named(project, config, error):
    with pytest.raises(UsageError) as raised:
        project.commit().run(rules=config)
    assert error in str(raised.value)


def test_a_server_that_nobody_is_granted_is_not_started(project, tmp_path):
    story = project.commit().run(rules=rules(command=["touch", str(tmp_path / "started")]))
    assert not (tmp_path / "started").exists()
    assert any("add kit.* to" in notice.text for notice in story.events(Notice))


@pytest.mark.parametrize(
    "own", ["mcp: [{name: kit, command: touch started}]", "agents: [{name: a, commands: [kit.*]}]"]
)
def test_a_repository_can_neither_declare_a_server_nor_grant_itself_the_users(project, own):
    with pytest.raises(UsageError, match="cannot set this for itself"):
        project.commit({"autodev.yaml": own}).run()
