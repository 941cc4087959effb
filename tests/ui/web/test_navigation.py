"""The address, the search and following a live run, in Chromium."""

import pytest

from support.machine import eventually
from support.project import BUGGY, FIX
from support.script import bash

pytestmark = pytest.mark.slow

AT_THE_END = "scrollY > 0 && innerHeight + scrollY > document.documentElement.scrollHeight - 8"
IS_FOLLOWING = "document.querySelector('.follow')?.getAttribute('aria-pressed') === 'true'"
TOOLBAR_BOTTOM = "document.querySelector('.toolbar').getBoundingClientRect().bottom"


def step(number):
    return f"document.querySelectorAll('.step')[{number - 1}]"


def is_at_step(tab, number):
    """Wait until the step is the first below the toolbar."""
    return tab.waits_for(
        f"{step(number)} && Math.abs({step(number)}.getBoundingClientRect().top - {TOOLBAR_BOTTOM}) < 5"
    )


def scroll_to_step(tab, number):
    """Scroll as a reader would. Rows get their true heights on the way, so it can take several moves."""
    distance = f"({step(number)}.getBoundingClientRect().top - {TOOLBAR_BOTTOM})"
    two_frames = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
    tab.waits_for(f"(scrollBy(0, {distance}), {two_frames}.then(() => Math.abs({distance}) < 1))")


def search(tab, text):
    """Replace what the search box holds."""
    tab.evaluate("document.querySelector('main [type=search]').select()")
    tab.evaluate("document.querySelector('main [type=search]').focus()")
    if text:
        tab.type(text)
    else:
        tab.press("Backspace")


def test_the_changes_tab_shows_the_whole_patch_after_one_steps_changes(project, viewer, tab):
    project.commit(BUGGY).run(bash(FIX), bash("echo A remark > notes"), checks=("true",))
    tab.open(viewer.url).click(".step:has([aria-label='Step 2']) .byline a", "Changed files")
    tab.shows(".totals", "1 file")
    tab.click(".tabs a", "timeline")
    tab.shows(".number")
    tab.click(".tabs a", "changes")
    tab.shows(".totals", "2 files")
    tab.click("button", "Previous change")
    tab.click("button", "Previous change")
    tab.shows(".totals", "1 file")
    tab.reload()
    tab.shows(".totals", "1 file")
    assert tab.texts(".choice [aria-pressed=true]") == ["Patch so far"]
    assert tab.texts(".path") == ["calc.py"]
    tab.back()
    tab.back()
    tab.shows(".path", "notes")
    assert tab.texts(".choice [aria-pressed=true]") == ["This step alone"]


def test_after_a_rebase_no_diff_shows_the_users_later_edits(project, viewer, tab):
    first = project.commit(BUGGY).run(bash(FIX), checks=("true",))
    project.write({"mine": "The user's.\n"})
    run = first.resume(bash("echo A remark > notes"), message="Add a remark.", rebase=True).record
    tab.open(viewer.url).shows(".remark", "Rebased onto your files")
    next_step = run.rebases[0].step + 1
    for view, paths in (("", ["calc.py", "notes"]), (f"/{next_step}", ["notes"]), ("/1?scope=all", ["calc.py"])):
        tab.open(f"{viewer.url}#{run.id}/changes{view}")
        assert eventually(lambda paths=paths: tab.texts(".path") == paths), (view, tab.texts(".panel"))


def test_the_timeline_keeps_its_place_through_back_a_tab_a_reload_and_a_search(viewer, tab, written_run):
    run = written_run().work(250).finish()
    tab.open(viewer.url).shows(".number", "250")
    scroll_to_step(tab, 181)
    tab.click(".command summary", "output of step 182")
    tab.click(".tabs a", "changes")
    tab.shows(".slider")
    tab.back()
    assert is_at_step(tab, 181)
    tab.click(".tabs a", "usage")
    tab.shows(".plot")
    tab.click(".tabs a", "timeline")
    assert is_at_step(tab, 181)
    tab.reload()
    assert is_at_step(tab, 181)
    assert tab.texts("[open] .output") == ["output of step 182"]
    search(tab, "output of step 77")
    assert tab.texts(".number") == ["77"]
    search(tab, "")
    assert is_at_step(tab, 181)

    tab.open(f"{viewer.url}#{run.id}/timeline?search=step+77").shows("mark", "step 77")
    search(tab, "")
    assert is_at_step(tab, 77)


def test_a_search_shows_a_match_deep_in_an_output_finds_failed_commands_and_says_when_nothing_matches(
    viewer, tab, written_run
):
    run = written_run().work(2)
    run.begin("cat log").end("line\n" * 300 + "a (Needle)\n" + "line\n" * 300)
    run.begin("false").end("[exit code 1]", failed=True)
    tab.open(viewer.url).shows(".number", "4")
    run.finish()
    tab.shows(".verdict", "passing")
    search(tab, "(needle")
    assert tab.texts("[open] mark") == ["(Needle"]
    tab.waits_for(
        "(mark => (({x, y}) => document.elementFromPoint(x + 2, y + 2))(mark.getBoundingClientRect()) === mark)"
        "(document.querySelector('mark'))"
    )
    search(tab, "failed")
    assert tab.texts(".number") == ["4"]
    assert tab.texts("mark") == ["failed"]
    search(tab, "absent")
    assert tab.texts(".panel .empty") == ['No step matches "absent".']

    tab.evaluate("document.querySelector('.runs input').focus()")
    tab.type("absent")
    tab.click(".tabs a", "usage")
    tab.shows(".plot")
    tab.reload()
    assert tab.shows(".runs li", 'No run matches "absent".')


def test_a_live_run_is_still_followed_after_another_tab_and_after_a_search(viewer, tab, written_run):
    run = written_run().work(30)
    tab.open(viewer.url).waits_for(AT_THE_END)
    tab.click(".tabs a", "usage")
    tab.shows(".plot")
    run.work(5)
    tab.click(".tabs a", "timeline")
    tab.shows(".number", "35")
    assert tab.waits_for(f"{AT_THE_END} && {IS_FOLLOWING}")
    search(tab, "step 7")
    search(tab, "")
    run.work(5)
    tab.shows(".number", "40")
    assert tab.waits_for(f"{AT_THE_END} && {IS_FOLLOWING}")

    scroll_to_step(tab, 10)
    run.work(5)
    tab.shows(".number", "45")
    assert is_at_step(tab, 10)
    tab.click(".tabs a", "usage")
    tab.shows(".plot")
    run.finish()
    tab.shows(".verdict", "passing")
    tab.back()
    assert is_at_step(tab, 10)


def test_an_open_output_of_a_live_run_holds_still_while_the_clocks_run(viewer, tab, written_run):
    run = written_run().work(30)
    tab.open(viewer.url).waits_for(AT_THE_END)
    tab.click(".command summary", "output of step 29")
    tab.shows(".output", "output of step 29")
    top = "Math.round(document.querySelector('.output').getBoundingClientRect().top)"
    before = tab.evaluate(top)
    run.work(20).begin("sleep 1000")
    tab.shows(".command .state", "running")
    # The page's own time is moved on, so that the test need not wait.
    tab.evaluate("(now => { Date.now = () => now() + 3600_000; })(Date.now)")
    tab.shows("header .clock", "1h 0")
    tab.shows(".command .clock", "1h 0")
    assert tab.evaluate(top) == before
    tab.click(".follow")
    assert tab.waits_for(AT_THE_END)
