"""The benchmark's command line."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks import real_projects
from benchmarks.real_projects.history import CheckoutHistory, HistoryCommit
from benchmarks.real_projects.projects import CorpusProject, read_projects
from benchmarks.real_projects.report import BY_HAND, make_report
from benchmarks.real_projects.scoring import run_trial
from benchmarks.real_projects.trials import HistoryTrial, TrialChooser
from benchmarks.real_projects.truth import run_stages_uncached


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=real_projects.__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds the checkouts")
    parser.add_argument("--project", action="append", help="only the project of this name")
    parser.add_argument("--trial", action="append", help="only trials whose id starts with this")
    parser.add_argument("--autodev", default=Path(sys.executable).with_name("autodev"), help="the program to measure")
    parser.add_argument("--results", default="results", help="the name under which its results are kept")
    parser.add_argument("--again", action="store_true", help="also run trials that have a result")
    parser.add_argument("--truth-only", action="store_true", help="choose the trials, and do not run AutoDev")
    parser.add_argument("--report", action="store_true", help="print the stored results, and run nothing")
    return parser.parse_args()


def _load_trials(project: CorpusProject, history: CheckoutHistory) -> list[HistoryTrial]:
    """Return the stored trials, after choosing them if the checkout or the owner's commands have changed."""
    path = project.data / "plan.json"
    inputs = [history.newest, project.stages, project.variables]
    if not path.exists() or json.loads(path.read_text())["inputs"] != inputs:
        plan = TrialChooser(project, history).choose()
        trials = {trial.id: asdict(trial) for trial in plan.trials}
        path.write_text(json.dumps({"inputs": inputs, "trials": trials, "dropped": plan.dropped}, indent=1))
    stored = json.loads(path.read_text())["trials"].values()
    return [HistoryTrial(**trial | {"commit": HistoryCommit(**trial["commit"])}) for trial in stored]


def _time_by_hand(project: CorpusProject, history: CheckoutHistory, path: Path) -> None:
    """Time the owner's commands once more, so that they and AutoDev are measured under the same load."""
    if not project.is_partial and not path.exists():
        path.write_text(str(run_stages_uncached(project, history, history.newest).seconds))


def _run_project(project: CorpusProject, options: argparse.Namespace) -> None:
    history = CheckoutHistory(project)
    for trial in _load_trials(project, history):
        path = project.data / options.results / f"{trial.id}.json"
        is_selected = not options.trial or trial.id.startswith(tuple(options.trial))
        if options.truth_only or not is_selected or (path.exists() and not options.again):
            continue
        path.parent.mkdir(exist_ok=True)
        if not options.trial:
            _time_by_hand(project, history, path.with_name(BY_HAND))
        result = run_trial(project, history, trial, os.path.abspath(options.autodev))
        path.write_text(json.dumps(asdict(result), indent=1))
        summary = result.answer.get("summary") or result.answer.get("error") or result.stderr[-300:]
        print(f"{project.name} {trial.id}: {result.score}, {result.seconds:.1f} s. {summary}", file=sys.stderr)


def main() -> None:
    options = _parse_options()
    folder = options.folder.resolve()
    if not (folder / "_environment.yaml").exists():
        sys.exit(f"{folder} has no _environment.yaml. See --help for what the folder holds.")
    projects = read_projects(folder)
    if options.project:
        if unknown := set(options.project).difference(project.name for project in projects):
            sys.exit(f"{folder} has no checkout with a NAME.yaml for: {', '.join(sorted(unknown))}.")
        projects = [project for project in projects if project.name in options.project]
    if not options.report:
        for project in projects:
            _run_project(project, options)
    print(make_report(folder, projects, options.results))


if __name__ == "__main__":
    main()
