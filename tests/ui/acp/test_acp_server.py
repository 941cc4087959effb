"""`autodev acp`, driven by the protocol's own SDK."""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from acp import RequestError, connect_to_agent, schema

from autodev.ui.acp.session import AcpSession
from support.machine import eventually, processes_named
from support.project import BUGGY, FIX, command, model
from support.script import bash, say
from support.server import ModelServer


class Editor:
    """A client that records what it is sent, and answers each request for permission with `choice`."""

    def __init__(self):
        self.updates = []
        self.asked = []
        self.choice = "keep"
        self.earlier_choices = []  # these are given first
        self.option_kinds = []

    async def session_update(self, update, **_):
        self.updates.append(update)

    async def request_permission(self, tool_call, options, **_):
        self.option_kinds = [option.kind for option in options]
        self.asked.append(tool_call)
        choice = self.earlier_choices.pop(0) if self.earlier_choices else self.choice
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=choice))

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind):
        return "".join(update.content.text for update in self.of(kind))


@asynccontextmanager
async def connected(server):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(
        *command("acp", *model(server), "--check", "grep -q + calc.py"), **pipes
    )
    editor = Editor()
    agent = connect_to_agent(editor, process.stdin, process.stdout)
    try:
        assert (await agent.initialize(protocol_version=1)).agent_capabilities.load_session
        yield agent, editor
    finally:
        process.stdin.close()
        stderr = await asyncio.wait_for(process.stderr.read(), 60)
        await agent.close()
    assert await process.wait() == 0
    assert stderr == b""


def words(text):
    return [schema.TextContentBlock(type="text", text=text)]


async def while_sleeping(agent, session, seconds):
    """Send a prompt, and return its task once the agent's `sleep` command is running."""
    turn = asyncio.create_task(agent.prompt(session_id=session, prompt=words("Fix add.")))
    assert await asyncio.to_thread(eventually, lambda: processes_named(f"sleep\0{seconds}"), 60)
    return turn


@pytest.mark.slow
def test_a_session_streams_is_cancelled_survives_a_disconnect_and_is_loaded_and_applied(project):
    async def first_editor(server):
        async with connected(server) as (agent, editor):
            session = (await agent.new_session(cwd=str(project.path), mcp_servers=[])).session_id
            turn = await while_sleeping(agent, session, 9661)
            with pytest.raises(RequestError, match="still working"):
                await agent.prompt(session_id=session, prompt=words("And this."))
            await agent.cancel(session_id=session)
            assert (await turn).stop_reason == "cancelled"
            assert editor.asked == []
            (diff,) = (part for u in editor.of("tool_call_update") for part in u.content or () if part.type == "diff")
            assert diff.path == str(project / "calc.py")
            assert diff.old_text == BUGGY["calc.py"]
            assert editor.of("tool_call")[0].kind == "execute"
            turn = await while_sleeping(agent, session, 9662)
        await asyncio.gather(turn, return_exceptions=True)
        return session

    async def second_editor(server, session):
        async with connected(server) as (agent, editor):
            await agent.load_session(cwd=str(project.path), session_id=session, mcp_servers=[])
            assert editor.text("user_message_chunk") == "Fix add.Fix add."
            assert len(editor.of("tool_call")) == 3
            link = schema.ResourceContentBlock(type="resource_link", name="calc", uri=(project / "calc.py").as_uri())
            assert (await agent.prompt(session_id=session, prompt=[*words("See"), link])).stop_reason == "end_turn"
            assert f"See {project / 'calc.py'}" in server.text()
            assert r"It adds `\x1b[2J` now." in editor.text("agent_message_chunk")
            assert editor.asked[0].title == "Apply the patch to 2 files (verified)"
            assert editor.asked[0].locations[0].path == str(project / "calc.py")
            assert editor.option_kinds == ["allow_once", "reject_once", "reject_always"]
            assert project.git("status", "-s") == ""
            editor.choice = "apply"
            await agent.prompt(session_id=session, prompt=words("Is that all?"))
            assert "Applied to: calc.py, notes." in editor.text("agent_message_chunk")
            assert len({call.tool_call_id for call in editor.of("tool_call")}) == len(editor.of("tool_call"))

    project.commit(BUGGY)
    script = [bash(FIX), bash("sleep 9661"), bash("touch notes; sleep 9662"), say("It adds \x1b[2J now.")]
    with ModelServer(script) as server:
        session = asyncio.run(first_editor(server))
        assert not processes_named("sleep\x009662")
        assert json.loads(project.cli("show", "--json").out)["files"] == ["calc.py", "notes"]
        asyncio.run(second_editor(server, session))
    assert "a + b" in (project / "calc.py").read_text()


@pytest.mark.slow
def test_a_conflict_offers_a_rebase_and_then_the_patch_again(project):
    def finish_as_the_user_edits():
        project.write({"calc.py": "def add(a, b):\n    return int(a - b)\n"})
        return say("It adds.")

    async def converse(server):
        async with connected(server) as (agent, editor):
            editor.earlier_choices = ["apply", "yes"]
            editor.choice = "apply"
            session = (await agent.new_session(cwd=str(project.path), mcp_servers=[])).session_id
            await agent.prompt(session_id=session, prompt=words("Fix add."))
            assert "Have the agent merge the two" in editor.asked[1].title

    project.commit(BUGGY)
    with ModelServer([bash(FIX), finish_as_the_user_edits, bash("git show HEAD:calc.py | tr - + >calc.py")]) as server:
        asyncio.run(converse(server))
    assert (project / "calc.py").read_text().endswith("int(a + b)\n")


def test_a_wrong_request_gets_an_error_that_names_the_cause(project, tmp_path):
    async def try_each(server):
        async with connected(server) as (agent, _):
            session = (await agent.new_session(cwd=str(project.path), mcp_servers=[])).session_id
            picture = schema.ImageContentBlock(type="image", data="AAAA", mime_type="image/png")
            for request, cause in [
                (agent.new_session(cwd=str(tmp_path / "nowhere"), mcp_servers=[]), "is not a folder"),
                (agent.load_session(cwd=str(project.path), session_id=os.pardir, mcp_servers=[]), "no conversation"),
                (agent.prompt(session_id="other", prompt=words("Hello")), "no session"),
                (agent.prompt(session_id=session, prompt=words(" ")), "is empty"),
                (agent.prompt(session_id=session, prompt=[*words("See"), picture]), "image cannot be read"),
            ]:
                with pytest.raises(RequestError, match=cause):
                    await request

    project.commit()
    with ModelServer() as server:
        asyncio.run(try_each(server))


@pytest.mark.parametrize(("choice", "answer"), [("yes", True), ("no", False), ("later", None)])
def test_a_question_about_setup_is_a_request_for_permission(choice, answer):
    async def ask():
        session = AcpSession(SimpleNamespace(id="chat"), editor)
        try:
            return await session._confirm("Run these?\n  npm install")
        finally:
            await session.close()

    editor = Editor()
    editor.choice = choice
    assert asyncio.run(ask()) is answer
    assert "npm install" in editor.asked[0].title
