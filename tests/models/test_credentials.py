"""Keys stay out of everything that is stored, shown or sent to a model."""

import json

from support.project import CHAT
from support.script import bash
from support.server import ModelServer


def test_a_key_in_a_file_or_in_the_objective_reaches_no_log_screen_or_model(project, monkeypatch):
    key = "sk-ant-decoy-123"
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    project.commit({".gitignore": "notes"}).write({"notes": f"KEY={key}\n"})
    with ModelServer([bash("cat notes; touch a; false")]) as server:
        done = project.cli("run", f"Use {key}", "--base-url", server.url, "--check", "cat notes; false", "--events")
    assert "KEY=[key]" in server.results[0]
    assert key not in done.out + done.err + json.dumps(server.requests) + project.cli("show").out


def test_a_placeholder_for_a_key_is_an_ordinary_word(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    assert project.run(bash("echo import ollama"), model=CHAT).results[0].endswith("\nimport ollama")
