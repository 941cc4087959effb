"""The command line's grammar. What a command does is imported only once it is chosen, so that start-up is quick."""

import gc
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from autodev.core.errors import AutoDevError, Interrupted, UsageError, require_extra, to_user_error
from autodev.core.results import exit_code
from autodev.ui.cli.batch import batch_command, eval_command
from autodev.ui.cli.flags import amount_or_zero, complete_run, doctor_flags, json_flag, limit_flags, run_flags
from autodev.ui.render.terminal import emit, print_error, print_patch

_directory = click.option(
    "-C", "directory", type=click.Path(path_type=Path), default=".", metavar="DIR", help="Act as if started in DIR."
)
_run = click.argument("run", required=False, shell_complete=complete_run)


class _Commands(click.Group):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """With no command, it is `chat`. A bare `autodev` with no terminal still gets the help."""
        if args and " " in args[0].strip() and not context.resilient_parsing:
            raise UsageError('That is no command. To give an objective, use: autodev run "OBJECTIVE"')
        if args:
            is_chat = args[0].startswith("-") and args[0] not in ("-h", "--help", "--version")
        else:
            is_chat = not context.resilient_parsing and bool(sys.stdin) and sys.stdin.isatty()
        return super().parse_args(context, ["chat", *args] if is_chat else args)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(package_name="autodev-agent")
def autodev() -> None:
    """Give an objective, and get a patch with a verdict that comes from running the checks.

    With no command, it opens a conversation, as `chat` does.

    RUN is a run's id, or its start or end. It defaults to this repository's latest run.
    """


@autodev.command("chat")
@_directory
@click.option("--plan", is_flag=True, help="Have the agent propose a plan, and edit only once you agree.")
@click.option("--confirm", is_flag=True, help="Ask before each command that may change something.")
@doctor_flags
@limit_flags
def chat_command(directory: Path, plan: bool, confirm: bool, **flags: Any) -> None:
    """Work with the agent in this terminal. The word `chat` can be left out."""
    from autodev.ui.chat.command import chat

    chat(directory, plan, confirm, flags)


@autodev.command("run")
@click.argument("objective", required=False)
@_directory
@click.option(
    "--attempts",
    type=click.IntRange(min=1),
    metavar="N",
    help="Try N times side by side, and rank the patches. Repeat --model to vary it.",
)
@run_flags
def run_command(objective: str | None, directory: Path, attempts: int | None, **flags: Any) -> int:
    """Work on OBJECTIVE in a private copy of the repository. With -, read it from standard input."""
    from autodev.ui.cli.run import start

    return start(objective, directory, attempts, flags)


@autodev.command("resume")
@_run
@click.argument("message", required=False)
@_directory
@run_flags
def resume_command(run: str | None, message: str | None, directory: Path, **flags: Any) -> int:
    """Go on with a stopped run, or follow one up with MESSAGE.

    The run's own model and flags hold unless you give others. RUN can be left out before a message of several words.
    """
    from autodev.ui.cli.run import go_on

    if run and message is None and (run == "-" or len(run.split()) > 1):
        run, message = None, run
    return go_on(run, message, directory, flags)


@autodev.command("rewind")
@_run
@_directory
@click.option("--to", "step", required=True, type=click.IntRange(min=0), metavar="STEP", help="As `show` numbers them.")
@json_flag
def rewind_command(run: str | None, directory: Path, step: int, as_json: bool) -> None:
    """Fork a new run from the files and history of an earlier step."""
    from autodev.ui.cli import stored

    stored.fork(stored.open_record(run, directory), step, as_json)


@autodev.command("apply")
@_run
@_directory
@click.option("--undo", is_flag=True, help="Take an applied patch out again.")
@click.option("--branch", metavar="NAME", help="Put the work on this branch as commits, and leave your files alone.")
@click.option("--pr", is_flag=True, help="Push the work as a branch, and open a draft pull request with gh.")
def apply_command(run: str | None, directory: Path, undo: bool, branch: str | None, pr: bool) -> None:
    """Merge a run's patch into your files."""
    from autodev.ui.cli import stored

    if undo and (pr or branch is not None):
        raise UsageError("--undo is for your files. To drop a branch, use `git branch -D`.")
    record = stored.open_record(run, directory, applied=undo)
    stored.require_own_repository(record, directory)
    if pr:
        from autodev.ui.cli.stored import propose

        propose(record, branch)
    elif branch is not None:
        stored.apply_to_branch(record, branch)
    else:
        (stored.undo if undo else stored.apply)(record)


@autodev.command("diff")
@_run
@_directory
def diff_command(run: str | None, directory: Path) -> None:
    """Print a run's patch."""
    from autodev.ui.cli import stored

    print_patch(stored.open_record(run, directory).patch())


