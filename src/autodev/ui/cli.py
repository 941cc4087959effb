"""The command line's grammar. What a command does is imported only once it is chosen, so that start-up is quick."""

import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from autodev.core.errors import AutoDevError, UsageError
from autodev.core.outcome import StopReason, exit_code
from autodev.runs.options import Options
from autodev.ui.terminal import emit, print_error, print_patch

_directory = click.option(
    "-C", "directory", type=click.Path(path_type=Path), default=".", metavar="DIR", help="Act as if started in DIR."
)
_run = click.argument("run", required=False)
_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110})
@click.version_option(package_name="autodev-agent")
def autodev() -> None:
    """Give an objective, and get a patch with a verdict that comes from running the checks.

    RUN is a run's id, or its start or end. It defaults to this repository's latest run.
    """


@autodev.command("run")
@click.argument("objective", required=False)
@_directory
@click.option("--model", default="", show_default=False, metavar="PROVIDER:NAME", help="chat:NAME or local:NAME.")
@click.option("--base-url", metavar="URL", help="The server of a chat: model.")
@click.option("--preset", metavar="NAME", help="swe or paper.  [default: paper for local:, else swe]")
@click.option("--check", "checks", multiple=True, metavar="CMD", help="A command that must pass. Repeatable.")
@click.option(
    "--check-timeout",
    type=click.IntRange(1, 10**6),
    default=Options.check_timeout,
    metavar="SECONDS",
    help="For each check.",
)
@click.option("--sandbox", default=Options.sandbox, metavar="KIND", help="auto, bwrap or none.")
@click.option("--max-steps", type=click.IntRange(min=1), default=Options.max_steps, metavar="N", help="Model calls.")
@click.option("--apply", is_flag=True, help="Apply the patch if the run exits 0.")
@_json
@click.option("--events", is_flag=True, help="Stream the log as JSON lines.")
def run_command(objective: str | None, apply: bool, as_json: bool, events: bool, **options: Any) -> int:
    """Work on OBJECTIVE in a private copy of the repository. With -, read it from standard input."""
    from autodev.ui.run_command import read_objective, start

    if as_json and events:
        raise UsageError("--json and --events both write to standard output. Choose one.")
    return start(Options(read_objective(objective), **options), apply, as_json, events)


@autodev.command("apply")
@_run
@_directory
@click.option("--undo", is_flag=True, help="Take an applied patch out again.")
def apply_command(run: str | None, directory: Path, undo: bool) -> None:
    """Merge a run's patch into your files."""
    from autodev.ui import commands

    record = commands.open_record(run, directory, applied=undo)
    commands.require_own_repository(record, directory)
    (commands.undo if undo else commands.apply)(record)


@autodev.command("diff")
@_run
@_directory
def diff_command(run: str | None, directory: Path) -> None:
    """Print a run's patch."""
    from autodev.ui import commands

    print_patch(commands.open_record(run, directory).patch())


@autodev.command("show")
@_run
@_directory
@_json
def show_command(run: str | None, directory: Path, as_json: bool) -> None:
    """Print a run's steps and its verdict."""
    from autodev.ui import commands

    commands.show(commands.open_record(run, directory), as_json)


@autodev.command("runs")
@_directory
@click.option("--all", "everywhere", is_flag=True, help="List the runs of every repository.")
@_json
def runs_command(directory: Path, everywhere: bool, as_json: bool) -> None:
    """List this repository's runs, the newest first."""
    from autodev.ui.listing import list_runs

    list_runs(None if everywhere else directory, as_json)


def main() -> NoReturn:
    try:
        sys.exit(autodev.main(prog_name="autodev", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(UsageError(f"{error.format_message()} See --help."))
    except click.Abort:
        interrupted = AutoDevError("Interrupted.")
        interrupted.reason = StopReason.INTERRUPTED
        _fail(interrupted)
    except AutoDevError as error:
        _fail(error)
    except OSError as error:
        _fail(AutoDevError(str(error)))


def _fail(error: AutoDevError) -> NoReturn:
    print_error(str(error))
    # Looked for by hand, as the error may be that the arguments did not parse.
    if "--json" in sys.argv and sys.argv[1] != "runs":
        import json

        from autodev.runs.record import failure_as_json

        emit(json.dumps(failure_as_json(error)))
    sys.exit(exit_code(error.reason))
