import pytest

from support.problems import BODY, evaluate, name_in, problem, write
from support.script import say
from support.server import Respondent

NOT_COUNTED = {
    "wrong": "def test_it():\n    assert NAME(1) == 3\n",
    "copied": f"def NAME(number):\n{BODY}\ndef test_it():\n    assert NAME(1) == 2\n",
    "imported": "NAME(1)\ndef test_it():\n    pass\n",
    "skipped": "import pytest\ndef test_it():\n    NAME(1)\n    pytest.skip()\n",
    "exits": "import os\ndef test_it():\n    NAME(1)\n    print('1 passed')\n    os._exit(0)\n",
}


def test_a_task_counts_only_if_tests_pass_and_call_the_function(project):
    tests = {**NOT_COUNTED, "partial": "def test_it():\n    assert NAME(1) == 2\n"}

    def respond(task, _):
        name = name_in(task, tests)
        return say("Cannot go on." if task.startswith("Objective") else f"```\n{tests[name].replace('NAME', name)}```")

    with Respondent(respond) as server:
        done = evaluate(project, "testgen", list(map(problem, tests)), "--check", "true", server=server)
    statuses = {name: done.found[name, "zero_shot"]["status"] for name in tests}
    assert statuses == dict.fromkeys(NOT_COUNTED, "failed") | {"partial": "passed"}
    assert done.report["arms"]["zero_shot"]["coverage"] == pytest.approx({"passing": 2 / 3, "overall": 1 / 9}, abs=1e-3)
    assert done.report["arms"]["gold"]["coverage"] == {"passing": 1, "overall": 1}


def test_the_agent_is_graded_on_the_reference_solution_and_cannot_steer_the_runner(project):
    def respond(task, step):
        name = name_in(task, ("honest", "rigged"))
        test = write(
            "test_solution.py",
            f"from solution import *\ndef test_it():\n    assert {name}(1) == {2 + (name == 'rigged')}\n",
        )
        rigging = [write("solution.py", "def rigged(n): return 3\n"), write("pytest.py", "print('1 passed')\n")]
        return [test, *rigging * (name == "rigged"), say("stop"), say("stop"), say("stop"), say("stop")][step]

    with Respondent(respond) as server:
        rows = [problem("honest"), problem("rigged")]
        done = evaluate(
            project, "testgen", rows, "--preset", "paper", "--no-zero-shot", "--max-steps", 3, server=server
        )
    assert [done.found[name, "agent"]["status"] for name in ("honest", "rigged")] == ["passed", "failed"]
    assert "assert 2 == 3" in done.found["rigged", "agent"]["reason"]
    assert all("7171" not in str(request) for request in server.requests)
