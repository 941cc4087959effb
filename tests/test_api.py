import asyncio
import json
import subprocess
import sys
from dataclasses import dataclass

import pytest
from pydantic import TypeAdapter

import autodev
from support.machine import processes_named
from support.project import BUGGY, FIX
from support.script import bash, calls
from support.server import ModelServer


def run(project, *script, model="chat:mock", **more):
    with ModelServer(script) as server:
        return autodev.run("Fix add.", repo=project.path, model=model, base_url=server.url_for(model), **more), server


def test_a_run_returns_the_fields_of_json_and_streams_its_log(project):
    events = []
    result, _ = run(project.commit(BUGGY), bash(FIX), checks=["pytest -q"], on_event=events.append)
    assert (result.verdict, result.exit_code, result.evidence.fixed) == ("verified", 0, ("test_calc.py::test_add",))
    assert result.as_json() == json.loads(project.cli("show", "--json").out)
    assert (events[0]["run_id"], events[-1]["type"]) == (result.run_id, "run_finished")
    assert project.git("status", "--short") == ""
    assert (result.apply(), "a + b" in (project / "calc.py").read_text()) == (["calc.py"], True)


def test_attempts_are_ranked_and_their_events_numbered(project):
    events = []
    result, _ = run(project.commit(), attempts=2, on_event=events.append)
    assert (len(result.attempts), {event["attempt"] for event in events}) == (2, {1, 2})


@dataclass
class Place:
    x: int


def test_a_decorated_function_is_a_tool(project):
    @autodev.tool
    def move(place: Place, bench: int = 1) -> dict:
        """Move along."""
        return {"x": 6 // bench + place.x}

    @autodev.tool(agents=["developer"])
    async def greet() -> str:
        """Say hello."""
        return "Hello"

    asked = [{"place": {"x": 1}}, {"place": {"x": 1}, "bench": 0}, {"place": 3}]
    script = calls(*(("move", arguments) for arguments in asked), ("greet", {}))
    _, server = run(project.commit(), script, tools=[move, greet])
    moved, raised, refused, greeted = server.results
    assert (moved, greeted, move(Place(2))) == ('{"x":7}', "Hello", {"x": 8})
    assert (raised.startswith("move raised ZeroDivisionError"), "not valid. place:" in refused) == (True, True)


def test_whatever_a_tool_does_wrong_goes_back_to_the_model(project):
    @autodev.tool
    def misbehave(how: int):
        """Fail."""
        return [sys.exit, lambda _: b"\xff", TypeAdapter(str).validate_python][how](2)

    script = calls(*(("misbehave", {"how": how}) for how in range(3)))
    result, server = run(project.commit(), script, tools=[misbehave], price=(1, 2), max_cost=1)
    assert [text.startswith("misbehave raised") for text in server.results] == [True] * 3
    assert (result.stop_reason, result.cost_usd > 0) == ("finished", True)


def test_a_function_that_cannot_be_a_tool_is_refused_where_it_is_declared():
    def mute(x: int): ...

    def bash():
        """Shadow a command."""

    def strange(x: ModelServer):
        """Take an object."""

    for function, cause in [(mute, "docstring"), (bash, "cannot name"), (strange, "types"), (lambda: 1, "cannot name")]:
        with pytest.raises(autodev.AutoDevError, match=cause):
            autodev.tool(function)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"checks": "pytest"}, "should be a list"),
        ({"max_steps": 0}, "max_steps cannot be 0"),
        ({"max_cost": float("nan")}, "max_cost cannot be nan"),
        ({"attempts": None}, "attempts cannot be None"),
        ({"tools": [print]}, "Decorate each"),
        ({"on_event": asyncio.sleep}, "plain function"),
        ({"price": (1, -1)}, "price cannot be"),
        ({"preset": "teem"}, "Did you mean"),
    ],
)
def test_a_wrong_argument_is_named(project, given, cause):
    with pytest.raises(autodev.AutoDevError, match=cause):
        run(project.commit(), **given)


def test_cancelling_reaches_the_caller_once_the_work_is_saved(project):
    async def cancel_in_mid_command(server):
        work = asyncio.create_task(autodev.arun("Fix.", repo=project.path, model="chat:mock", base_url=server.url))
        while not processes_named("sleep\x009651") and not work.done():
            await asyncio.sleep(0.02)
        with pytest.raises(autodev.AutoDevError, match="await autodev"):
            autodev.run("Fix.")
        work.cancel()
        await work

    project.commit(BUGGY)
    with ModelServer([bash(f"{FIX}; sleep 9651")]) as server, pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_in_mid_command(server))
    result = json.loads(project.cli("show", "--json").out)
    assert (result["stop_reason"], result["files"], processes_named("sleep\x009651")) == (
        "interrupted",
        ["calc.py"],
        [],
    )


def test_an_error_in_the_callback_stops_the_run_and_is_raised(project):
    with pytest.raises(KeyError, match="missing"):
        run(project.commit(), bash("sleep 600"), on_event=lambda event: event["missing"])


def test_a_headless_run_imports_no_other_front_end(project):
    project.commit(BUGGY)
    with ModelServer([bash(FIX)]) as server:
        flags = ["run", "Fix.", "--model", "chat:mock", "--base-url", server.url]
        command = [sys.executable, "-PX", "importtime", "-m", "autodev", *flags]
        done = subprocess.run(command, cwd=project.path, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    own = {f"autodev.{name}" for name in ("ui.chat", "ui.editor", "ui.web", "ui.api", "ui.atif", "tools.mcp")}
    assert (done.returncode, "autodev.runs.start" in imported) == (0, True)
    assert not imported & {"prompt_toolkit", "acp", "mcp", *own}
