import asyncio

import pytest

from autodev.conversation.controls import UserControls
from autodev.core.errors import UsageError
from autodev.core.settings import TokenPrices
from autodev.runs.chat import ChatSession
from autodev.runs.request import Observer, RunRequest
from support.project import BUGGY, FIX, Project
from support.script import bash
from support.server import ModelServer


def dialogue(project, server, **given):
    given = {"model": "chat:mock", "base_url": server.url, **given}
    return ChatSession(project.path, RunRequest("", overrides=given, controls=UserControls(is_conversation=True)))


def send(talk):
    return asyncio.run(talk.send("Go on.", Observer()))


def test_a_spent_run_with_no_patch_gives_way_to_a_new_one(project):
    with ModelServer() as server:
        talk = dialogue(project.commit(), server, price=TokenPrices(1000, 1000, 0, 0), max_cost=0.1)
        assert [send(talk).ending.stop_reason for _ in range(3)] == ["finished", "cost_limit", "finished"]
    assert len(talk.records) == 2


def test_a_discarded_patch_stays_so_when_loaded_and_only_its_own_repository_can_load_it(project, tmp_path):
    with ModelServer([bash("touch unwanted")]) as server:
        talk = dialogue(project.commit(), server)
        talk.save()
        assert send(talk) is talk.undecided
        talk.discard()
        loaded = dialogue(project, server)
        loaded.load(talk.id)
        assert (loaded.undecided) is None
        assert send(loaded).changes() == []
        with pytest.raises(UsageError, match="Open it there"):
            dialogue(Project(tmp_path / "other"), server).load(talk.id)


@pytest.mark.slow
def test_a_conversation_has_no_examiner_and_does_not_recommend_one(project):
    with ModelServer([bash(FIX)]) as server:
        talk = dialogue(project.commit(BUGGY), server, acceptance=True)
        first = send(talk)
        project.write({"notes": "mine\n"})
        rebased = asyncio.run(talk.rebase(Observer()))
    for record in (first, rebased):
        evidence = record.ending.judgement.evidence
        assert evidence.acceptance is None
        assert evidence.leading_note.endswith("the objective names none of the tests that it fixes.")
