"""One retry policy, whichever the API."""

import json
import socket
import time
from email.utils import formatdate

import pytest

from autodev.core.errors import AccessRefused, ContextOverflow, ModelError, TransientError, UsageError
from autodev.core.events import CallFailed
from autodev.models.errors import ApiErrorBody, RetryPolicy
from support.project import BUGGY, CHAT, FIX, MODELS
from support.script import Broken, Error, Http, bash
from support.server import ModelServer

each_api = pytest.mark.parametrize("model", MODELS)
JSON = {"Content-Type": "application/json"}


@each_api
def test_a5_a6_every_passing_fault_is_retried_and_no_call_runs_twice(project, model, monkeypatch):
    monkeypatch.setenv("AUTODEV_IDLE_TIMEOUT", "0.3")
    faults = [
        *(Error("rate_limit"), Error("overloaded"), Http(502, "<html>Bad gateway</html>"), Http(408, "")),
        *map(Broken, ("closes", "is_cut", "stalls", "pings", "garbles", "overloaded", "rate_limit")),
        *(Http(200, ""), Http(200, '{"error": {"message": "Busy."}}', JSON)),
    ]
    script = [item for number, fault in enumerate(faults) for item in (fault, bash(f"echo {number} >> log"))]
    story = project.run(*script, model=model)
    assert (story.files, story.json["stop_reason"], story.server.refusals) == (["log"], "finished", [])
    assert story.json["patch"].endswith("".join(f"+{number}\n" for number in range(len(faults))))
    assert len(story.events(CallFailed)) >= len(faults)


@each_api
@pytest.mark.parametrize("fault", [Error("overloaded"), Broken("closes")])
def test_a5_a6_a_fault_that_lasts_ends_with_exit_5_and_the_work_checked(project, model, fault):
    story = project.commit(BUGGY).run(bash(FIX), *[fault] * 50, model=model, checks=("grep -q + calc.py",))
    assert (story.ending, story.files, story.verdict) == (("model_error", 5), ["calc.py"], "verified")
    assert len(story.server.requests) == 1 + 1 + 10


def test_a6_a_stream_that_always_goes_silent_ends_with_exit_5_and_nothing_of_it_runs(project, monkeypatch):
    monkeypatch.setenv("AUTODEV_IDLE_TIMEOUT", "0.3")
    monkeypatch.setenv("AUTODEV_RETRIES", "1")
    story = project.run(*[Broken("stalls")] * 9, model=CHAT)
    assert (story.ending, story.files, len(story.events(CallFailed))) == (("model_error", 5), [], 2)
    assert "went silent" in story.json["error"]


@each_api
def test_a5_retry_after_is_waited_for(project, model):
    times = project.run(Error("rate_limit", {"Retry-After": "1"}), model=model).server.times
    assert times[1] - times[0] >= 1


@each_api
@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (Error("bad_key"), "_API_KEY"),
        (Error("no_credit"), "Add credit"),
        (Broken("no_credit"), "Add credit"),
        (Http(404, ""), "--base-url"),
    ],
)
def test_a_bad_key_or_an_empty_account_fails_at_once(project, model, fault, advice, monkeypatch):
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, "decoy")
    story = project.run(fault, model=model)
    assert (story.ending, len(story.server.requests)) == (("model_error", 5), 1)
    assert advice in story.json["error"]
    assert "decoy" not in story.record.stored.log.read_text().replace(str(project.path), "")


@each_api
def test_a_stream_that_breaks_is_paid_for(project, model):
    (failed,) = project.run(Broken("is_cut"), model=model).events(CallFailed)
    assert failed.usage.input_tokens > 0 < failed.usage.output_tokens


@each_api
def test_an_address_that_has_never_answered_is_given_up_on_soon_and_named_without_its_password(project, model):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        story = project.run(model=model, base_url=f"http://user:hunter2@{address}")
    assert f"http://{address} cannot be reached" in story.json["error"]
    assert len(story.events(CallFailed)) == 3
    assert "hunter2" not in story.record.stored.log.read_text()


