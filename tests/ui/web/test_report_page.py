"""An evaluation's HTML report, in Chromium."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from autodev.batch.results import JobResult
from autodev.core.results import StopReason
from autodev.evals.reports.html import write_page

SAMPLE = Path(__file__).parents[2] / "evals/samples/format-1/report.json"
CUT_TABLES = "[...document.querySelectorAll('.wide')].filter(box => box.scrollWidth > box.clientWidth).length"
# The lowest contrast of any text with the page, as WCAG defines it.
LOWEST_CONTRAST = """(() => {
  const linear = value => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const luminance = colour => {
    const [red, green, blue] = colour.match(/\\d+/g).map(value => linear(value / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const page = luminance(getComputedStyle(document.body).backgroundColor);
  const colours = [...document.querySelectorAll("p, th, td, text")].map(node =>
    getComputedStyle(node)[node.tagName === "text" ? "fill" : "color"]);
  return Math.min(...colours.map(luminance).map(text => Math.max(text / page, page / text)));
})()"""


@pytest.mark.slow
def test_a_report_fits_its_window_is_legible_and_says_how_each_run_ended(tab, tmp_path):
    report = json.loads(SAMPLE.read_text())
    first, *others = TypeAdapter(list[JobResult]).validate_python(report["results"])
    stopped = replace(first, task="scikit-learn__scikit-learn-25570" * 3, stop_reason=StopReason.STEP_LIMIT)
    write_page(report | {"results": [stopped, *others]}, tmp_path / "report.html", print)
    tab.open((tmp_path / "report.html").as_uri()).shows(".tasks")
    assert tab.texts("[data-label=Reason]")[0].startswith("Stopped: step limit.")
    assert tab.texts("[data-label=Run]")[0] == first.run_id
    assert "Passed the grading" in tab.texts("th")
    for width, scheme in ((1280, "light"), (360, "dark")):
        tab.resize(width, 800, scheme)
        assert tab.evaluate(CUT_TABLES) == 0
        assert tab.evaluate(LOWEST_CONTRAST) >= 4.5
