"""AutoDev's verdict on each recorded run, beside the result of the task's hidden tests. This scores no model.

python -m benchmarks.verdicts DATA [--only TEXT]
"""

import argparse
import json
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

from autodev.evals.swebench.instance import Instance
from benchmarks.replay import replay
from benchmarks.tasks import built_tasks, is_resolved

HIDDEN = ".venv/hidden.patch"  # ignored, so it is in every copy and in no patch


def with_hidden_tests(task: Instance) -> str:
    paths = re.findall(r"^\+\+\+ b/(.+)$", task.test_patch, re.MULTILINE)
    restore = "".join(f"rm -f {path}; git checkout -q HEAD -- {path}; " for path in map(shlex.quote, paths))
    return f"{restore}git apply {HIDDEN} && {task.test_command}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds tasks.jsonl and recordings/")
    parser.add_argument("--only", action="append", help="tasks whose id holds this text")
    options = parser.parse_args()

    outcomes = Counter[tuple[str, bool]]()
    disagreements = 0
    print("| Task | Recording | Hidden tests | Verdict | With the hidden tests as the check |\n|---|---|---|---|---|")
    for task, repository in built_tasks(options.data, options.only):
        for path in sorted(options.data.glob(f"recordings/*/{task.name}.json")):
            recording = json.loads(path.read_text())
            own = replay(recording, task, repository, "chat:mock", task.test_command)
            (repository / HIDDEN).write_text(task.test_patch)
            try:
                hidden = replay(recording, task, repository, "chat:mock", with_hidden_tests(task))
            finally:
                (repository / HIDDEN).unlink()
            resolved = is_resolved(task, repository, own["patch"])
            outcomes[own["verdict"], resolved] += 1
            disagreements += resolved != (hidden["verdict"] in ("verified", "passing"))
            cells = (task.name.partition("__")[2], path.parent.name, "pass" if resolved else "fail")
            print(f"| {' | '.join(cells)} | `{own['verdict']}` | `{hidden['verdict']}` |", flush=True)
            print(f"  {own['summary']}\n  {hidden['summary']}", file=sys.stderr)
    for (verdict, resolved), count in sorted(outcomes.items()):
        print(f"{count} {verdict}, where the hidden tests {'pass' if resolved else 'fail'}")
    print(f"With the hidden tests as the check, {disagreements} disagree")
    sys.exit(not outcomes or disagreements > 0)


if __name__ == "__main__":
    main()
