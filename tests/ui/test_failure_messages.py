"""A broken test's message reaches every display, however much else the check printed."""

import json

import pytest

from support.script import bash

TESTS = """\
import pytest

from calc import add


@pytest.mark.parametrize("number", range(40))
def test_early(number):
    pytest.fail("noise " * 200)


def test_add():
    print("chatter\\n" * 5000)
    assert add(2, 3) == 5, "the sum is off"


@pytest.mark.parametrize("number", range(40))
def test_late(number):
    pytest.fail("noise " * 200)
"""


@pytest.mark.slow
def test_one_broken_test_among_80_old_failures_has_its_message_at_a_step_limit(project):
    project.commit({"calc.py": "def add(a, b):\n    return a + b\n", "test_calc.py": TESTS})
    story = project.run(bash("sed -i s/+/-/ calc.py"), max_steps=1)
    assert story.stop_reason == "step_limit"
    assert story.evidence["broken"] == ["test_calc.py::test_add"]

    messages = json.loads(project.cli("show", "--json").out)["evidence"]["messages"]
    assert "the sum is off" in messages["test_calc.py::test_add"]
    assert "the sum is off" in project.cli("show").out.partition("  broken    ")[2][:500]
    assert "the sum is off" in project.cli("show", "--markdown").out
