"""Statistics, the HTML page, stored results and `autodev eval compare`."""

import json
import shutil
from pathlib import Path

import pytest

from autodev.batch.folder import open_results_folder
from autodev.core.errors import UsageError
from autodev.evals.reports.metrics import pass_at, sign_test, wilson_interval
from support.problems import evaluate, problem

SAMPLE = Path(__file__).parent / "samples/format-1"


def test_the_statistics_match_worked_examples():
    assert wilson_interval(7 / 21, 21) == pytest.approx((0.172, 0.546), abs=1e-3)
    assert wilson_interval(0, 10)[0] == 0
    assert wilson_interval(1, 10)[1] == 1
    assert pass_at(2, passed=1, samples=4) == 0.5
    assert sign_test(0, 0) == 1
    assert sign_test(6, 0) == 2 / 64
    assert sign_test(2, 8) == 112 / 1024
    assert 0 <= sign_test(40_000, 10_000) < 1e-9


def test_text_from_a_data_set_stays_text_on_the_page_and_in_the_terminal(project):
    name = "../<script>x</script>\x1b[2J"
    done = evaluate(
        project, "humaneval", [problem("f", task_id=name, test="def check(f):\n    assert 0, '<img>'")], "--gold"
    )
    page = (done.folder / "report.html").read_text()
    assert "<script" not in page
    assert "<img" not in page
    assert "&lt;script&gt;" in page
    assert "\x1b" not in done.err


def test_results_of_format_1_go_on_without_a_call(project, tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "out")
    done = evaluate(project, "humaneval", SAMPLE / "data.jsonl", "--model", "chat:mock")
    assert done.returncode == 0
    assert done.report["total"] == 2
    assert done.report["passed"] == 1
    assert done.report["cost_usd"] == 0.0012


def test_results_that_were_stored_without_a_goal_have_that_of_their_preset(project, tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "out")
    rules = project.config({"goal": "tests"})
    done = evaluate(project, "humaneval", SAMPLE / "data.jsonl", "--model", "chat:mock", "--config", rules)
    assert done.returncode == 2
    assert 'another "goal", "patch"' in done.err


def test_results_with_another_goal_than_their_presets_are_kept_apart(tmp_path):
    with open_results_folder(tmp_path, {"preset": "testgen", "goal": "patch"}):
        pass
    with pytest.raises(UsageError, match='another "goal"'), open_results_folder(tmp_path, {"preset": "testgen"}):
        pass


def test_compare_pairs_two_results_task_by_task(project, tmp_path):
    report = json.loads((SAMPLE / "report.json").read_text())
    for result in report["results"]:
        result["status"] = "passed"
    report["results"].append(report["results"][0] | {"task": "only here"})
    other = tmp_path / "other.json"
    other.write_text(json.dumps(report))
    found = json.loads(project.cli("eval", "compare", SAMPLE, other, "--json").out)
    assert found["paired"] == 2
    assert found["unpaired"] == 1
    assert found["both"] == 1
    assert found["better_a"] == []
    assert found["better_b"] == ["wrong"]
    assert "B is better on: wrong" in project.cli("eval", "compare", SAMPLE, other).out
    other.write_text("[]")
    assert project.cli("eval", "compare", SAMPLE, other).returncode == 2
