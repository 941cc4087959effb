"""What the viewer gives a person who must decide about a result, in Chromium."""

import json
import shlex
import shutil

import pytest

from autodev.core import events
from autodev.core.results import Acceptance, NotRun, RewrittenTest, Verdict
from autodev.store.prune import prune
from autodev.store.store import Store
from support.project import BUGGY, FIX, Project, model
from support.script import Turn, bash, calls
from support.server import ModelServer, Respondent

FITS_THE_WINDOW = "document.documentElement.scrollWidth === innerWidth"


def command_for(tab, scope, purpose):
    """Return the arguments of the command that the page offers for a purpose."""
    tab.shows(f"{scope} .purpose", purpose)
    commands = dict(zip(tab.texts(f"{scope} .purpose"), tab.texts(f"{scope} .next code"), strict=True))
    return shlex.split(commands[purpose])[1:]


@pytest.mark.slow
def test_attempts_are_told_apart_and_each_card_follows_a_resume_an_apply_and_a_deletion(project, viewer, tab, tmp_path):
    work = iter([bash(FIX, usage=(1000, 0)), bash(f"{FIX}; seq 3 > notes", usage=(2000, 0)), bash("touch other")])
    with Respondent(lambda _, replies: Turn("Done.", usage=(10, 0)) if replies else next(work)) as server:
        flags = ("--attempts", 3, "--check", "grep -F + calc.py", "--json", *model(server))
        ranking = json.loads(project.commit(BUGGY).cli("run", "Fix add.", *flags).out)["attempts"]
    best, second, failed = (rank["run_id"] for rank in ranking)
    tab.open(f"{viewer.url}#{best}/attempts").shows(".attempt:nth-child(3)", "failed")
    assert tab.texts(".attempt .id") == [best, second, failed]
    assert tab.texts(".attempt:nth-child(2) .path") == ["calc.py", "notes"]
    assert tab.texts("header dd")[0] == "2"
    assert tab.texts("header dd")[2] == "1.01K"
    assert tab.evaluate("new Set([...document.querySelectorAll('.attempt')].map(card => card.offsetTop)).size") == 1
    assert tab.evaluate("document.querySelector('.attempt:last-child').getBoundingClientRect().right") <= 1280
    tab.shows(".runs .kind")
    labels = [f"attempt {rank['attempt']}, ranked {number} of 3" for number, rank in enumerate(ranking, 1)]
    assert sorted(tab.texts(".runs .kind")) == sorted(labels)

    with ModelServer([bash(FIX), Turn("Done.")]) as server:
        project.cli(*command_for(tab, ".attempt:nth-child(3)", "Follow up"), "Use a plus.", *model(server))
    tab.shows(".attempt:nth-child(3) .badge", "verified")
    assert tab.texts(".attempt:nth-child(3) .path") == ["calc.py", "other"]
    tab.click(".attempt:nth-child(3) h2 a")
    tab.shows(".request", "Use a plus.")
    assert tab.texts(".verdict .badge") == ["verified"]
    tab.back()

    elsewhere = Project(tmp_path / "elsewhere").commit()
    assert elsewhere.cli(*command_for(tab, ".attempt:nth-child(2)", "Take it")).returncode == 0
    assert (project / "notes").exists()
    assert elsewhere.cli(*command_for(tab, ".attempt:nth-child(2)", "Take it back")).returncode == 0
    assert not (project / "notes").exists()

    shutil.rmtree(tmp_path / "store/runs" / second)
    tab.shows(".attempt:nth-child(2)", "has been deleted")
    (tmp_path / "run.html").write_text(project.cli("show", best, "--html").out)
    tab.open(f"{(tmp_path / 'run.html').as_uri()}#{best}/attempts").shows(".attempt:nth-child(2)", "has been deleted")
    assert tab.texts(".attempt .path") == ["calc.py", "calc.py", "other"]


