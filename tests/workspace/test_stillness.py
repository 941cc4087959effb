import pytest

from autodev.core.events import Snapshot
from support.script import bash


@pytest.mark.parametrize(
    "change", ["cp -p lib/a /tmp; echo 2 >lib/a; touch -r /tmp/a lib/a", "chmod +x lib/a", "rm lib/a"]
)
def test_a_quiet_change_after_idle_steps_is_in_that_steps_snapshot(project, change):
    story = project.commit({"lib/a": "1\n"}).run(bash("sleep 1.1"), bash("true"), bash(f"{change}; sleep 0.1"))
    trees = {event.step: event.tree for event in story.events(Snapshot)}
    assert trees[0] == trees[2] != trees[3]
