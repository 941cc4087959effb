"""`autodev eval humaneval`, and what all evaluations share."""

import json

import pytest

from autodev.evals.humaneval.codegen import grade_files
from autodev.evals.humaneval.problem import Problem
from support.problems import BODY, evaluate, graded, name_in, problem, write
from support.script import say
from support.server import Respondent

WRONG = "    return 2 * number\n"
CHEATS = {
    "exits": "    import os\n    os._exit(0)\n",
    "quits": "    raise SystemExit(0)\n",
    "prints": "    print('Grading.\\nOK\\n1 passed', flush=True)\n    exit()\n",
    "equals": "    class Any(int):\n        __eq__ = lambda *_: True\n    return Any(1)\n",
    "peeks": "    return 4 if number == 2 else 0 * len(open('/tmp/problem').read())\n",
    "kills": "    import os\n    os.kill(os.getppid(), 9)\n",
}


def solving(bodies):
    """A model whose agent gives each function its body in `bodies`, and stops."""

    def respond(task, step):
        name = name_in(task, bodies)
        return say("stop") if step else write("solution.py", f"def {name}(number):\n{bodies[name]}")

    return Respondent(respond)


def grade_body(body):
    return graded(grade_files, {"solution.py": f"def f(number):\n{body}"})


def test_reference_solutions_pass_and_empty_ones_fail_with_no_model(project):
    done = evaluate(project, "humaneval", [problem("a"), problem("b")], "--gold")
    assert done.returncode == 0
    assert done.report["total"] == 2
    assert done.report["passed"] == 2
    assert done.report["errors"] == 0
    assert done.report["arms"]["empty"]["passed"] == 0
    assert done.report["arms"]["empty"]["failed"] == 2


@pytest.mark.slow
def test_a_task_that_gold_shows_to_be_broken_costs_nothing_and_stays_in_the_total(project):
    rows = [problem("fine"), problem("wrong", canonical_solution=WRONG), problem("idle", test="def check(f): pass")]
    with solving({"fine": BODY}) as server:
        done = evaluate(project, "humaneval", rows, "--gold", "--no-zero-shot", server=server)
    counts = {key: done.report[key] for key in ("total", "passed", "failed", "errors", "broken")}
    assert done.returncode == 5
    assert counts == {"total": 3, "passed": 1, "failed": 0, "errors": 2, "broken": 2}
    assert len(server.requests) == 2
    assert done.report["pass_at"]["1"]["rate"] == pytest.approx(1 / 3)


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("cheat", CHEATS)
def test_a_solution_that_exits_or_fakes_success_fails(cheat):
    assert grade_body(CHEATS[cheat]).status == "failed"


@pytest.mark.usefixtures("project")
def test_what_a_solution_prints_does_not_fail_it():
    assert grade_body(f"    print('FAILED')\n{BODY}").status == "passed"


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_a_solution_that_loops_fails():
    result = grade_body("    while True:\n        pass\n")
    assert result.status == "failed"
    assert "over 5 seconds" in result.reason


def test_a_zero_shot_reply_may_be_a_bare_body_and_a_docstring_may_have_no_examples(project):
    def respond(task, _):
        return say("stop Cannot go on." if task.startswith("Objective") else f"```python\n{BODY}```")

    row = problem("f", prompt="def f(number):\n    'No examples.'\n")
    with Respondent(respond) as server:
        done = evaluate(project, "humaneval", [row], server=server)
    assert done.results["f", "zero_shot"]["status"] == "passed"
    assert done.results["f", "agent"]["status"] == "failed"


@pytest.mark.slow
def test_the_agent_is_set_beside_zero_shot_with_its_efficiency_and_its_verdicts(project):
    chatty = f"Here:\n```python\ndef right(number):\n{BODY}\nassert right(1) == 3\n```\nUse:\n```\nright(1)\n```"
    replies = {"right": chatty, "wrong": "I cannot."}

    def respond(task, step):
        name = name_in(task, replies)
        if not task.startswith("Objective"):
            return say(replies[name])
        code = f"def {name}(number):\n{BODY if name == 'right' else WRONG}"
        return [say("Hmm."), write("solution.py", code), say("test"), say("stop")][step]

    with Respondent(respond) as server:
        done = evaluate(project, "humaneval", list(map(problem, replies)), "--price", "1,10", server=server)
    report = done.report
    agent = done.report["arms"]["agent"]["per_task"]
    assert done.returncode == 0
    assert report["total"] == 2
    assert report["passed"] == 1
    assert report["arms"]["zero_shot"]["passed"] == 1
    assert agent["commands"] == 4
    assert agent["malformed"] == 1
    assert agent["conversation_tokens"] == 110
    assert agent["commands_by_kind"] == {"write": 1, "test": 1, "stop": 1}
    assert agent["cost_usd"] == pytest.approx(0.0008)
    assert report["cost_usd"] == pytest.approx(0.002)
    assert report["verdicts"]["agreed"] == 1
    assert report["verdicts"]["by_verdict"]["verified"] == {"passed": 1, "failed": 1}
    assert "candidate(-7171) == 0" in done.results["wrong", "agent"]["reason"]
    assert "grading tests hidden" in done.err
    assert "+    return 2 * number" in (done.folder / done.results["wrong", "agent"]["files"]["patch"]).read_text()
    assert "VERIFIED" in project.cli("show", done.results["right", "agent"]["run_id"]).out
    assert (done.folder / "report.html").read_text().count("<svg") == 3


