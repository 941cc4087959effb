"""What a run is doing now, as the status lines show it."""

import pytest

from autodev.core import events
from autodev.core.messages import Reply, Usage
from autodev.ui.render.progress import RunStatus

PROMPT = events.PromptSet("developer", "", (), (), "")
REPLY = events.ModelReplied(1, "developer", Reply("", usage=Usage(100, 10)), "", 1, 0.5)
STARTED = events.CommandStarted(1, "developer", None, "bash", {})
FINISHED = events.CommandFinished(1, "developer", None, "", failed=False)


@pytest.mark.parametrize(
    ("log", "activity", "step"),
    [
        ([], "starting", 0),
        ([PROMPT], "thinking", 1),
        ([PROMPT, REPLY, STARTED], "running bash", 1),
        ([PROMPT, REPLY, STARTED, FINISHED], "thinking", 2),
        ([PROMPT, REPLY, events.CheckStarted("pytest", "with the patch")], "checking", 1),
    ],
)
def test_the_activity_and_the_step_follow_the_events(log, activity, step):
    status = RunStatus()
    for event in log:
        status.read(event)
    assert status.activity == activity
    assert status.step == step


def test_a_resumed_run_is_starting_and_keeps_what_it_has_spent():
    status = RunStatus()
    status.read_earlier([PROMPT, REPLY, STARTED])
    assert status.activity == "starting"
    assert status.describe_usage().endswith("110 tokens, $0.50")
