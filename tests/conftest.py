import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from support.machine import require
from support.project import Project

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=300, database=None)
settings.load_profile("quick")

_PREFIXES = ("AUTODEV_", "GIT_", "ANTHROPIC_", "OPENAI_", "AZURE_", "AWS_", "GOOGLE_", "CLOUD_ML_", "OLLAMA_")


@pytest.fixture(autouse=True)
def own_surroundings(tmp_path, monkeypatch):
    """No test sees the developer's keys, runs or git settings, and each finds this environment's pytest."""
    for name in list(os.environ):
        if name.startswith(_PREFIXES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AUTODEV_HOME", str(tmp_path / "store"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr("autodev.models.retry.FIRST_WAIT", 0.001)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def project(tmp_path):
    require(shutil.which("bwrap"), "bubblewrap")
    return Project(tmp_path / "my project")


@pytest.fixture
def home(tmp_path, monkeypatch):
    (path := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(path))
    return path


@pytest.fixture
def bwrap_that_refuses(tmp_path, monkeypatch):
    """Puts the real bubblewrap behind a script that rejects one option, as an older one or a strict host would."""

    def install(option, complaint):
        (script := tmp_path / "wrapper/bwrap").parent.mkdir()
        script.write_text(
            f'#!/bin/sh\nfor a; do [ "$a" = {option} ] && echo "bwrap: {complaint}" >&2 && exit 1; done\n'
            f'exec {shutil.which("bwrap")} "$@"\n'
        )
        script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")

    return install


@pytest.fixture(params=["as installed", "without overlays"])
def either_bwrap(request, project, bwrap_that_refuses):
    if request.param == "without overlays":
        bwrap_that_refuses("--overlay-src", "Unknown option --overlay-src")
