import pytest

from autodev.core.events import Compacted
from support.project import BUGGY, FIX, MODELS
from support.script import Error, bash, say
from support.server import ModelServer

each_api = pytest.mark.parametrize("model", MODELS)


def wordy(count, start=0):
    """About 700 tokens a step."""
    return [bash(f"seq {number}000 {number}400") for number in range(start + 1, start + count + 1)]


@each_api
def test_with_a_known_window_the_history_is_compacted_before_it_fills(project, model):
    server = ModelServer(wordy(20), summaries=[say("I counted.")], window=10_000)
    story = project.run(server=server, model=model, context_window=10_000)
    assert story.json["stop_reason"] == "finished"
    assert story.json["steps"] == 21
    assert server.refusals == []
    assert len(server.requests) == 21 + len(compactions := story.events(Compacted))
    assert compactions[0].usage.cache_read_tokens > 0.8 * compactions[0].usage.input_tokens
    fresh = next(number for number in range(len(server.requests)) if server.is_summary(number)) + 1
    assert "I counted." in server.text(fresh)
    assert f"{fresh - 1}400\n\nGo on from here." in server.text(fresh)


@each_api
def test_with_an_unknown_window_only_an_overflow_brings_compaction(project, model):
    server = ModelServer(wordy(20), window=10_000)
    story = project.run(server=server, model=f"{model.partition(':')[0]}:unknown")
    assert story.json["stop_reason"] == "finished"
    assert server.refusals == []
    assert len(server.requests) == 21 + 2 * len(story.events(Compacted)) > 21
    assert "The story so far." in server.text()


@each_api
@pytest.mark.slow
def test_the_objective_later_messages_files_and_checks_survive_every_compaction(project, model):
    check = "echo the-check-says-no; false"
    first = project.commit(BUGGY).run(
        bash(f"{FIX}; touch new.py; rm test_calc.py"),
        bash("echo pytest: 1 passed"),
        objective="Mend add.",
        model=model,
        checks=(check,),
    )
    server = ModelServer(wordy(25), summaries=[say("Nothing to say.")] * 9, window=8000)
    story = first.resume(server=server, message="Also use tabs.", context_window=8000, max_steps=25)
    assert len(story.events(Compacted)) >= 2
    kept = ("Mend add.", "Also use tabs.", "calc.py (modified), new.py (added), test_calc.py (deleted)")
    assert all(text in server.text() for text in (*kept, "no\n", "[exit code 0]\npytest: 1 passed"))


@each_api
@pytest.mark.parametrize("refusal", ["overflow", "invalid"])
def test_if_the_summary_is_refused_too_the_run_goes_on_with_whole_steps(project, model, refusal):
    server = ModelServer(
        [*wordy(6), bash("echo last"), Error("overflow"), bash("touch a")], summaries=[Error(refusal)] * 9
    )
    story = project.run(server=server, model=model)
    assert story.files == ["a"]
    assert story.json["stop_reason"] == "finished"
    assert server.refusals == []
    assert "Objective: Do the work." in server.text()
    assert 'You called bash: {"command": "echo last"}\nYou were told: [exit code 0]\nlast' in server.text()
    assert len(server.text()) < len(server.text(7)) / 2


@each_api
@pytest.mark.parametrize(("steps", "requests"), [(0, 1), (2, 6)])
def test_a_context_that_is_always_too_small_ends_with_exit_4_and_no_loop(project, model, steps, requests):
    server = ModelServer([*wordy(steps), *[Error("overflow")] * 99], summaries=[Error("overflow")] * 99)
    story = project.run(server=server, model=model)
    assert story.stop_reason == "context_limit"
    assert story.exit_code == 4
    assert len(server.requests) == requests
    assert "larger context" in story.json["error"]


def test_a_model_that_answers_with_a_call_is_asked_again_without_tools(project):
    server = ModelServer(wordy(9), summaries=[bash("touch never"), say("Second try.")], window=8000)
    story = project.run(server=server, context_window=8000)
    assert story.files == []
    assert story.events(Compacted)[0].summary == "Second try."


def test_an_empty_account_does_not_cost_the_history(project):
    story = project.run(server=ModelServer([bash("true"), Error("overflow")], summaries=[Error("no_credit")]))
    assert story.stop_reason == "model_error"
    assert story.exit_code == 5
    assert story.events(Compacted) == []


def test_an_objective_that_nearly_fills_the_window_is_not_compacted_at_every_step(project):
    server = ModelServer([bash(f"echo {number}") for number in range(8)], window=20_000)
    assert project.run(server=server, objective="word " * 12_000, context_window=20_000).events(Compacted) == []
