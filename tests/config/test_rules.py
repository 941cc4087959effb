import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from autodev.config.loading import load_preset, parse_rules
from autodev.config.schema import json_schema
from autodev.core.errors import UsageError
from autodev.core.settings import Schedule, TokenPrices
from autodev.runs.settings import KNOWN_NAMES

CHECKOUT = Path(__file__).parent.parent.parent
SAMPLE = (Path(__file__).parent / "samples/format-1.yaml").read_text()
AGENT = "agents:\n  - name: reviewer\n"


def layer(text):
    return parse_rules("autodev.yaml", text if isinstance(text, bytes) else text.encode(), KNOWN_NAMES).layer()


def test_rules_in_format_1_open_whole():
    found = layer(SAMPLE)
    developer, reviewer = found.pop("agents")
    assert developer.git == ("status", "diff", "commit")
    assert (developer.write) is None
    assert developer.priority == 2
    assert reviewer.model == "openai:gpt-6.2-sol"
    assert reviewer.write == ()
    assert reviewer.protocol == "text"
    assert reviewer.git == ("status", "diff", "log")
    assert found.pop("summarizer").price == TokenPrices(1, 2, 1, 1)
    assert found == {
        "model": "anthropic:claude-sonnet-5-6",
        "effort": "high",
        "scheduler": Schedule("round-robin", 2),
        "checks": ("pytest -q",),
        "commands": {"test": "pytest -q {target}"},
        "remote": "upstream",
        "sandbox": "auto",
        **dict.fromkeys(("setup", "hosts", "setup_hosts", "hide", "variables"), ()),
        "max_steps": 200,
        "max_tokens": 2_000_000,
        "max_cost": 5,
        "max_minutes": 60,
        "check_timeout": 300,
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_means_the_same(encoding):
    assert layer(f"\n---\n{SAMPLE}\n\n".replace("\n", "\r\n").encode(encoding)) == layer(SAMPLE)


def test_values_mean_what_they_say():
    found = layer("agents: [{name: no}]\nchecks: [true]\nlimits: {steps: 010}\nscheduler: priority\nmodel:")
    assert found["agents"][0].name == "no"
    assert found["checks"] == ("true",)
    assert found["max_steps"] == 10
    assert found["scheduler"].kind == "priority"
    assert "model" not in found
    assert layer("# nothing\n") == {}
    _, second = layer("agents:\n- &first {name: a, commands: [stop]}\n- {<<: *first, name: b}")["agents"]
    assert second.name == "b"
    assert second.commands == ("stop",)


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("\nmodle: chat:x", 2, 'unknown key "modle". Did you mean "model"?'),
        ("limits:\n  zzz: 1", 2, "Use: check_seconds, steps"),
        (AGENT + "    comands: [cat]", 3, 'Did you mean "commands"?'),
        (AGENT + "    commands:\n      - cat\n      - gerp", 5, '"gerp" for agent "reviewer". Did you mean "grep"?'),
        (AGENT + "    git: [comit]", 3, 'Did you mean "commit"?'),
        (AGENT + "  - name: Reviewer", 3, "already an agent named"),
        ("\n" + AGENT + "  - name: other", 2, 'no agent can stop, so the run would never end. Add "stop"'),
        (AGENT + "    protocol: text", 1, "no agent can stop"),
        (AGENT + "    write:", 3, "or [] for none"),
        (AGENT + "    write: tests/**", 3, "must be a list"),
        (AGENT + "    write: [*.md]", 3, "in quotes"),
        (AGENT + "    write:\n    - !tests/data", 4, "in quotes"),
        (AGENT + "    write: [../x]", 3, "not a pattern for paths in the repository"),
        (AGENT + "    commands: []", 3, "at least 1 item"),
        ("agents:\n  - persona: x", 2, '"name" is missing'),
        ("agents:\n  - developer", 2, 'each item of "agents" must be a set of keys'),
        ("checks: [a]\nchecks: [b]", 2, "already set on line 1"),
        ("checks:\n  - echo a: b", 2, "Put it in quotes"),
        ('checks:\n  - echo "a', 2, "not valid bash"),
        ("limits: {steps: 0}", 1, "greater than or equal to 1"),
        ("limits:\n  cost_usd: 1,50", 2, "must be a number"),
        ("limits: {cost_usd: nan}", 1, '"cost_usd" should be'),
        ("model: antropic:x", 1, 'Did you mean "anthropic"?'),
        ("base_url: localhost", 1, "should look like"),
        ("scheduler: {kind: round_robin}", 1, 'Did you mean "round-robin"?'),
        ("preset: teams", 1, 'Did you mean "team"?'),
        ("sandbox:\n  network:\n    - https://example.com/", 3, "is not a host"),
        ("sandbox:\n  network:\n    steup: []", 3, 'Did you mean "setup"'),
        ("sandbox:\n  env: [MY-TOKEN]", 2, "not the name of a variable"),
        ("sandbox:\n  workdir: app", 2, "Give a whole path"),
        ("limits:\n\tsteps: 1", 2, "spaces, not tabs"),
        ("model: chat:x\n---\nmodel: chat:y", 2, "Remove this ---"),
        ("model:\xa0chat:x\neffort: high", 2, "no-break spaces"),
        ("scheduler: TOKEN", 1, 'Did you mean "token"?'),
        ("agents: [{name: 'a] b'}]", 1, "cannot be a name"),
        ("preset: review\n" + AGENT, 1, "Remove one of the two keys"),
        (AGENT + "    write: ['!tests/']", 3, 'Put "**" first'),
        ("commands:\n  test: pytest {file}", 2, "{file} would not be filled in"),
        ("just words", 1, "the file must be a set of keys"),
        (b"\n# caf\xe9\n", 2, "Save the file as UTF-8"),
        pytest.param("#" * 200_000, 1, "over 128 kB", id="large"),
        pytest.param("[" * 100_000, 1, "over 8 levels", id="deep"),
        ("checks: &loop [*loop]", 1, "over 8 levels"),
        pytest.param(
            "{a0: &a0 x, " + ", ".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 30}]" for n in range(6)) + "}",
            1,
            "over 5,000 values",
            id="aliases",
        ),
    ],
)
def test_a_wrong_file_is_refused_with_its_line_and_the_fix(text, line, said):
    with pytest.raises(UsageError, match=f"^autodev.yaml:{line}: .*{re.escape(said)}"):
        layer(text)


