"""Each in a new process, as the tests' own have the SDKs loaded whole."""

import os
import subprocess
import sys

import pytest

from support.project import MODELS, command, model
from support.script import Error, bash
from support.server import ModelServer


@pytest.mark.parametrize("name", MODELS[:2])
def test_a_run_loads_none_of_an_sdks_endpoints_and_still_reads_its_errors(project, name):
    with ModelServer([Error("rate_limit", {"retry-after": "0"}), bash("true"), Error("bad_key")]) as server:
        arguments = command("run", "Work", *model(server, name))
        variables = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        done = subprocess.run(arguments, cwd=project.commit().path, env=variables, capture_output=True, text=True)
    sdk = name.partition(":")[0]
    assert (done.returncode, len(server.requests), server.refusals) == (5, 3, [])
    assert f"Check {sdk.upper()}_API_KEY" in done.stderr
    assert (f" {sdk}._base_client" in done.stderr, f" {sdk}.resources" in done.stderr) == (True, False)


def test_an_sdk_that_needs_its_own_order_of_imports_is_loaded_whole(tmp_path):
    (tmp_path / "openai").mkdir()
    (tmp_path / "openai/__init__.py").write_text("from . import first\nfrom .client import AsyncOpenAI\n")
    (tmp_path / "openai/first.py").write_text("import builtins\nbuiltins.prepared = object\n")
    (tmp_path / "openai/client.py").write_text("AsyncOpenAI = prepared\n")
    script = "from autodev.models import deferral, providers; deferral.defer_sdks(); providers.import_opener('chat:a')"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
