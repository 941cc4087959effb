"""The flags that commands share, and their completion in a shell."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import autodev
from autodev.core.settings import OPTIONS
from autodev.ui.cli.commands import autodev as command_line
from support.project import command, model
from support.server import ModelServer


def flags_of(name):
    command = command_line
    for word in name.split():
        command = command.commands[word]
    return [flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")]


@pytest.mark.parametrize("name", ["run", "resume", "chat", "review", "acp", "doctor", "batch", "eval humaneval"])
def test_each_command_that_calls_a_model_has_the_flag_of_every_setting(name):
    expected = {option.flag.partition("/")[0] for option in OPTIONS if option.flag and not option.is_budget}
    assert expected <= set(flags_of(name))


def test_the_help_lists_model_first_and_config_after_preset():
    flags = flags_of("doctor")
    assert flags[0] == "--model"
    assert flags[flags.index("--preset") + 1] == "--config"


def test_a_new_field_and_its_row_in_the_settings_make_a_flag_that_reaches_the_run(project, tmp_path):
    package = shutil.copytree(Path(autodev.__file__).parent, tmp_path / "edited/autodev")
    settings = package / "core/settings.py"
    source = settings.read_text()
    source = source.replace("\n    max_steps: int", '\n    colour: str = "red"\n    max_steps: int')
    source = source.replace("\nOPTIONS = (", '\nOPTIONS = (Option("colour", "The colour.", flag="--colour"),')
    settings.write_text(source)
    environment = os.environ | {"PYTHONPATH": str(package.parent)}

    def output_of(*arguments):
        return subprocess.run(command(*arguments), cwd=project.path, env=environment, capture_output=True).stdout

    for name in ("resume", "doctor", "batch"):
        assert b"The colour.  [default: red]" in output_of(name, "--help")
    with ModelServer() as server:
        log = output_of("run", "Work", "--colour", "blue", "--events", *model(server))
    assert json.loads(log.splitlines()[0])["settings"]["colour"] == "blue"


@pytest.mark.parametrize(("typed", "offered"), [("app", "apply"), ("run --preset te", "team"), ("diff 2", "{run}")])
def test_the_shell_completes_commands_values_and_runs(project, monkeypatch, typed, offered):
    run = project.commit().run().record.id
    monkeypatch.setenv("_AUTODEV_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"autodev {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert f"plain,{offered.format(run=run)}\n" in project.cli().out
