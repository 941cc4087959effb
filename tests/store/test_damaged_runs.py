"""A stored run that has lost a part gives a clear error, or what can still be shown."""

import json
import shutil

import pytest

from autodev.core.errors import AutoDevError, UsageError
from autodev.runs.rewind import rewind
from autodev.store.apply import apply_run
from autodev.ui.cli.stored import open_record
from autodev.ui.render.atif import trajectory_text
from autodev.ui.render.events import report_not_yet_shown, run_lines
from autodev.ui.render.evidence import markdown
from autodev.ui.web.page import single_page
from support.script import bash, say


@pytest.fixture
def story(project):
    return project.run(bash("echo one > a"), bash("echo two > b"), say("Done."))


def drop_events(story, **fields):
    log = story.record.directory.log
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(line for line in lines if not fields.items() <= json.loads(line).items()))


def test_a_log_that_has_lost_its_replies_is_shown_and_applied_and_does_not_resume(story, project):
    drop_events(story, type="replied")
    record = open_record(None, project.path)
    assert "The agent's own words, unchecked:" in [line.text for line in run_lines(record)]
    assert report_not_yet_shown(record) == "Done."
    for render in (markdown, single_page, trajectory_text):
        assert "unverified" in render(record)
    with pytest.raises(UsageError, match="has lost part of step 1"):
        story.resume(message="Go on.")
    assert list(apply_run(record)) == ["a", "b"]


def test_a_log_that_has_lost_a_result_can_be_rewound_to_before_it(story, project):
    drop_events(story, type="command_finished", step=2)
    record = open_record(None, project.path)
    with pytest.raises(UsageError, match=r"has lost part of step 2.* --to 1"):
        rewind(record, 3)
    assert [change.path for change in rewind(record, 1).changes()] == ["a"]


def test_a_run_without_its_snapshots_names_them(story, project):
    shutil.rmtree(story.record.directory.trees)
    with pytest.raises(AutoDevError, match=r"snapshots.git is damaged"):
        open_record(None, project.path).patch()


def test_an_older_run_is_not_taken_for_the_latest_when_the_latest_is_damaged(story, project):
    later = story.record.directory.folder.with_name("29990101-000000-abcdef")
    later.mkdir()
    (later / "events.jsonl").write_bytes(bytes(100))
    with pytest.raises(UsageError, match=f"The log of run {later.name} is empty or damaged"):
        open_record(None, project.path)
    assert open_record(story.record.id, project.path).patch()
