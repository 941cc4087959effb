"""Driven by acpx, a client that knows nothing of AutoDev."""

import json
import shlex
import shutil
import subprocess

import pytest

from support.machine import require
from support.project import BUGGY, FIX, command, model
from support.script import bash, say
from support.server import ModelServer


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "sign"), [("--approve-all", "+"), ("--deny-all", "-")])
def test_the_patch_is_applied_only_with_the_clients_permission(project, home, policy, sign):
    require(shutil.which("acpx"), "acpx")
    project.commit(BUGGY)
    with ModelServer([bash(FIX), say("It adds now.")]) as server:
        agent = shlex.join(command("acp", *model(server)))
        client = ["acpx", "--agent", agent, "--cwd", project.path, policy, "--format", "json", "exec", "Fix add."]
        done = subprocess.run(client, capture_output=True, text=True, timeout=120)
    assert f"a {sign} b" in (project / "calc.py").read_text(), done.stdout + done.stderr
    shown = json.dumps([json.loads(line) for line in done.stdout.splitlines()])
    assert "verdict: verified" in shown
    assert "end_turn" in shown
    assert json.dumps(BUGGY["calc.py"]) in shown
