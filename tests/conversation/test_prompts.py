"""What agents are told agrees with what the checks then ask of them."""

from autodev.core.events import Feedback, PromptSet
from support.script import say

PASSES_EITHER_WAY = {"a.py": "x = 1\n", "test_a.py": "import a\n\n\ndef test_a():\n    assert a.x\n"}


def test_an_agent_with_text_commands_that_is_asked_for_a_test_was_not_forbidden_to_add_one(project):
    story = project.commit(PASSES_EITHER_WAY).run(say("write a.py\n```\nx = 2\n```\nstop"), say("stop"), preset="paper")
    system = story.events(PromptSet)[0].system
    assert "Add one" in story.events(Feedback)[0].text
    assert "Do not change the tests" not in system
    assert "Do not change the existing tests" in system
