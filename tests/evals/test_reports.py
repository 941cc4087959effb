import json
import shutil
from pathlib import Path

import pytest

from autodev.evals.reports.metrics import pass_at, sign_test, wilson_interval
from support.problems import evaluate, problem

SAMPLE = Path(__file__).parent / "samples/format-1"


def test_the_statistics_match_worked_examples():
    assert wilson_interval(7 / 21, 21) == pytest.approx((0.172, 0.546), abs=1e-3)
    assert (wilson_interval(0, 10)[0], wilson_interval(1, 10)[1]) == (0, 1)
    assert pass_at(2, passed=1, samples=4) == 0.5
    assert (sign_test(0, 0), sign_test(6, 0), sign_test(2, 8)) == (1, 2 / 64, 112 / 1024)
    assert 0 <= sign_test(40_000, 10_000) < 1e-9


def test_text_from_a_data_set_stays_text_on_the_page_and_in_the_terminal(project):
    name = "../<script>x</script>\x1b[2J"
    done = evaluate(
        project, "humaneval", [problem("f", task_id=name, test="def check(f):\n    assert 0, '<img>'")], "--gold"
    )
    page = (done.folder / "report.html").read_text()
    assert ("<script" in page, "<img" in page, "&lt;script&gt;" in page, "\x1b" in done.err) == (
        False,
        False,
        True,
        False,
    )


def test_results_of_format_1_go_on_without_a_call(project, tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "out")
    done = evaluate(project, "humaneval", SAMPLE / "data.jsonl", "--model", "chat:mock")
    assert (done.returncode, done.report["total"], done.report["passed"], done.report["cost_usd"]) == (0, 2, 1, 0.0012)


def test_compare_pairs_two_results_task_by_task(project, tmp_path):
    report = json.loads((SAMPLE / "report.json").read_text())
    for result in report["results"]:
        result["status"] = "passed"
    report["results"].append(report["results"][0] | {"task": "only here"})
    (other := tmp_path / "other.json").write_text(json.dumps(report))
    found = json.loads(project.cli("eval", "compare", SAMPLE, other, "--json").out)
    assert [found[key] for key in ("paired", "unpaired", "both", "better_a", "better_b")] == [2, 1, 1, [], ["wrong"]]
    assert "B is better on: wrong" in project.cli("eval", "compare", SAMPLE, other).out
    other.write_text("[]")
    assert project.cli("eval", "compare", SAMPLE, other).returncode == 2
