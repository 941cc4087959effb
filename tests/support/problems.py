"""Model-written problems in HumanEval's format, and ways to evaluate on them."""

import asyncio
import json
from functools import partial

from autodev.batch.jobs import Job, JobContext
from autodev.batch.results import JobKey
from autodev.core.settings import Settings
from autodev.evals.humaneval.problem import Problem
from autodev.store.store import Store
from support.project import model
from support.script import say

BODY = "    if number < 0:\n        return 0\n    return 2 * number\n"


def problem(name, **changes):
    """A row whose function is called `name`, and doubles a number unless it is negative."""
    prompt = f'\n\ndef {name}(number):\n    """Twice it, or 0 if negative.\n    >>> {name}(2)\n    4\n    """\n'
    test = "def check(candidate):\n    assert candidate(2) == 4\n    assert candidate(-7171) == 0\n"
    return {"task_id": name, "prompt": prompt, "entry_point": name, "canonical_solution": BODY, "test": test} | changes


def write_rows(path, rows):
    """Writes a JSON Lines file, and returns its path."""
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def write(path, content):
    """A reply that writes a file with a text command."""
    return say(f"write {path}\n```\n{content}```")


def name_in(task, names):
    """Returns the one of the functions `names` that a task is about."""
    return next(name for name in names if f"`{name}`" in task or f"def {name}(" in task)


def evaluate(project, suite, rows, *flags, server=None, out="out"):
    """Runs `autodev eval`. The outcome also has the `report`, its `folder`, and `results` by task and variant."""
    folder = project.path.parent
    data = write_rows(folder / "data.jsonl", rows) if isinstance(rows, list) else rows
    model_flags = model(server) if server else ()
    done = project.cli("eval", suite, "--data", data, "--out", folder / out, "--json", *model_flags, *flags)
    done.report = json.loads(done.out)
    done.folder = folder / out
    done.results = {(result["task"], result["arm"]): result for result in done.report.get("results", ())}
    return done


def graded(grade_files, files):
    """Returns the result of a job that gives `files` to a suite's grading, in the sandbox, for `problem("f")`."""

    async def no_budget(_):
        return True

    written = {name: text.encode() for name, text in files.items()}
    job = Job(JobKey("f", "digest"), partial(grade_files, Problem(**problem("f")), written, Settings(sandbox="bwrap")))
    return asyncio.run(JobContext(job, Store.from_environment(), no_budget).execute()).result