def test_a_web_page_is_a_wrong_address_at_first_and_a_passing_fault_later(project):
    page = Http(200, "<html>Sign in to the Wi-Fi</html>", {"Content-Type": "text/html"})
    assert "Check --base-url" in project.run(*[page] * 5, model=CHAT).json["error"]
    assert project.run(bash("true"), *[page] * 5, model=CHAT).json["stop_reason"] == "finished"


def test_waits_grow_with_jitter_up_to_a_minute(monkeypatch):
    monkeypatch.setattr("autodev.models.errors.FIRST_WAIT", 0.5)
    policy = RetryPolicy.from_environment()
    *waits, last = (policy.wait(TransientError(""), failures, True) for failures in range(1, 12))
    assert all(
        0.75 <= wait / usual <= 1.25 for wait, usual in zip(waits, (0.5, 1, 2, 4, 8, 16, 32, 60, 60, 60), strict=True)
    )
    assert (len(set(waits)), last) == (10, None)
    assert policy.wait(TransientError("", retry_after=86400), 1, True) is None


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5),
        ({"retry-after": lambda: formatdate(time.time() + 1000, usegmt=True)}, pytest.approx(1000, abs=30)),
        *(({"retry-after": value}, None) for value in ("soon", "-1", "nan", "")),
    ],
)
def test_retry_after_in_each_form(headers, seconds):
    headers = {name: value() if callable(value) else value for name, value in headers.items()}
    assert ApiErrorBody({}, 429, headers).as_error("", "").retry_after == seconds


@pytest.mark.parametrize(
    ("status", "body", "headers", "kind"),
    [
        (400, {"message": "This model's maximum context length is 8192 tokens."}, {}, ContextOverflow),
        (
            400,
            [{"error": {"message": "The input token count (9) exceeds the maximum number of tokens allowed (8192)."}}],
            {},
            ContextOverflow,
        ),
        (500, {"error": {"type": "exceed_context_size_error", "n_ctx": 8192}}, {}, ContextOverflow),
        (400, {"error": {"message": "Your credit balance is too low."}}, {}, AccessRefused),
        (429, {"code": "project_spend_limit_exceeded"}, {"x-should-retry": "true"}, AccessRefused),
        (429, {"code": "organization_usage_limit_exceeded"}, {}, AccessRefused),
        (500, "", {"x-should-retry": "false"}, ModelError),
        (400, "", {"x-should-retry": "true"}, TransientError),
        (409, None, {}, TransientError),
        (None, {"code": "invalid_prompt"}, {}, ModelError),
        (None, {"code": "bio_policy"}, {}, ModelError),
        (None, {"code": 400}, {}, ModelError),
        (200, {"error": {"type": "api_error"}}, {}, TransientError),
    ],
)
def test_errors_are_told_apart(status, body, headers, kind):
    error = ApiErrorBody(body, status, headers).as_error("", "")
    assert type(error) is kind
    assert kind is not ContextOverflow or error.window == 8192


def test_a_key_in_a_file_or_in_the_objective_reaches_no_log_screen_or_model(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-decoy-123")
    project.commit({".gitignore": "notes"}).write({"notes": f"KEY={key}\n"})
    with ModelServer([bash("cat notes; touch a; false")]) as server:
        done = project.cli("run", f"Use {key}", "--base-url", server.url, "--check", "cat notes; false", "--events")
    assert "KEY=[key]" in server.results[0]
    assert key not in done.out + done.err + json.dumps(server.requests) + project.cli("show").out


def test_a_stand_in_for_a_key_is_an_ordinary_word(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    assert project.run(bash("echo import ollama"), model=CHAT).results[0].endswith("\nimport ollama")


@pytest.mark.parametrize("variable", ["AUTODEV_RETRIES", "AUTODEV_IDLE_TIMEOUT"])
@pytest.mark.parametrize("value", ["many", "-1", "nan"])
def test_a_bad_setting_of_the_policy_is_named(project, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=variable):
        project.run(model=CHAT)
