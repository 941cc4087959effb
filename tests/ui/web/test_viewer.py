"""The served page, in Chromium."""

import threading
from dataclasses import replace

from autodev.core import events
from autodev.core.results import Evidence, StopReason, Verdict, VerdictResult
from autodev.core.settings import TokenPrices
from autodev.store.log_file import as_line
from support.machine import eventually
from support.project import BUGGY, FIX
from support.script import bash, calls

AT_THE_END = "scrollY > 0 && innerHeight + scrollY > document.documentElement.scrollHeight - 8"


def test_a_teams_run_can_be_read_in_every_tab(project, viewer, tab):
    project.commit(BUGGY).run(
        replace(bash(FIX, usage=(1000, 100)), text="`add` subtracts."),
        bash("echo A remark > notes.txt; echo first; echo last"),
        calls(("handoff", {"message": "Please review."})),
        calls(("gerp", {"pattern": "add"})),
        calls(("stop", {"summary": "It adds now."})),
        objective="Fix add.",
        preset="team",
        checks=("grep -F + calc.py",),
        price=TokenPrices(100, 1000, 0, 0),
    )
    tab.open(viewer.url).shows(".verdict", "verified")
    assert tab.texts("h1") == ["Fix add."]
    assert tab.texts(".step .byline b") == ["developer"] * 3 + ["reviewer"] * 2
    assert tab.texts(".failed .tool") == ["gerp"]
    assert tab.texts(".step > p code") == ["add"]
    assert tab.texts("blockquote > b") == ["Hands off", "Asks to stop"]
    tab.click(".command summary", "notes.txt")
    tab.shows(".output", "first\nlast")
    tab.click(".choice button", "reviewer")
    assert tab.texts(".number") == ["4", "5"]
    tab.click(".choice button", "All")
    tab.press("/")
    tab.type("FIRST")
    assert tab.texts(".number") == ["2"]

    tab.click(".step:not([hidden]) .byline a", "Changed files")
    tab.shows(".line.added", "+A remark")
    assert tab.texts(".path") == ["notes.txt"]
    tab.click("button", "Patch so far")
    tab.shows(".totals", "2 files")
    tab.evaluate("document.querySelector('[type=range]').focus()")
    tab.press("ArrowLeft")
    tab.shows(".totals", "1 file")
    assert tab.texts("output") == ["Step 1 of 5"]
    assert tab.texts(".line.added") == ["+    return a + b"]

    tab.click(".tabs a", "evidence")
    tab.click(".trial summary", "With the patch")
    tab.shows(".trial pre", "return a + b")
    assert tab.texts(".trial .badge")[:2] == ["failed", "passed"]
    assert tab.texts(".card .prose") == ["It adds now."]

    tab.click(".tabs a", "usage")
    tab.shows(".readout", "Step 5: $0.28 in all")
    assert tab.texts("tbody td:last-child") == ["$0.24", "$0.04"]

    tab.resize(340, 700, "dark")
    for name in ("timeline", "changes", "evidence", "usage"):
        tab.click(".tabs a", name)
        tab.shows(".tabs [aria-current=page]", name)
        assert tab.evaluate("document.documentElement.scrollWidth") == 340
    assert all(request["url"].startswith((viewer.url.partition("?")[0], "data:")) for request in tab.requests)
    assert not any(request["headers"].get("Referer") for request in tab.requests)


def test_a_live_run_is_followed_from_before_its_start_to_its_verdict(viewer, tab, written_run):
    tab.open(viewer.url).shows(".empty", "No runs here yet")
    run = written_run().begin("make")
    tab.shows(".command .state", "running")
    run.end("built")
    run.append('{"type": "from_a_later_version"}\n')
    line = as_line(events.UserMessageAdded("Mind the docs."))
    run.append(line[:30])
    tab.shows(".preview", "built")
    run.append(line[30:] + "\n")
    tab.shows(".remark", "Mind the docs.")
    for number in range(20):
        run.begin(f"echo {number}").end("")
    tab.shows(".number", "21")
    assert eventually(lambda: tab.evaluate(AT_THE_END))
    evidence = Evidence(broken=("test_a",), lines_not_run={"a\u202e.py": (1, 2, 3, 7)})
    judgement = VerdictResult(Verdict.FAILED, "It breaks.", evidence)
    run.write(events.RunFinished(StopReason.STEP_LIMIT, judgement, "Raise --max-steps."))
    tab.shows(".verdict", "Stopped: step limit. Raise --max-steps.")
    assert tab.texts(".number") == [str(number) for number in range(1, 22)]
    tab.click(".pending a", "See the evidence")
    tab.shows(".names")
    assert tab.texts(".names li") == ["test_a", "a\\u202e.py 1-3, 7"]


def test_a_killed_run_and_then_a_damaged_log_are_explained(viewer, tab, written_run):
    run = written_run().begin("sleep 100")
    written_run("A later run.")
    tab.open(f"{viewer.single_use_url}#{run.id}").shows(".verdict", "running")
    run.kill()
    tab.shows(".verdict", "Stopped: killed")
    assert tab.texts(".command .state") == ["no result"]
    run.append("damage\n")
    tab.shows("[role=alert]", "events.jsonl:5 is not a valid event")
    assert tab.texts(".headline") == ["sleep 100"]


def test_a_closed_tab_leaves_no_thread_and_no_complaint(viewer, tab, written_run, capsys):
    def answering():
        return [thread for thread in threading.enumerate() if "process_request" in thread.name]

    run = written_run().begin("make")
    before = set(answering())
    tab.open(viewer.url).shows(".command")
    tab.close()
    run.end("built")
    assert eventually(lambda: set(answering()) <= before)
    assert capsys.readouterr().err == ""
