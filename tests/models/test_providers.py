"""Choosing a provider, signing in to it, and what is known of its models. Every address is the mock's."""

import json
from types import SimpleNamespace

import pytest

from autodev.core.errors import UsageError
from autodev.core.messages import Usage
from autodev.core.settings import Settings, TokenPrices
from autodev.models.catalog import describe_model
from support.project import MODELS
from support.script import Broken, bash
from support.server import ModelServer

AWS = {"AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "DUMMY", "AWS_SECRET_ACCESS_KEY": "dummy"}


@pytest.fixture(autouse=True)
def no_real_credentials(home, monkeypatch):
    credentials = SimpleNamespace(expired=False, token="dummy", refresh=lambda _: None)
    monkeypatch.setattr("google.auth.default", lambda **_: (credentials, None))


@pytest.mark.parametrize(
    ("model", "variables", "path", "header", "value"),
    [
        ("anthropic:claude", {"ANTHROPIC_API_KEY": " dummy\n"}, "/v1/messages", "Authorization", "Bearer dummy"),
        ("openai:gpt", {"OPENAI_API_KEY": "dummy"}, "/v1/responses", "Authorization", "Bearer dummy"),
        ("bedrock:global.claude", AWS, "/model/global.claude/invoke-with", "Authorization", "AWS4-HMAC-SHA256"),
        (
            "vertex:claude",
            {"ANTHROPIC_VERTEX_PROJECT_ID": "p"},
            "/v1/projects/p/locations/global",
            "Authorization",
            "Bearer dummy",
        ),
        ("foundry:claude", {"ANTHROPIC_FOUNDRY_API_KEY": "dummy"}, "/v1/messages", "x-api-key", "dummy"),
        ("azure:mine", {"AZURE_OPENAI_API_KEY": "dummy"}, "/openai/responses?api-version=", "api-key", "dummy"),
        ("ollama:qwen:7b", {"OPENAI_API_KEY": "dummy"}, "/v1/chat/completions", "Authorization", "Bearer no-key"),
    ],
)
def test_each_provider_signs_in_retries_and_caches(project, monkeypatch, model, variables, path, header, value):
    for name, text in variables.items():
        monkeypatch.setenv(name, text)
    server = ModelServer([Broken("rate_limit"), bash("touch a")], window=10**6)
    story = project.run(server=server, model=model)
    assert (story.files, story.json["stop_reason"], server.refusals) == (["a"], "finished", [])
    assert server.paths[0].startswith(path)
    assert server.headers[0][header].startswith(value)
    assert story.record.replies[-1].reply.usage.cache_read_tokens


def test_ollama_is_found_through_its_own_variable(project, monkeypatch):
    server = ModelServer()
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
    project.run(server=server, model="ollama:qwen:7b", base_url=None)
    assert server.requests[0]["model"] == "qwen:7b"


@pytest.mark.parametrize(
    ("keys", "chosen"), [(["ANTHROPIC", "OPENAI"], "anthropic:claude-sonnet-5-6"), (["OPENAI"], "openai:gpt-6.2-sol")]
)
def test_with_no_model_the_key_that_is_set_chooses_and_the_user_is_told(project, monkeypatch, keys, chosen):
    with ModelServer() as server:
        for name in keys:
            monkeypatch.setenv(f"{name}_API_KEY", "dummy")
            monkeypatch.setenv(f"{name}_BASE_URL", server.url)
        done = project.cli("run", "Work", "--json")
    assert f"Using {chosen}, as {keys[0]}_API_KEY is set" in done.err
    assert json.loads(done.out)["cost_usd"] == pytest.approx(100 * 2e-6 + 10 * 10e-6)


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("bedrock:claude", "AWS_REGION"),
        ("vertex:claude", "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("foundry:claude", "ANTHROPIC_FOUNDRY_API_KEY"),
        ("azure:mine", "AZURE_OPENAI_API_KEY"),
    ],
)
def test_a_cloud_that_is_not_set_up_says_what_it_needs(project, tmp_path, model, said):
    with pytest.raises(UsageError, match=said):
        project.run(model=model)
    assert list(tmp_path.glob("store/*/*")) == []


def test_a_cloud_without_credentials_fails_at_once(project, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")  # the SDK remembers another test's credentials by their region
    story = project.run(model="bedrock:claude")
    assert (story.ending, story.server.requests) == (("model_error", 5), [])
    assert "your AWS credentials" in story.json["error"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("url", [None, "localhost:8000", "http://", "http://127.0.0.1:port/v1"])
def test_with_no_key_a_missing_or_malformed_address_is_a_usage_error(project, model, url):
    with pytest.raises(UsageError, match=r"base URL|_API_KEY"):
        project.run(model=model, base_url=url)


@pytest.mark.parametrize(
    ("model", "dollars", "window"),
    [
        ("anthropic:claude-opus-5-6", 0.04 + 0.004 + 0.15 + 0.02, 1_000_000),
        ("vertex:claude-sonnet-5-6", 0.02 + 0.002 + 0.075 + 0.01, 1_000_000),
        ("bedrock:global.anthropic.claude-sonnet-5-6", 0.107, 1_000_000),
        ("bedrock:us.anthropic.claude-sonnet-5-6", 0.107 * 1.1, 1_000_000),
        ("anthropic:claude-fable-5-2", 0.08 + 0.004 + 0.3 + 0.04, 1_000_000),
        ("openai:gpt-6.2-sol", 0.107, 1_050_000),
        ("chat:openai/gpt-6.2-sol", 0.107, 1_050_000),
        ("anthropic:claude-next", None, None),
        ("chat:gpt-oss-120b", None, None),
        ("ollama:deepseek-chat", None, None),
    ],
)
def test_cost_counts_cache_reads_and_writes_and_an_unknown_price_is_none(model, dollars, window):
    profile = describe_model(Settings(model))
    assert profile.cost(Usage(60_000, 1000, 20_000, 30_000)) == (dollars and pytest.approx(dollars))
    assert profile.context_tokens == window


def test_long_prompts_cost_more_and_the_users_own_figures_come_first():
    assert describe_model(Settings("openai:gpt-6.2-sol")).cost(Usage(500_000)) == pytest.approx(2)
    own = describe_model(
        Settings("openai:gpt-6.2-sol", price=TokenPrices(1, 2, 3, 4), context_window=9000, vision=False)
    )
    assert (own.cost(Usage(3 * 10**6, 10**6, 10**6, 10**6)), own.context_tokens, own.sees_images) == (10, 9000, False)
