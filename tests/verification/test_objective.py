"""Tests that the objective names, and the note that nothing ties a change to the objective."""

import pytest

from autodev.core.events import Feedback
from autodev.languages.base import Files
from autodev.verification.objective import Objective
from support.project import BUGGY, FIX
from support.script import bash

TESTS = [
    ("tests/test_cart.py::test_total[1-2]", "tests/test_cart.py"),
    ("tests/test_cart.py::TestTax::test_rate", "tests/test_cart.py"),
    ("shop.tests.OrderTests.test_paid", "shop/tests.py"),
    ("cart.test.js::cart::rounds each total up", "cart.test.js"),
    ("cart.test.js::cart::works", "cart.test.js"),
    ("example.com/shop::TestRefund/partial", "refund_test.go"),
]
TEXTS = {"tests/test_cart.py": "def test_total(): ...\nclass TestTax:\n    def test_rate(self): ..."}
OTHER_BUG = {"tax.py": "RATE = 0\n", "test_tax.py": "import tax\n\n\ndef test_rate():\n    assert tax.RATE == 20\n"}


@pytest.mark.parametrize(
    ("text", "indexes"),
    [
        ("Make test_total pass.", [0]),
        ("Fix `tests/test_cart.py::test_total`", [0]),
        ("Fix ./tests/test_cart.py.", [0, 1]),
        ("test_cart.py is red", [0, 1]),
        ("TestTax fails", [1]),
        ("OrderTests.test_paid fails", [2]),
        ("See shop/tests.py", [2]),
        ('"rounds each total up" fails', [3]),
        ("TestRefund is broken", [5]),
        ("The total works, as tests.py and test_total_with_tax show. Fix the rate of the cart.", []),
    ],
)
def test_an_objective_names_a_test_by_its_name_its_class_or_its_file(text, indexes):
    named = Objective(text).named_among(TESTS, Files(TEXTS, TEXTS.__getitem__))
    assert named == [TESTS[index][0] for index in indexes]


@pytest.mark.slow
def test_fixing_another_test_than_the_one_that_the_objective_names_is_unverified(project):
    story = project.commit(BUGGY | OTHER_BUG).run(bash(FIX), objective="Make test_rate pass.")
    assert story.verdict == "unverified"
    assert story.json["summary"] == "Named in the objective, and failing with the patch: `test_tax.py::test_rate`."
    assert "assert 0 == 20" in story.events(Feedback)[0].text


@pytest.mark.slow
def test_a_named_test_whose_file_cannot_be_imported_keeps_a_patch_from_being_verified(project):
    not_yet_written = {"test_tax.py": "from calc import tax\n\n\ndef test_rate():\n    assert tax() == 20\n"}
    story = project.commit(BUGGY | not_yet_written).run(bash(FIX), objective="Make test_rate pass.")
    assert story.json["summary"] == "Named in the objective, and failing with the patch: `test_tax.py`."


@pytest.mark.slow
def test_a_named_test_runs_although_the_patch_does_not_affect_its_package(project):
    files = {f"{folder}/pyproject.toml": f'[project]\nname = "{folder}"\n' for folder in ("calc", "tax")}
    files |= {f"calc/{path}": text for path, text in BUGGY.items()}
    files |= {f"tax/{path}": text for path, text in OTHER_BUG.items()}
    story = project.commit(files).run(bash(FIX), objective="Make test_rate pass.", directory=project / "calc")
    assert story.verdict == "unverified"
    assert story.evidence["still_failing"][0].endswith("test_tax.py::test_rate")


@pytest.mark.slow
@pytest.mark.parametrize(("objective", "is_tied"), [("Make test_add pass.", True), ("Set the tax rate.", False)])
def test_the_evidence_says_first_if_nothing_ties_a_change_to_the_objective(project, objective, is_tied):
    story = project.commit(BUGGY | OTHER_BUG).run(bash(FIX), objective=objective)
    assert story.verdict == "verified"
    lines = project.cli("show").out.partition("VERIFIED")[2].splitlines()
    assert ("Nothing ties the change to the objective" not in lines[1]) is is_tied
    assert ("With --acceptance" not in lines[1]) is is_tied
