"""How the errors of each API are classified and retried."""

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
@pytest.mark.slow
def test_every_transient_error_is_retried_and_no_call_runs_twice(project, model, monkeypatch):
    monkeypatch.setenv("AUTODEV_IDLE_TIMEOUT", "0.3")
    failures = [
        Error("rate_limit"),
        Error("overloaded"),
        Http(502, "<html>Bad gateway</html>"),
        Http(408, ""),
        *map(Broken, ("closes", "is_cut", "stalls", "pings", "garbles", "overloaded", "rate_limit")),
        Http(200, ""),
        Http(200, '{"error": {"message": "Busy."}}', JSON),
    ]
    script = [item for number, failure in enumerate(failures) for item in (failure, bash(f"echo {number} >> log"))]
    story = project.run(*script, model=model)
    assert story.files == ["log"]
    assert story.json["stop_reason"] == "finished"
    assert story.server.refusals == []
    assert story.json["patch"].endswith("".join(f"+{number}\n" for number in range(len(failures))))
    assert len(story.events(CallFailed)) >= len(failures)


@pytest.mark.parametrize(
    ("model", "failure"), [(MODELS[0], Error("overloaded")), (MODELS[1], Broken("closes")), (CHAT, Error("overloaded"))]
)
@pytest.mark.slow
def test_an_error_that_lasts_ends_with_exit_5_and_the_work_checked(project, model, failure):
    story = project.commit(BUGGY).run(bash(FIX), *[failure] * 50, model=model, checks=("grep -q + calc.py",))
    assert story.stop_reason == "model_error"
    assert story.exit_code == 5
    assert story.files == ["calc.py"]
    assert story.verdict == "verified"
    assert len(story.server.requests) == 1 + 1 + 10


def test_a_stream_that_always_goes_silent_ends_with_exit_5_and_nothing_of_it_runs(project, monkeypatch):
    monkeypatch.setenv("AUTODEV_IDLE_TIMEOUT", "0.3")
    monkeypatch.setenv("AUTODEV_RETRIES", "1")
    story = project.run(*[Broken("stalls")] * 9, model=CHAT)
    assert story.stop_reason == "model_error"
    assert story.exit_code == 5
    assert story.files == []
    assert len(story.events(CallFailed)) == 2
    assert "went silent" in story.json["error"]


@each_api
def test_retry_after_is_read_from_the_response(call_model, model):
    with pytest.raises(TransientError) as raised:
        call_model(model, ModelServer([Error("rate_limit", {"Retry-After": "7"})]))
    assert raised.value.retry_after == 7


def test_the_wait_that_the_server_asks_for_is_kept(project):
    story = project.run(Error("rate_limit", {"retry-after-ms": "200"}), model=CHAT)
    first, second = story.server.times
    assert second - first >= 0.2


@each_api
@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (Error("bad_key"), "_API_KEY"),
        (Error("no_credit"), "Add credit"),
        (Broken("no_credit"), "Add credit"),
        (Http(404, ""), "--base-url"),
    ],
)
def test_a_bad_key_or_an_empty_account_is_not_retried_and_gets_advice(call_model, model, failure, advice, monkeypatch):
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, "decoy")
    server = ModelServer([failure])
    with pytest.raises(ModelError, match=advice) as raised:
        call_model(model, server)
    assert len(server.requests) == 1
    assert RetryPolicy.from_environment().wait(raised.value, failures=1, has_answered=True) is None
    assert "decoy" not in str(raised.value)


def test_a_bad_key_ends_the_run_at_once_and_is_not_logged(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "decoy")
    story = project.run(Error("bad_key"), model=CHAT)
    assert story.stop_reason == "model_error"
    assert story.exit_code == 5
    assert len(story.server.requests) == 1
    assert "_API_KEY" in story.json["error"]
    assert "decoy" not in story.record.directory.log.read_text().replace(str(project.path), "")


@each_api
def test_the_error_of_a_stream_that_breaks_holds_its_usage(call_model, model):
    with pytest.raises(TransientError) as raised:
        call_model(model, ModelServer([Broken("is_cut")]))
    assert raised.value.usage.input_tokens > 0
    assert raised.value.usage.output_tokens > 0


def test_a_stream_that_breaks_is_paid_for(project):
    (failed,) = project.run(Broken("is_cut"), model=CHAT).events(CallFailed)
    assert failed.usage.input_tokens > 0
    assert failed.usage.output_tokens > 0


@each_api
def test_an_address_that_has_never_answered_is_given_up_on_soon_and_named_without_its_password(project, model):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        story = project.run(model=model, base_url=f"http://user:hunter2@{address}")
    assert f"http://{address} cannot be reached" in story.json["error"]
    assert len(story.events(CallFailed)) == 3
    assert "hunter2" not in story.record.directory.log.read_text()


def test_a_web_page_is_a_wrong_address_at_first_and_a_transient_error_later(project):
    page = Http(200, "<html>Sign in to the Wi-Fi</html>", {"Content-Type": "text/html"})
    assert "Check --base-url" in project.run(*[page] * 5, model=CHAT).json["error"]
    assert project.run(bash("true"), *[page] * 5, model=CHAT).json["stop_reason"] == "finished"


def test_waits_grow_with_jitter_up_to_a_minute(monkeypatch):
    monkeypatch.setattr("autodev.models.errors.FIRST_WAIT", 0.5)
    policy = RetryPolicy.from_environment()
    waits = [policy.wait(TransientError(""), failures, has_answered=True) for failures in range(1, 11)]
    assert waits == pytest.approx([0.5, 1, 2, 4, 8, 16, 32, 60, 60, 60], rel=0.25)
    assert len(set(waits)) == 10


def test_the_policy_gives_up_after_ten_retries():
    assert RetryPolicy.from_environment().wait(TransientError(""), failures=11, has_answered=True) is None


def test_the_policy_does_not_wait_for_a_day():
    error = TransientError("", retry_after=86400)
    assert RetryPolicy.from_environment().wait(error, failures=1, has_answered=True) is None


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5),
        ({"retry-after": lambda: formatdate(time.time() + 1000, usegmt=True)}, pytest.approx(1000, abs=30)),
        *(({"retry-after": value}, None) for value in ("soon", "-1", "nan", "")),
    ],
)
def test_retry_after_is_read_in_each_form(headers, seconds):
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
def test_each_error_is_classified(status, body, headers, kind):
    error = ApiErrorBody(body, status, headers).as_error("", "")
    assert type(error) is kind
    if kind is ContextOverflow:
        assert error.window == 8192


@pytest.mark.parametrize("variable", ["AUTODEV_RETRIES", "AUTODEV_IDLE_TIMEOUT"])
@pytest.mark.parametrize("value", ["many", "-1", "nan"])
def test_a_bad_setting_of_the_policy_is_named(project, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=variable):
        project.run(model=CHAT)
