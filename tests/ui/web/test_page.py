"""`show --html`."""

import base64
import io
import re

import pytest
from PIL import Image as Picture

from autodev.core.messages import Image
from autodev.store.record import RunRecord
from autodev.ui.web.diffs import diff, diffs
from autodev.ui.web.page import single_page
from support.project import BUGGY
from support.script import Turn, bash

MARKUP = "</script><!--<script><img src=x onerror=alert(1)>{data}"


def opened(tab, page, folder):
    path = folder / "run.html"
    path.write_text(page)
    tab.open(path.as_uri()).shows("h1")


def test_the_page_stands_alone_and_hostile_text_stays_text(project, tab, tmp_path):
    raw = f"{MARKUP}\x1b[31m\u202e\u00e9"
    spelt = f"{MARKUP}\\x1b[31m\\u202e\u00e9"
    write = f"printf '%s\\n' '{raw}' | tee '<img src=x>'; echo later > other"
    project.commit(BUGGY).run(Turn(raw, bash(write).calls), bash("rm other"), objective=raw, checks=("true",))
    opened(tab, project.cli("show", "--html").out, tmp_path)
    assert tab.evaluate("document.querySelector('meta[http-equiv]').content").startswith("default-src 'none'")
    assert tab.texts("h1") == [spelt]
    assert tab.texts(".step > p")[0] == spelt
    tab.click("button", "Show all output")
    tab.shows(".output", MARKUP)
    assert not tab.texts("img")
    tab.click(".byline a", "Changed files")
    tab.shows(".line.added", spelt)
    assert tab.texts(".path") == ["<img src=x>", "other"]
    tab.click("button", "Next change")
    tab.shows(".file .tag", "deleted")
    assert tab.texts("img") == []
    assert tab.texts("aside") == []
    assert [request["url"] for request in tab.requests if not request["url"].startswith(("file:", "data:"))] == []


@pytest.mark.slow
def test_a_verification_shows_its_change_and_why_it_fails(project, tab, tmp_path):
    project.commit({"value": "good\n"}).write({"value": "bad\n"}).cli(
        "verify", "--check", "grep good value || ! echo No."
    )
    opened(tab, project.cli("show", "--html").out, tmp_path)
    tab.click(".tabs a", "changes")
    tab.shows(".line.added", "bad")
    tab.click(".tabs a", "evidence")
    tab.shows(".names pre", "No.")
    tab.click(".tabs a", "usage")


def test_the_page_of_a_live_run_says_when_it_was_made_and_offers_no_following(written_run, tab, tmp_path):
    run = written_run().begin("make")
    opened(tab, single_page(RunRecord.load(run.directory)), tmp_path)
    assert re.search(r"made on \w+ \d+, \d{4}.*while the run was still going", tab.texts(".verdict")[0])
    assert tab.texts(".command .state") == ["no result yet"]
    assert tab.texts(".follow") == []
    assert tab.texts(".clock") == []


def test_a_long_run_keeps_every_step_in_a_small_page_without_reasoning(written_run, tab, tmp_path):
    png = io.BytesIO()
    Picture.new("RGB", (7, 7)).save(png, "PNG")
    small = Image("image/png", base64.b64encode(png.getvalue()).decode())
    large = Image("image/png", "A" * 2**21)
    run = written_run()
    for number in range(1, 301):
        run.begin("make", native={"signature": "signed-reasoning"})
        run.end(f"{'x' * 30_000}\nend of {number}", (large, small) if number == 1 else ())
    page = single_page(RunRecord.load(run.directory))
    assert len(page) < 3_500_000
    assert "signed-reasoning" not in page
    opened(tab, page, tmp_path)
    tab.shows(".number", "300")
    assert tab.texts(".preview") == [f"end of {number}" for number in range(1, 301)]
    tab.click(".command summary")
    tab.shows(".output", "characters omitted")
    tab.shows(".command", "An image is left out.")
    assert tab.evaluate("(image => image.decode().then(() => image.naturalWidth))(document.querySelector('img'))") == 7


def test_diffs_name_each_kind_of_change_and_survive_lost_objects(project):
    files = {"old name": "same\n" * 9, "dos": "a\r\nb\r\n", "ends": "a\r\n", "tool": "x\n", "gone": "-- x\n"}
    change = (
        "mv 'old name' 'new name'; sed -i s/b/c/ dos; echo a > ends; chmod +x tool; rm gone; "
        "printf '\\0' > binary; printf 'caf\\351' > latin; seq 100000 > long"
    )
    record = project.commit(files).run(bash(change)).record
    found = {file["path"]: file for file in diff(record.directory, *record.tree_range)["files"]}
    assert {path: (f["kind"], f["added"], f["removed"], f["note"]) for path, f in found.items()} == {
        "binary": ("added", 0, 0, "Binary, or too large to compare."),
        "dos": ("modified", 1, 1, ""),
        "ends": ("modified", 1, 1, ""),
        "gone": ("deleted", 0, 1, ""),
        "latin": ("added", 1, 0, ""),
        "long": ("added", 100_000, 0, ""),
        "new name": ("renamed", 0, 0, "Was old name."),
        "tool": ("modified", 0, 0, "Mode 100644 became 100755."),
    }
    assert "\r" not in found["dos"]["text"]
    assert "-a\r\n+a" in found["ends"]["text"]
    assert "+caf\\xe9" in found["latin"]["text"]
    assert 0 < found["long"]["lines_left_out"] == 100_000 - found["long"]["text"].count("\n+")
    assert [path for path, file in found.items() if file["lines_left_out"]] == ["long"]
    lost, same, kept = diffs(record.directory, [(record.base, "1" * 40), (record.base, record.base), record.tree_range])
    assert "no longer has" in lost["error"]
    assert same["files"] == []
    assert len(kept["files"]) == len(found)