@pytest.mark.slow
def test_a_test_broken_among_80_old_failures_has_its_message_and_links_to_its_steps(project, viewer, tab):
    old_failures = "".join(f"def test_old_{number}(): assert False\n" for number in range(80))
    tests = f"from calc import add\n{old_failures}def test_zero(): assert add(1, 0) == 1, 'Zero matters.'\n"
    run = project.commit({"calc.py": BUGGY["calc.py"], "test_calc.py": tests}).run(
        bash("sed -i 's/a - b/a * b/' calc.py"),
        bash("echo A remark > notes.txt"),
        bash("python -m pytest -q -k zero"),
        max_steps=3,
        checks=("python -m pytest -q --tb=short",),
    )
    tab.open(viewer.url).click(".highlights a", "1 broken")
    tab.shows(".names.bad li", "test_calc.py::test_zero")
    assert "Zero matters." in tab.texts(".names.bad pre")[0]
    assert tab.texts(".suspects a") == ["step 3", "step 1"]
    assert command_for(tab, "header", "Go on") == ["resume", run.record.id]
    tab.click(".suspects a", "step 1")
    assert tab.shows(".line.added", "a * b")


@pytest.mark.slow
def test_a_review_shows_the_diff_of_its_branch(project, viewer, tab):
    project.commit(BUGGY).git("checkout", "-q", "-b", "feature")
    project.commit({"calc.py": "def add(a, b):\n    return a + b\n"}).write({"notes": "Untracked.\n"})
    with ModelServer([calls(("stop", {"summary": "It is right."}))]) as server:
        review = json.loads(project.cli("review", "--check", "grep -F + calc.py", "--json", *model(server)).out)
    tab.open(viewer.url).click(".tabs a", "changes")
    tab.shows(".line.added", "a + b")
    assert tab.texts(".path") == ["calc.py", "notes"]
    assert tab.texts(".compared")[0].startswith("This compares feature against main")
    assert tab.texts("header .id") == [review["run_id"]]
    assert tab.texts(".purpose") == ["Ask the reviewer", "Read it"]


@pytest.mark.slow
def test_an_objective_from_a_template_is_titled_by_its_first_sentence(viewer, tab, written_run):
    written_run("## Bug report\n\nThe total is wrong. It is too low.")
    tab.open(viewer.url).shows("h1")
    assert tab.texts("h1") == ["The total is wrong."]
    assert tab.texts(".runs .objective") == ["The total is wrong."]
    assert "The total is wrong." in tab.evaluate("document.title")


@pytest.mark.slow
def test_changed_assertions_tests_not_run_and_acceptance_tests_are_shown(viewer, tab, written_run):
    acceptance = Acceptance(
        passed=("test_met",), failed=("test_unmet",), messages={"test_unmet": "3 != 4"}, sources={"test_unmet": "code"}
    )
    run = written_run().finish(
        Verdict.UNVERIFIED,
        rewritten=(
            RewrittenTest("test_total", "acceptable", "test_cart.py", "assert total == 1", "assert total == 2"),
        ),
        not_run=(NotRun("package", "docs", "the budget was spent"),),
        still_failing=("constructor", "test_old"),
        messages={"test_old": "It was always so."},
        acceptance=acceptance,
    )
    tab.open(f"{viewer.url}#{run.id}/evidence").shows(".sides")
    assert tab.texts(".sides pre") == ["assert total == 1", "assert total == 2"]
    assert tab.texts(".names.bad pre") == ["3 != 4", "code"]
    assert "docs the budget was spent" in tab.texts(".names li")
    assert tab.texts(".highlights a") == ["1 changed test", "1 not run", "1 of 2 acceptance tests passed"]
    tab.click(".message summary", "test_old")
    tab.reload()
    tab.shows(".message pre", "It was always so.")
    tab.resize(340, 700)
    assert tab.evaluate(FITS_THE_WINDOW)


@pytest.mark.slow
def test_a_run_that_is_resumed_and_then_pruned_while_it_is_open_says_so(viewer, tab, written_run, tmp_path):
    run = written_run(repository=tmp_path).work(1).finish()
    tab.open(viewer.url).shows(".purpose", "Follow up")
    tab.evaluate("navigator.clipboard.writeText = async text => { window.copied = text; }")
    tab.click(".next button")
    tab.shows(".next button", "Copied")
    assert tab.evaluate("copied") == f"autodev resume {run.id} "
    with run.directory.locked():
        run.write(events.Resumed(run.id, run.settings))
        tab.shows(".verdict", "The run was resumed")
        assert tab.texts(".purpose") == ["Read it"]
        run.finish()
    assert prune(Store.from_environment(), None, 0).deleted
    tab.shows("[role=alert]", "has been deleted")
    assert tab.texts(".next") == []
