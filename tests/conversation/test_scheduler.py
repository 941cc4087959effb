from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

from autodev.conversation.scheduler import Scheduler
from autodev.core.events import CommandFinished, Feedback, ModelReplied
from autodev.core.messages import Reply
from autodev.core.settings import AgentSettings, Schedule


def team(*priorities, **more):
    return [AgentSettings(name="abcdef"[n], priority=priority, **more) for n, priority in enumerate(priorities)]


def step(scheduler, *commands):
    """Returns who took it."""
    scheduler.read(ModelReplied(1, agent := scheduler.next_agent(), Reply("Words"), "Words", len(commands), None))
    for name in commands:
        scheduler.read(CommandFinished(1, agent, None, "", False, (), name == "stop", name == "handoff"))
    return agent


def turns(scheduler, *replies):
    return "".join(step(scheduler, *reply.split()) for reply in replies)


def test_round_robin_gives_each_its_operations():
    scheduler = Scheduler(team(0, 9), Schedule("round-robin", 2))
    assert turns(scheduler, "cat", "cat", "cat cat cat", "handoff", "cat", "cat", "cat") == "aababba"


def test_the_token_stays_until_it_is_handed_off():
    assert turns(Scheduler(team(0, 9), Schedule("token")), *["cat"] * 4, "handoff", "cat", "", "cat") == "aaaaabba"


def test_the_highest_priority_goes_first():
    assert turns(Scheduler(team(1, 9, 5, 5), Schedule("priority")), "cat", *["handoff"] * 5) == "bbcdab"


def test_a_plain_reply_stops_a_lone_agent_and_never_a_team():
    for size, words in ((1, "Words"), (2, None)):
        turns(scheduler := Scheduler(team(*[0] * size, commands=("stop",)), Schedule()), "", "", "", "")
        assert scheduler.final_message == words


def test_a_failed_check_goes_to_someone_who_can_fix_the_work():
    for write, following in (((), "b"), (None, "a")):
        step(scheduler := Scheduler(team(0, 0, write=write), Schedule()), "stop")
        scheduler.read(Feedback("a", "Not done"))
        assert scheduler.next_agent() == following
        assert (scheduler.final_message) is None


@given(
    st.lists(st.integers(0, 3), min_size=2, max_size=6),
    st.builds(Schedule, st.sampled_from(["round-robin", "token", "priority"]), st.integers(1, 4)),
    st.lists(st.lists(st.sampled_from(["cat", "cat", "handoff"]), max_size=3), max_size=80),
)
def test_nobody_starves(priorities, schedule, replies):
    scheduler = Scheduler(team(*priorities), schedule)
    taken = [(step(scheduler, *commands), commands) for commands in replies]
    every_turn = [(agent, [commands for _, commands in steps]) for agent, steps in groupby(taken, lambda s: s[0])]
    for start in range(len(every_turn) - len(priorities) + 1):
        assert len({agent for agent, _ in every_turn[start : start + len(priorities)]}) == len(priorities)
    for _, (*earlier, _) in every_turn:
        assert all(commands and "handoff" not in commands for commands in earlier)
        assert schedule.kind != "round-robin" or sum(map(len, earlier)) < schedule.operations
