from autodev.conversation.controls import UserControls
from support.project import BUGGY, FIX
from support.script import bash, calls, say


def test_a_message_that_comes_with_the_request_to_stop_is_still_answered(project):
    steering = UserControls()

    def stop_as_the_user_types():
        steering.messages.append("One more thing.")
        return say("Done.")

    story = project.commit(BUGGY).run(stop_as_the_user_types, bash(FIX), steering=steering)
    assert story.results[0] == "One more thing."
    assert story.verdict == "verified"


def test_while_planning_nothing_is_pushed_or_committed(project, tmp_path):
    project.commit(BUGGY).git("init", "-q", "--bare", remote := tmp_path / "remote.git")
    project.git("remote", "add", "origin", remote)
    rules = {"agents": [{"name": "developer", "commands": ["bash", "git"], "git": ["commit", "push"]}]}
    script = [bash(f"{FIX}; git commit -qam fix"), calls(("git", {"operation": "push"}))]
    story = project.run(*script, rules=rules, steering=UserControls(planning=True))
    assert story.files == []
    assert (story.record.head) is None
    assert "has not agreed" in story.told()[-1]
    assert project.git("ls-remote", "origin") == ""
