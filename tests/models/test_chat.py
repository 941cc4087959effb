"""The real `openai` SDK against a mock on loopback."""

import json
import socket

import pytest

from autodev.core.errors import UsageError
from autodev.core.messages import Request, UserMessage
from autodev.models.chat_wire import RequestEncoder
from support.chat_server import Http, Stream, bash, calls, say
from support.project import BUGGY, FIX

EVENTS = {"Content-Type": "text/event-stream"}


def fragment(command, **identity):
    return {"tool_calls": [{**identity, "function": {"name": "bash", "arguments": json.dumps({"command": command})}}]}


def test_the_first_request_streams_and_is_small(project):
    (request,) = project.run().server.requests
    assert (request["model"], request["stream"]) == ("mock", True)
    assert [tool["function"]["name"] for tool in request["tools"]] == ["bash", "str_replace_editor"]
    assert len(json.dumps(request)) < 6000


def test_usage_is_added_up(project):
    usage = project.run(bash("true")).json["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (200, 20)


@pytest.mark.parametrize(
    "identities",
    [({"index": 0, "id": "a"}, {"index": 0, "id": "b"}), ({}, {}), ({"index": 0, "id": "a"}, {"index": 1, "id": "a"})],
)
def test_a8_calls_without_their_own_index_or_id_stay_separate(project, identities):
    reply = Stream([fragment(f"echo {number}", **identity) for number, identity in enumerate(identities)])
    assert project.run(reply, reply).results == ["0\n[exit code 0]", "1\n[exit code 0]"] * 2


def test_arguments_may_be_an_object_and_text_may_split_a_character(project):
    call = {"tool_calls": [{"index": 0, "function": {"name": "bash", "arguments": {"command": "echo ok"}}}]}
    story = project.run(Stream([{"content": "\ud83d"}, {"content": "\ude00"}, call]))
    assert story.results == ["ok\n[exit code 0]"]
    assert story.record.replies[0].reply.text == "\U0001f600"


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Http(401, '{"error": {"message": "Bad key sk-decoy."}}'), "401: Bad key [key]. Set AUTODEV_API_KEY"),
        (Http(404, "<html>Not here</html>"), "usually ends in /v1"),
        (Http(200, "<html>A web page</html>"), "Check --base-url"),
        (Http(200, "data: {broken\n\n", EVENTS), "not a Chat Completions stream"),
        (Http(200, 'data: {"choices": 3}\n\n', EVENTS), "not a Chat Completions stream"),
        (Http(200, 'data: {"error": {"message": "Overloaded."}}\n\n', EVENTS), "failed during its reply: Overloaded."),
        (Stream([fragment("touch partial")], finish=None), "before the reply was complete"),
    ],
)
def test_a_fault_of_the_server_is_explained_and_the_work_is_kept_and_checked(project, monkeypatch, fault, said):
    monkeypatch.setenv("AUTODEV_API_KEY", "sk-decoy")
    story = project.commit(BUGGY).run(bash(FIX), fault, checks=("grep -q + calc.py",))
    assert (story.record.exit_code, story.json["stop_reason"]) == (5, "model_error")
    assert said in story.json["error"]
    assert (story.files, story.verdict) == (["calc.py"], "verified")
    assert "sk-decoy" not in story.record.stored.log.read_text()


def test_an_unreachable_server_is_named_without_its_password(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}/v1"
        story = project.run(base_url=f"http://user:hunter2@{address}")
    assert f"http://{address} cannot be reached" in story.json["error"]
    assert "hunter2" not in story.record.stored.log.read_text()


@pytest.mark.parametrize("url", [None, "localhost:8000", "http://", "http://127.0.0.1:port/v1"])
def test_a_missing_or_malformed_address_is_a_usage_error(project, tmp_path, url):
    with pytest.raises(UsageError, match=r"base.(url|URL)"):
        project.run(base_url=url)
    assert list(tmp_path.glob("store/*/*")) == []


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (calls(("bsah", {"command": "touch ran"})), 'Unknown tool "bsah". Did you mean "bash"?'),
        (calls(("bash", {"cmd": "touch ran"})), "command: Field required"),
        (calls(("bash", {"command": "touch ran", "timeout": "soon"})), "timeout: Input should be a valid number"),
        (calls(("bash", '["touch ran"]')), "It takes a JSON object with: command, timeout"),
        (calls(("bash", "")), "command: Field required"),
        (calls(("bash", r'{"command": "touch ran \ud800"}')), "Invalid JSON"),
        (calls(("bash", '{"command": "touch ran')), "write less"),
        (calls(("bash", {"command": "touch ran"}), finish="length"), "Write less"),
        (Stream([{"content": "I will now"}], "length"), "Write less"),
        (say('<tool_call>{"name":"bash","arguments":{"command":"touch ran"}}</tool_call>'), "real tool call"),
    ],
)
def test_a4_a7_a_malformed_call_runs_nothing_and_the_run_goes_on(project, reply, said):
    story = project.run(reply, bash("touch later"))
    assert said in story.results[0]
    assert (story.files, story.json["stop_reason"]) == (["later"], "finished")


def test_a_history_that_starts_afresh_is_encoded_afresh():
    encoder = RequestEncoder({"model": "mock"})
    for texts in (["a"], ["a", "b"], ["c"]):
        body = json.loads(encoder.encode(Request("system", list(map(UserMessage, texts)), ())))
        assert [message["content"] for message in body["messages"]] == ["system", *texts]
