import io
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autodev.core.errors import UsageError
from autodev.store.json_lines import lines_backwards
from autodev.store.log_file import log_writer, read_log
from autodev.store.store import Store
from autodev.ui.cli.listing import list_runs
from support.project import BUGGY, FIX
from support.script import bash


def stored(change):
    run = Store.from_environment().new_run()
    run.log.write_text(change((Path(__file__).parent / "samples/format-1-team.jsonl").read_text()))
    return run


def listing(capsys):
    list_runs(None, as_json=False)
    return capsys.readouterr().out.splitlines()[1:]


def test_the_log_reads_back_as_it_was_written(project):
    record = project.commit(BUGGY).run(bash("false"), bash(FIX)).record
    assert read_log(record.directory.log) == record.events


def test_each_event_is_on_disk_before_the_run_goes_on(project, tmp_path):
    def look():
        (log,) = tmp_path.glob("store/runs/*/events.jsonl")
        seen.extend(json.loads(line)["type"] for line in log.read_text().splitlines())
        seen.append(json.loads(project.cli("runs", "--json").out)[0]["stop_reason"])
        seen.append(project.cli("apply").err)
        return bash("true")

    seen = []
    project.run(bash("touch a"), look)
    assert seen[:6] == ["run_started", "snapshot", "briefed", "replied", "command_started", "command_finished"]
    assert seen[-2] == "running"
    assert "in use by another process" in seen[-1]


def test_a_log_cut_off_mid_line_opens_up_to_its_last_whole_event(project):
    record = project.run(bash("touch a")).record
    record.directory.log.write_bytes(record.directory.log.read_bytes()[:-20])
    assert read_log(record.directory.log) == record.events[:-1]
    assert "killed" in project.cli("runs").out


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [('"format": 1', '"format": 2', "newer AutoDev"), ('"briefed"', "?", r"jsonl:3 is not a valid")],
)
def test_a_newer_or_damaged_log_is_refused_with_the_reason(project, old, new, said):
    log = project.run().record.directory.log
    log.write_text(log.read_text().replace(old, new))
    with pytest.raises(UsageError, match=said):
        read_log(log)


def test_an_event_of_a_later_version_is_skipped(project):
    record = project.run().record
    with record.directory.log.open("a") as log:
        log.write('{"type": "not_yet_invented", "time": 1}\n')
    assert read_log(record.directory.log) == record.events


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((f'"{key}":', '"other":') for key in ("time", "objective", "repository", "model", "stop_reason", "verdict")),
        *((f'"{key}":', f'"{key}": null, "other":') for key in ("objective", "settings", "judgement", "stop_reason")),
        *(('"time":', f'"time": {time}, "other":') for time in ("NaN", "1e99", '"today"')),
        pytest.param('"time":', '"time": ' + "[" * 5000, id="nested"),
    ],
)
def test_a_damaged_run_does_not_keep_the_others_from_being_listed(capsys, old, new):
    sound = stored(str)
    damaged = stored(lambda log: log.replace(old, new))
    assert any(sound.id in line and "finished" in line for line in listing(capsys))
    with suppress(UsageError):  # and no other error
        read_log(damaged.log)


@pytest.mark.parametrize(
    "end", ['{"type": "resu', "\0" * 20_000, '{"type": "not_yet_invented"}', "1", "[" * 5000], ids=len
)
def test_what_follows_the_last_event_is_passed_over_by_every_reader(capsys, end):
    events = read_log(stored(str).log)
    run = stored(lambda log: log + end)
    assert ["finished" in line for line in listing(capsys)] == [True, True]
    with log_writer(run.log) as write:
        write(events[1])
    assert read_log(run.log) == [*events, events[1]]


@given(st.lists(st.sampled_from([0, 1, 8190, 8191, 8192, 30_000]), min_size=1, max_size=6))
def test_lines_of_any_length_are_read_backwards(lengths):
    lines = [str(number).encode() * length for number, length in enumerate(lengths)]
    assert list(lines_backwards(io.BytesIO(b"\n".join(lines)))) == lines[::-1]


def test_a_bug_in_autodev_still_leaves_the_work_and_a_result(project, monkeypatch):
    monkeypatch.setattr("autodev.verification.verifier.judge", lambda *_: 1 / 0)
    story = project.run(bash("touch a"))
    assert story.files == ["a"]
    assert story.json["stop_reason"] == "system_error"
    assert story.record.exit_code == 5
    assert "ZeroDivisionError" in story.json["error"]


def test_a_run_stored_in_format_1_opens_whole(project, tmp_path):
    run = shutil.copytree(Path(__file__).parent / "samples/format-1", tmp_path / "store/runs/20261225-120000-abcdef")
    log = run / "events.jsonl"
    log.write_text(log.read_text().replace("/home/user/calc", str(project.path)))
    assert len(events := read_log(log)) == len(log.read_text().splitlines())
    assert len({event.type for event in events}) == 16

    result = json.loads(project.cli("show", "--json").out)
    assert result["verdict"] == "verified"
    assert result["files"] == ["calc.py"]
    assert result["steps"] == 6
    assert "-    return a - b\n+    return a + b\n" in result["patch"]
    project.write({"calc.py": BUGGY["calc.py"].replace("-", "+")})
    assert project.cli("apply", "--undo").returncode == 0
    assert (project / "calc.py").read_text() == BUGGY["calc.py"]


def test_an_attempts_log_in_format_1_opens_whole():
    events = read_log(log := Path(__file__).parent / "samples/format-1-attempt.jsonl")
    *_, ranking, ending = events
    assert len(events) == len(log.read_text().splitlines())
    assert [standing.rival_tests_failed for standing in ranking.standings] == [0, 1]
    assert ending.judgement.evidence.new_tests == ("test_calc.py::test_more",)


def test_a_teams_log_in_format_1_opens_whole():
    events = read_log(log := Path(__file__).parent / "samples/format-1-team.jsonl")
    assert len(events) == len(log.read_text().splitlines())
    assert {"answered", "summarized", "committed"} <= {event.type for event in events}
    assert [(agent.name, agent.write) for agent in events[0].settings.agents] == [("developer", None), ("reviewer", ())]
    assert events[-1].report == "It adds."