@autodev.command("show")
@_run
@_directory
@json_flag
@click.option("--markdown", is_flag=True, help="Print the verdict and its evidence, for a pull request.")
@click.option("--html", is_flag=True, help="Print the run as one web page, to share.")
@click.option("--atif", is_flag=True, help="Print the run in the Agent Trajectory Interchange Format.")
def show_command(run: str | None, directory: Path, as_json: bool, markdown: bool, html: bool, atif: bool) -> None:
    """Print a run's steps and its verdict."""
    from autodev.ui.cli import stored

    if as_json + markdown + html + atif > 1:
        raise UsageError("--json, --markdown, --html and --atif all write to standard output. Choose one.")
    record = stored.open_record(run, directory)
    if html:
        from autodev.ui.web.page import single_page

        emit(single_page(record))
    elif atif:
        from autodev.ui.render.atif import trajectory_text

        emit(trajectory_text(record))
    else:
        stored.show(record, as_json, markdown)


@autodev.command("view")
@_run
@_directory
@click.option("--all", "everywhere", is_flag=True, help="The runs of every repository.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="0 takes a free one.")
@click.option("--open/--no-open", "opens", default=True, help="Whether to start a browser.")
def view_command(run: str | None, directory: Path, everywhere: bool, port: int, opens: bool) -> None:
    """Serve a local web page that lists runs and follows them live."""
    from autodev.ui.web.command import view

    view(run, directory, everywhere, port, opens)


@autodev.command("review")
@click.argument("base", required=False)
@_directory
@doctor_flags
@limit_flags
@json_flag
@click.option("--github", is_flag=True, help="Print the findings as annotations for GitHub Actions.")
def review_command(base: str | None, directory: Path, as_json: bool, github: bool, **flags: Any) -> int:
    """Review this branch's changes since BASE.

    The tests run before and after them, and an agent that can change nothing reads them.
    """
    from autodev.ui.cli.review import review

    return review(base, directory, as_json, github, flags)


@autodev.command("runs")
@_directory
@click.option("--all", "everywhere", is_flag=True, help="The runs of every repository.")
@click.option("--prune", is_flag=True, help="Free disk space. By itself, it deletes no run.")
@click.option("--older-than", "days", type=amount_or_zero, metavar="DAYS", help="With --prune: delete these runs.")
@json_flag
def runs_command(directory: Path, everywhere: bool, prune: bool, days: float | None, as_json: bool) -> None:
    """List this repository's runs, the latest first."""
    from autodev.ui.cli import listing

    if prune:
        listing.prune_runs(None if everywhere else directory, days, as_json)
    elif days is not None:
        raise UsageError("--older-than says which runs to delete. Add --prune.")
    else:
        listing.list_runs(None if everywhere else directory, as_json)


@autodev.command("acp")
@doctor_flags
@limit_flags
def acp_command(**flags: Any) -> None:
    """Serve an editor, over the Agent Client Protocol."""
    require_extra("acp", "`autodev acp`", "acp")
    from autodev.ui.acp.server import serve
    from autodev.ui.cli.launch import options_from, run_until_signal, with_one_model

    run_until_signal(serve(options_from("", with_one_model(flags))))


@autodev.command("doctor")
@_directory
@doctor_flags
@json_flag
def doctor_command(directory: Path, as_json: bool, **flags: Any) -> int:
    """Try the model, the sandbox and the checks, and name each fix."""
    from autodev.ui.cli.setup import examine

    return examine(directory, as_json, flags)


@autodev.command("init")
@_directory
@click.option("--schema", is_flag=True, help="Only print the rules' JSON Schema, for an editor.")
def init_command(directory: Path, schema: bool) -> None:
    """Write a commented autodev.yaml for this repository."""
    from autodev.ui.cli import setup

    if schema:
        setup.print_schema()
    else:
        setup.init(directory)


@autodev.command("trust")
@_directory
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
def trust_command(directory: Path, revoke: bool) -> None:
    """Accept all that this repository's own rules grant.

    That covers autodev.yaml and devcontainer.json, as they are now.
    """
    from autodev.ui.cli import setup

    setup.trust(directory, revoke)


autodev.add_command(batch_command)
autodev.add_command(eval_command)


def main() -> NoReturn:
    gc.set_threshold(50_000)  # imports make many objects and no garbage, and by default a fifth of their time goes here
    try:
        sys.exit(autodev.main(prog_name="autodev", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(UsageError(f"{error.format_message()} See --help."))
    except click.Abort:
        _fail(Interrupted())
    except (AutoDevError, OSError) as error:
        _fail(to_user_error(error))


def _fail(error: AutoDevError) -> NoReturn:
    print_error(str(error))
    # Looked for by hand, as the error may be that the arguments did not parse.
    if "--json" in sys.argv and sys.argv[1] != "runs":
        import json

        emit(json.dumps(_as_json(error, sys.argv[1])))
    sys.exit(exit_code(error.reason))


def _as_json(error: AutoDevError, command: str) -> dict[str, Any]:
    if command in ("batch", "eval"):
        return {"total": 0, "passed": 0, "errors": 0, "stop_reason": error.reason, "error": str(error)}
    if command == "review":
        from autodev.review.review import Review

        return Review.of_failure(error).as_json()
    from autodev.store.record import failure_as_json

    return failure_as_json(error)