def test_the_published_schema_is_current_and_agrees_with_the_loader():
    schema = json.loads(json_schema(KNOWN_NAMES))
    assert schema == json.loads((CHECKOUT / "docs/autodev.schema.json").read_text()), "Run scripts/reference.py."
    files = [*CHECKOUT.glob("src/autodev/config/presets/*"), *CHECKOUT.glob("examples/*.yaml")]
    manual = "".join(page.read_text() for page in CHECKOUT.glob("docs/*.md"))
    in_docs = re.findall(r"```yaml\n(?!# tasks.yaml)(.*?)```", manual, re.DOTALL)
    for text in (SAMPLE, *in_docs, *(file.read_text() for file in files)):
        assert layer(text)
        jsonschema.validate(yaml.safe_load(text), schema)
    for wrong in ({"modle": "x"}, {"agents": [{"name": "a", "commands": ["gerp"]}]}, {"scheduler": "fair"}):
        assert not jsonschema.Draft202012Validator(schema).is_valid(wrong)


def test_the_presets_grant_what_their_names_promise():
    writes = {name: [agent.write for agent in load_preset(name, KNOWN_NAMES)["agents"]] for name in KNOWN_NAMES.presets}
    assert "tests/" in writes.pop("testgen")[0]
    assert writes == {"swe": [None], "paper": [None], "team": [None, ()], "review": [()]}
