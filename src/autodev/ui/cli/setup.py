"""`autodev init` and `trust`.

`autodev doctor`.
"""

import json
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from string import Template
from textwrap import indent
from typing import Any

from autodev.config.devcontainer import find_devcontainer
from autodev.config.loading import load_rules
from autodev.config.schema import json_schema
from autodev.config.trust import Trust, grants
from autodev.core.errors import UsageError
from autodev.languages.base import Files
from autodev.languages.registry import projects_at, test_commands
from autodev.runs.doctor import Diagnosis, Doctor
from autodev.runs.settings import KNOWN_NAMES, RULES_FILE, find_rules
from autodev.store.store import Store
from autodev.ui.cli.launch import options_from, run_until_signal, with_one_model
from autodev.ui.render.progress import PlainProgress
from autodev.ui.render.terminal import Line, emit, print_lines
from autodev.workspace.git.repository import find_repository, list_contents

_COLOURS = {"ok": "green", "note": "yellow", "failed": "red", "skipped": "dim"}


def print_schema() -> None:
    emit(json_schema(KNOWN_NAMES))


def init(directory: Path) -> None:
    repository = find_repository(directory)
    if existing := find_rules(repository):
        raise UsageError(f"{existing} already exists, and was left as it is. Edit it, or move it away first.")
    paths = {path for path in list_contents(repository).files if not (repository / path).is_symlink()}
    files = Files(paths, lambda path: (repository / path).read_text("utf-8-sig", errors="replace"))
    checks, projects = list(test_commands(files, ".", paths)), projects_at(files, ".")
    commands = {
        "build": next(filter(None, (project.build() for project in projects)), "make"),
        "lint": " && ".join(command for project in projects for command in project.linters(".")) or "make lint",
        "test": "make test ONLY={target}",
    }
    setup = list(dict.fromkeys(command for project in projects for command in project.setup()))
    # JSON's strings are also YAML's.
    text = Template((resources.files("autodev.config") / "template.yaml").read_text(encoding="utf-8")).substitute(
        checks=f"checks: {json.dumps(checks)}" if checks else '# checks: ["make test"]',
        setup="\n".join(f"#     - {json.dumps(command)}" for command in setup or ["make dependencies"]),
        commands="\n".join(f"#   {name}: {json.dumps(command)}" for name, command in commands.items()),
    )
    with (repository / RULES_FILE).open("x", encoding="utf-8") as file:
        file.write(text)
    found = f"The check is: {'; '.join(checks)}" if checks else "No tests were found, so name a check in it."
    print_lines([Line(f"Wrote {repository / RULES_FILE}. {found}")])
    if setup:
        print_lines([Line(f"To have the dependencies installed, uncomment sandbox.setup in it: {'; '.join(setup)}")])


def trust(directory: Path, revoke: bool) -> None:
    repository = find_repository(directory)
    record = Trust(Store.from_environment().home, repository)
    if revoke:
        record.revoke()
        print_lines([Line(f"The rules in {repository} are not trusted.")])
        return
    path, container = find_rules(repository), find_devcontainer(repository)
    if not (path or container):
        raise UsageError(f"{repository} has no {RULES_FILE}. `autodev init` writes one.")
    file = load_rules(path, KNOWN_NAMES) if path else None
    record.grant(*(found for found in (file, container) if found))
    if file:
        allowed = [Line(f"  line {line}: {what}", "yellow") for line, what in grants(file)]
        done = f"Trusted {path}, until it changes. It may now raise your limits{', and set:' if allowed else '.'}"
        print_lines([Line(done), *allowed])
    if container:
        what = f"build {container.dockerfile}, with the network" if container.dockerfile else f"use {container.image}"
        print_lines([Line(f"Trusted {container.path}, until it changes. It may now:"), Line(f"  {what}", "yellow")])
    print_lines([Line("To take that back: autodev trust --revoke")])


def examine(directory: Path, as_json: bool, flags: dict[str, Any]) -> int:
    """Returns the exit code that a run would get from the first failure."""
    found: list[Diagnosis] = []

    def report(diagnosis: Diagnosis) -> None:
        if all(diagnosis.text != earlier.text for earlier in found):
            found.append(diagnosis)
            head = f"{diagnosis.state:8} {diagnosis.part:8} "
            text = indent(diagnosis.text.strip(), " " * len(head)).lstrip()
            print_lines([Line(head + text, _COLOURS[diagnosis.state])], err=as_json)

    doctor = Doctor(report, PlainProgress(stream_events=False).progress)
    run_until_signal(doctor.examine(directory, options_from("", with_one_model(flags))))
    code = next((diagnosis.exit_code for diagnosis in found if diagnosis.exit_code), 0)
    if as_json:
        emit(json.dumps({"ok": not code, "findings": [asdict(diagnosis) for diagnosis in found]}))
    return code
