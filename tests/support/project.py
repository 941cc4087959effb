"""A real git repository, and AutoDev run on it."""

import asyncio
import json
import subprocess
import sys
from dataclasses import dataclass

from autodev.conversation.controls import UserControls
from autodev.core.events import CommandFinished
from autodev.runs.request import Observer, RunRequest
from autodev.runs.resume import resume
from autodev.runs.start import run
from autodev.store.record import RunRecord
from autodev.tools.registry import TOOLS
from support.player import ScriptPlayer
from support.script import calls
from support.scripted_model import ScriptedModel
from support.server import ModelServer
from support.warm import run_cli

BUGGY = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
}
CHAT = "chat:mock"
MODELS = ["anthropic:claude-sonnet-5-6", "openai:gpt-6.2-sol", CHAT]
FIX = "sed -i 's/a - b/a + b/' calc.py"


class _Silent(Observer):
    """Shows nothing, and gives `answer` to every question. For one of yes or no, it must be a function."""

    answer = None

    async def ask(self, _):
        return self.answer

    async def confirm(self, question):
        return self.answer(question) if callable(self.answer) else None


@dataclass
class Story:
    """A run that has ended, and the scripted model or mock server that played its model."""

    record: RunRecord
    server: ScriptPlayer

    def __post_init__(self):
        self.json = json.loads(json.dumps(self.record.as_json()))
        self.results = self.server.results if self.server.requests else []
        self.verdict, self.files, self.evidence = self.json["verdict"], self.json["files"], self.json["evidence"]
        self.stop_reason = self.json["stop_reason"]
        self.exit_code = self.record.exit_code

    def events(self, kind):
        return [event for event in self.record.events if isinstance(event, kind)]

    def told(self, agent=None):
        """The result of each command, one by one, as the log has it."""
        return [event.output for event in self.events(CommandFinished) if agent in (None, event.agent)]

    def resume(self, *script, message="", attach=(), server=None, config=None, rebase=False, **given):
        """Resumes the run. The model stays in this process if it was there, and the test names no other."""
        if server is None:
            in_process = isinstance(self.server, ScriptedModel) and "model" not in given
            server = ScriptedModel(script) if in_process else ModelServer(script)
        with server:
            given = {"base_url": server.url_for(given.get("model", self.record.settings.model)), **given}
            request = RunRequest(message, attach, given, config, rebase=rebase)
            return Story(asyncio.run(resume(self.record.directory, request, _Silent())), server)


class Project:
    """A new git repository at `path`. `init` holds more arguments for `git init`."""

    def __init__(self, path, *init):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main", *init)

    def __truediv__(self, name):
        return self.path / name

    def git(self, *arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always")
        done = subprocess.run(["git", *identity, *map(str, arguments)], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(self, files):
        for name, content in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Work")
        return self

    def run(
        self,
        *script,
        objective="Do the work.",
        directory=None,
        attach=(),
        server=None,
        model=None,
        rules=None,
        answer=None,
        steering=None,
        **given,
    ):
        """Runs AutoDev in this process, which is quicker than `cli`. `rules` are passed as with --config.

        A `ScriptedModel` plays the script. A test that names a `model` gets the real SDK and a `ModelServer`.
        """
        observer = _Silent()
        observer.answer = answer
        if server is None:
            server = ModelServer(script) if model else ScriptedModel(script)
        model = model or CHAT
        with server:
            options = RunRequest(
                objective,
                attach,
                {"model": model, "base_url": server.url_for(model), **given},
                rules and self.config(rules),
                controls=steering or UserControls(),
            )
            return Story(asyncio.run(run(directory or self.path, options, observer)), server)

    def config(self, rules):
        """A file outside the repository."""
        path = self.path.parent / "rules.yaml"
        path.write_text(rules if isinstance(rules, str) else json.dumps(rules))
        return path

    def use(self, *commands, agent=None, rules=None, **given):
        """One agent with every tool, which makes each of `commands`, a name and its arguments, in a step of its own."""
        agents = [{"name": "developer", "commands": list(TOOLS), **(agent or {})}]
        return self.run(*map(calls, commands), rules={"agents": agents, **(rules or {})}, **given)

    def cli(self, *arguments, stdin=b""):
        done = run_cli([*map(str, arguments)], self.path, stdin)
        done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode()
        assert "Traceback" not in done.err, done.err
        return done


def command(*arguments):
    return [sys.executable, "-P", "-m", "autodev", *map(str, arguments)]


def model(server, name=CHAT):
    return ["--model", name, "--base-url", server.url_for(name)]