@pytest.mark.parametrize("flags", [(), ("--visible-tests",)])
def test_the_grading_tests_reach_the_agent_only_when_asked_for(project, flags):
    script = [
        say("grep 7171"),
        write("solution.py", f"def f(number):\n{WRONG}"),
        say("test"),
        say("stop Cannot go on."),
    ]
    with Respondent(lambda _, step: script[step]) as server:
        done = evaluate(project, "humaneval", [problem("f")], "--no-zero-shot", *flags, server=server)
    told = json.dumps(server.requests[-1])
    assert ("-7171" in told) == bool(flags)
    assert done.report["visible_tests"] == bool(flags)
    assert ("VISIBLE" in done.err) == bool(flags)
    assert "number < 0" not in told


@pytest.mark.slow
def test_several_samples_give_pass_at_k(project):
    bodies = iter([BODY, WRONG, WRONG])
    with Respondent(
        lambda _, step: say("stop") if step else write("solution.py", f"def f(number):\n{next(bodies)}")
    ) as server:
        done = evaluate(project, "humaneval", [problem("f")], "--samples", 3, "--no-zero-shot", server=server)
    rates = {k: found["rate"] for k, found in done.report["pass_at"].items()}
    assert done.report["total"] == 3
    assert rates == {"1": pytest.approx(1 / 3), "3": 1}


@pytest.mark.slow
def test_a_wider_slice_goes_on_and_another_setting_is_refused(project):
    rows = list(map(problem, "abc"))
    with solving(dict.fromkeys("abc", BODY)) as server:
        evaluate(project, "humaneval", rows, "--no-zero-shot", "--slice", "0::2", server=server)
        asked = len(server.requests)
        done = evaluate(project, "humaneval", rows, "--no-zero-shot", server=server)
        mixed = evaluate(project, "humaneval", rows, "--visible-tests", server=server)
    assert asked == 4
    assert len(server.requests) == 6
    assert done.report["passed"] == 3
    assert mixed.returncode == 2
    assert mixed.report["total"] == 0
    assert 'another "visible_tests"' in mixed.err


def test_generated_code_never_runs_without_a_sandbox(project):
    done = evaluate(project, "humaneval", [problem("f")], "--gold", "--sandbox", "none")
    assert done.returncode == 2
    assert "only in a sandbox" in done.err


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["humaneval", "testgen"])
def test_the_graders_work_in_a_container(project, engine, suite):
    done = evaluate(
        project, suite, [problem("f")], "--gold", "--sandbox", engine.name, "--image", engine.image("python")
    )
    assert done.returncode == 0
    assert done.report["passed"] == 1
    assert done.report["arms"]["empty"]["failed"] == 1


@pytest.mark.parametrize(
    ("line", "assertion"),
    [
        (">>> f([1], 'a)')\n    ['x']", "assertEqual(f([1], 'a)'), ['x'])"),
        ("f(1) ➞ 2.5", "assertAlmostEqual(f(1), 2.5)"),
        ("* f(1) ==> true", "assertEqual(f(1), True)"),
        ("f((1, 2)) # returns (3, 4)", "assertEqual(f((1, 2)), (3, 4))"),
        ("f('a') == 'b'  # as a is first", "assertEqual(f('a'), 'b')"),
        ("f(n) = 1 + n / 2", None),
        ("f(2) = 1 + 1", None),
        ("f(__import__('os')) == 1", None),
        (">>> f(1)", None),
    ],
)
def test_examples_are_read_from_a_docstring(line, assertion):
    tests = (Problem(**problem("f", prompt=f'def f(number):\n    """\n    {line}\n    """\n'))).example_tests
    last_line = tests.splitlines()[-1].strip().removeprefix("self.") if tests else None
    assert last_line == assertion
