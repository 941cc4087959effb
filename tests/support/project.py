"""A real git repository, and AutoDev run on it."""

import asyncio
import json
import subprocess
import sys
from dataclasses import dataclass

from autodev.runs.options import Options
from autodev.runs.record import Record
from autodev.runs.run import run
from support.chat_server import ChatServer

BUGGY = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
}
FIX = "sed -i 's/a - b/a + b/' calc.py"


class _Silent:
    def event(self, _):
        pass

    text = progress = event


@dataclass
class Story:
    record: Record
    server: ChatServer

    def __post_init__(self):
        self.json = json.loads(json.dumps(self.record.as_json()))
        self.results = self.server.results if self.server.requests else []
        self.verdict, self.files, self.evidence = self.json["verdict"], self.json["files"], self.json["evidence"]


class Project:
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

    def run(self, *script, objective="Do the work.", **options):
        """In this process, which is quicker than `cli`."""
        with ChatServer(script) as server:
            chosen = Options(objective, "chat:mock", **{"directory": self.path, "base_url": server.url, **options})
            return Story(asyncio.run(run(chosen, _Silent())), server)

    def cli(self, *arguments, stdin=b""):
        done = subprocess.run(command(*arguments), cwd=self.path, input=stdin, capture_output=True, timeout=120)
        done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode()
        assert "Traceback" not in done.err, done.err
        return done


def command(*arguments):
    return [sys.executable, "-P", "-m", "autodev", *map(str, arguments)]


def model(server):
    return ["--model", "chat:mock", "--base-url", server.url]
