"""The stored results of a folder's trials, as Markdown."""

import json
import statistics
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.real_projects.projects import CorpusProject
from benchmarks.real_projects.scoring import SCORES

BY_HAND = "seconds-by-hand.txt"
_DEFAULT_BUDGET_SECONDS = 120


def _truth(project: CorpusProject, trial: dict[str, Any]) -> str:
    """Say what the owner's commands gave, and how that was found."""
    words = [f"`{trial['failed_stage']}` fails" if trial["failed_stage"] else "passes"]
    if project.is_partial:
        words.append("the commit's test files only")
    if not trial["is_replayed"]:
        words.append("at its own commit")
    return "; ".join(words)


def make_report(folder: Path, projects: list[CorpusProject], results: str) -> str:
    lines = ["| Project | Trial | Truth | Verdict | Score | Seconds | By hand |", "|---|---|---|---|---|---|---|"]
    dropped = [f"- {path.stem}: {path.read_text().strip()}" for path in sorted(folder.glob("*.dropped"))]
    scores = Counter[str]()
    not_run = 0
    shares_of_target = []
    times = []
    for project in projects:
        plan_path = project.data / "plan.json"
        if not plan_path.exists():
            dropped.append(f"- {project.name}: Its trials have not been chosen.")
            continue
        plan = json.loads(plan_path.read_text())
        dropped += [f"- {project.name}: {reason}" for reason in plan["dropped"]]
        for trial_id, trial in plan["trials"].items():
            cells = [project.name, trial_id, _truth(project, trial)]
            by_hand = trial["seconds_by_hand"]
            if (project.data / results / BY_HAND).exists():
                by_hand = float((project.data / results / BY_HAND).read_text())
            result_path = project.data / results / f"{trial_id}.json"
            if result_path.exists():
                result = json.loads(result_path.read_text())
                scores[result["score"]] += 1
                times.append(result["seconds"])
                if not project.is_partial:
                    shares_of_target.append(result["seconds"] / (2 * by_hand + 3))
                cells += [f"`{result['answer'].get('verdict')}`", result["score"], f"{result['seconds']:.1f}"]
            else:
                not_run += 1
                cells += ["", "not run", ""]
            lines.append(f"| {' | '.join(cells)} | {by_hand:.1f} |")

    lines += ["", "Dropped:", "", *dropped, ""]
    counts = ", ".join(f"{scores[name]} {name}" for name in SCORES)
    lines.append(f"Of {scores.total()} trials: {counts}. Not run: {not_run}.")
    if shares_of_target:
        within = sum(1 for share in shares_of_target if share <= 1)
        lines.append(
            f"Where the whole suite was run by hand, the target is twice that time plus 3 s. The median trial took "
            f"{statistics.median(shares_of_target):.2f} of it, and {within} of {len(shares_of_target)} met it."
        )
    if times:
        over = sum(1 for seconds in times if seconds > _DEFAULT_BUDGET_SECONDS + 10)
        lines.append(
            f"The median verdict took {statistics.median(times):.1f} s, and the slowest {max(times):.1f} s. "
            f"Over the default budget plus 10 s: {over}."
        )
    return "\n".join(lines)
