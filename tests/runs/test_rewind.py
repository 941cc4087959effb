import json

import pytest

from autodev.core.events import Compacted
from autodev.core.system import remove_folder
from autodev.runs.rewind import rewind
from autodev.store.apply import apply_run
from support.machine import files_in
from support.project import MODELS, Story
from support.script import Error, bash


@pytest.mark.parametrize("model", MODELS)
def test_a_fork_has_the_files_and_the_conversation_of_that_step(project, model):
    source = project.run(bash("touch a"), bash("touch b"), bash("rm a; touch c"), model=model)
    before = files_in(source.record.directory.folder)
    fork = Story(rewind(source.record, 2), source.server)
    assert fork.files == ["a", "b"]
    assert fork.json["steps"] == 2
    assert fork.json["stop_reason"] == "rewound"
    assert files_in(source.record.directory.folder) == before

    remove_folder(source.record.directory.folder)
    story = fork.resume(bash("ls; touch d"), message="Keep a.")
    assert story.files == ["a", "b", "d"]
    assert story.results[-1] == "[exit code 0]\na\nb"
    assert story.server.refusals == []
    then, now = (server.api.history(server.requests[n]) for server, n in ((source.server, 2), (story.server, 0)))
    assert now[: len(then)] == then


def test_what_came_after_the_step_is_left_behind(project):
    source = project.run(bash("touch a"), Error("overflow"), bash("touch b")).resume(
        bash("touch c"), message="A bad idea."
    )
    assert [bool(Story(rewind(source.record, step), source.server).events(Compacted)) for step in (1, 2)] == [
        False,
        True,
    ]
    assert "A bad idea." not in Story(rewind(source.record, 3), source.server).resume(message="Better.").server.text()
    start = Story(rewind(source.record, 0), source.server).resume(bash("touch z"))
    assert start.files == ["z"]
    assert start.json["steps"] == 2


def test_on_the_command_line_the_fork_becomes_the_latest_run(project):
    source = project.run(bash("touch a"), bash("touch b")).record.id
    assert "steps 0 to 3" in project.cli("rewind", "--to", "4").err
    done = project.cli("rewind", "--to", "1")
    assert done.returncode == 0
    assert json.loads(project.cli("show", "--json").out)["run_id"] == done.out.strip()
    assert f"Forked from {source} at step 1" in project.cli("show").out
    assert json.loads(project.cli("rewind", source, "--to", "2", "--json").out)["files"] == ["a", "b"]


def test_the_model_the_checks_and_the_budget_do_not_go_back(project):
    source = project.run(bash("touch a"), max_steps=1).resume(model="chat:other", checks=("true",), max_tokens=999)
    assert rewind(source.record, 1).settings == source.record.settings


def test_a_fork_is_not_applied_over_the_steps_that_it_left_behind(project):
    source = project.run(bash("touch good"), bash("touch bad")).record
    apply_run(source)
    rewind(source, 1)
    assert f"autodev apply --undo {source.id}" in project.cli("apply").err
    assert [project.cli("apply", *flag).returncode for flag in (["--undo"], [])] == [0, 0]
    assert [path.name for path in project.path.glob("[!.]*")] == ["good"]
