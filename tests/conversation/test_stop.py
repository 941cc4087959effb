"""When a final message counts as giving up."""

import pytest

from autodev.conversation.stop import gives_up
from support.project import BUGGY, FIX
from support.script import bash, say


@pytest.mark.parametrize(
    "message",
    [
        "Cannot go on: there is no database.",
        "I'm unable to proceed.",
        "Sorry, I cannot go on: no access.",
        "I tried three things.\n\n**Cannot go on:** it is missing.",
        '"Cannot go on:" there is no database.',
        '"I can\'t continue without a key."',
        'The log says "no such table". I can\'t continue.',
        "The users' table isn't there. I can't continue, as it's needed.",
        "It prints:\n```\nno such table\n```\nI cannot proceed.",
    ],
)
def test_an_agent_that_says_it_cannot_go_on_gives_up(message):
    assert gives_up(message)


@pytest.mark.parametrize(
    "message",
    [
        "Fixed. A loop that cannot continue now ends.",
        'Fixed the total. "Cannot proceed to checkout" no longer shows.',
        '"Cannot proceed to checkout" no longer shows.',
        "Fixed the total. 'Can't proceed to checkout' no longer shows.",
        "Fixed the total. \N{LEFT DOUBLE QUOTATION MARK}Cannot proceed\N{RIGHT DOUBLE QUOTATION MARK} is gone.",
        "Fixed. `Cannot continue` is gone.",
        'Fixed. The message was "Empty cart. Cannot proceed."',
        "Fixed. It used to print:\n```\nCannot proceed to checkout\n```",
        "Fixed. The report said:\n> Cannot proceed to checkout",
    ],
)
def test_quoting_or_describing_those_words_is_not_giving_up(message):
    assert not gives_up(message)


def test_giving_up_never_exits_0_although_the_checks_pass(project):
    story = project.run(bash("touch junk"), say("I'm unable to proceed."), checks=("true",))
    assert story.stop_reason == "gave_up"
    assert story.exit_code == 4


def test_a_verified_fix_whose_summary_quotes_an_error_exits_0(project):
    summary = 'Fixed the total. "Cannot proceed to checkout" no longer shows.'
    story = project.commit(BUGGY).run(bash(FIX), say(summary), checks=("grep -q + calc.py",))
    assert story.verdict == "verified"
    assert story.exit_code == 0
