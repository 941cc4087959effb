"""Model-written problems in HumanEval's format."""

import json

from support.project import model
from support.script import say

BODY = "    if number < 0:\n        return 0\n    return 2 * number\n"


def problem(name, **changes):
    """Its function has its name."""
    prompt = f'\n\ndef {name}(number):\n    """Twice it, or 0 if negative.\n    >>> {name}(2)\n    4\n    """\n'
    test = "def check(candidate):\n    assert candidate(2) == 4\n    assert candidate(-7171) == 0\n"
    return {"task_id": name, "prompt": prompt, "entry_point": name, "canonical_solution": BODY, "test": test} | changes


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def write(path, content):
    return say(f"write {path}\n```\n{content}```")


def name_in(task, names):
    return next(name for name in names if f"`{name}`" in task or f"def {name}(" in task)


def evaluate(project, suite, rows, *flags, server=None, out="out"):
    """The command's outcome, with its `report`, and each result in `found` by its task and arm."""
    folder = project.path.parent
    data = write_rows(folder / "data.jsonl", rows) if isinstance(rows, list) else rows
    chosen = model(server) if server else ()
    done = project.cli("eval", suite, "--data", data, "--out", folder / out, "--json", *chosen, *flags)
    done.report, done.folder = json.loads(done.out), folder / out
    done.found = {(result["task"], result["arm"]): result for result in done.report.get("results", ())}
    return done
