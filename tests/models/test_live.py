"""A short real task against each provider whose key is set. This costs money."""

import json
import os

import pytest
from PIL import Image

from support.project import BUGGY

# Read on import, as each test starts without the developer's keys.
ENVIRONMENT = dict(os.environ)
MODELS = {"ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-6", "OPENAI_API_KEY": "openai:gpt-6.2-sol"}
CHOSEN = [model for variable, model in MODELS.items() if ENVIRONMENT.get(variable)]
CHOSEN += ENVIRONMENT.get("AUTODEV_LIVE_MODELS", "").split()


@pytest.mark.live
@pytest.mark.parametrize("model", CHOSEN)
def test_a_real_model_fixes_a_bug_and_takes_a_follow_up(project, monkeypatch, tmp_path, model):
    for name in ENVIRONMENT.keys() - os.environ.keys():
        monkeypatch.setenv(name, ENVIRONMENT[name])
    picture = tmp_path / "colour.png"
    Image.new("RGB", (64, 64), "red").save(picture)
    limits = ("--max-steps", "15", "--max-tokens", "150000", "--json")

    fixed = json.loads(project.commit(BUGGY).cli("run", "add() is wrong. Fix it.", "--model", model, *limits).out)
    assert fixed["verdict"] == "verified"
    assert fixed["error"] is None

    message = "Write the colour of the image to colour.txt, in one lower-case word."
    followed = json.loads(project.cli("resume", message, "--attach", picture, "--vision", "--json").out)
    assert "+red" in followed["patch"]
    assert followed["usage"]["cache_read_tokens"] > 0
    assert "reasoning_dropped" not in next(tmp_path.glob("store/runs/*/events.jsonl")).read_text()
