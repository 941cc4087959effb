"""The commands, with their arguments and help.

Each command imports what it does only once it is chosen, so that `--help` and `autodev runs` start quickly.
"""

import json
import sys
from pathlib import Path
from typing import Any

import click

from autodev.core.errors import (
    UsageError,
    require_extra,
)
from autodev.ui.cli.batch import batch_command, eval_command
from autodev.ui.cli.flags import (
    budget_flags,
    check_flags,
    complete_run,
    json_flag,
    parse_amount,
    run_flags,
    setting_flags,
)
from autodev.ui.render.terminal import emit, print_patch

_directory_flag = click.option(
    "-C", "directory", type=click.Path(path_type=Path), default=".", metavar="DIR", help="Act as if started in DIR."
)
_run_argument = click.argument("run", required=False, shell_complete=complete_run)
_program_argument = click.argument("program", type=click.Choice(["claude", "codex", "gemini"]))
_all_flag = click.option("--all", "everywhere", is_flag=True, help="Include the runs of every repository.")


class _ChatByDefault(click.Group):
    """The group of all commands. It chooses `chat` where the arguments name none."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        is_completing = context.resilient_parsing
        if args and " " in args[0].strip() and not is_completing:
            raise UsageError('That is not a command. To give an objective, use: autodev run "OBJECTIVE"')
        if args:
            is_chat = args[0].startswith("-") and args[0] not in ("-h", "--help", "--version")
        else:
            # A bare `autodev` with no terminal gets the help.
            is_chat = not is_completing and sys.stdin is not None and sys.stdin.isatty()
        if is_chat:
            args = ["chat", *args]
        return super().parse_args(context, args)


@click.group(
    cls=_ChatByDefault,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(package_name="autodev-agent")
def autodev() -> None:
    """Give an objective, and get a patch with a verdict that comes from running the checks.

    With no command, it opens a conversation, as `chat` does.

    Where a command takes RUN, give a run's id, or its first or last characters. The default is this repository's
    latest run.
    """


@autodev.command("chat")
@_directory_flag
@click.option("--plan", is_flag=True, help="Have the agent propose a plan, and edit only once you agree.")
@click.option("--confirm", is_flag=True, help="Ask before each command that may change something.")
@setting_flags
@budget_flags
def chat_command(directory: Path, plan: bool, confirm: bool, **flags: Any) -> None:
    """Work with the agent in this terminal. The word `chat` can be left out."""
    from autodev.ui.chat.session import chat

    chat(directory, plan, confirm, flags)


@autodev.command("run")
@click.argument("objective", required=False)
@_directory_flag
@click.option(
    "--attempts",
    type=click.IntRange(min=1),
    metavar="N",
    help="Try N times side by side, and rank the patches. Repeat --model to vary it.",
)
@run_flags
def run_command(objective: str | None, directory: Path, attempts: int | None, **flags: Any) -> int:
    """Work on OBJECTIVE in a private copy of the repository. With -, read it from standard input."""
    from autodev.ui.cli.run import start_run

    return start_run(objective, directory, attempts or 1, flags)


@autodev.command("verify")
@click.argument("base", required=False)
@_directory_flag
@click.option("--patch", metavar="FILE", help="Judge this patch against your files. With -, read standard input.")
@click.option("--run", metavar="RUN", shell_complete=complete_run, help="Judge a stored run's patch again.")
@click.option("--objective", metavar="TEXT", help="What the change is meant to do. It is stored with the verdict.")
@check_flags
@json_flag
@click.option("--github", is_flag=True, help="Print annotations for GitHub Actions, and write the job's summary.")
def verify_command(
    base: str | None,
    directory: Path,
    patch: str | None,
    run: str | None,
    objective: str | None,
    as_json: bool,
    github: bool,
    **flags: Any,
) -> int:
    """Judge your changes since BASE, with no model.

    The tests run in a sandbox, with and without the changes. BASE is the default branch unless you name another.
    Only --acceptance calls a model, and the flags for a model and its limits apply only to that.
    """
    from autodev.ui.cli.verify import VerifyArguments, verify

    arguments = VerifyArguments(
        base=base, directory=directory, patch=patch, run=run, objective=objective, as_json=as_json, github=github
    )
    return verify(arguments, flags)


@autodev.group("hook", invoke_without_command=True)
@click.pass_context
def hook_command(context: click.Context) -> None:
    """Verify another agent's work when it wants to stop.

    With no command, it reads one event of Claude Code, Codex or Gemini CLI as JSON, and answers in JSON.
    """
    if not context.invoked_subcommand:
        from autodev.ui.cli.hook import answer_event

        answer_event()


@hook_command.command("install")
@_program_argument
@_directory_flag
def hook_install_command(program: str, directory: Path) -> None:
    """Add the hook to this repository's settings for that program."""
    from autodev.ui.cli.hook import install_hook

    install_hook(program, directory)


@hook_command.command("uninstall")
@_program_argument
@_directory_flag
def hook_uninstall_command(program: str, directory: Path) -> None:
    """Take the hook out of this repository's settings for that program."""
    from autodev.ui.cli.hook import uninstall_hook

    uninstall_hook(program, directory)


@autodev.command("resume")
@_run_argument
@click.argument("message", required=False)
@_directory_flag
@click.option(
    "--rebase", is_flag=True, help="First move the run onto your files as they are. The agent settles any conflict."
)
@run_flags
def resume_command(run: str | None, message: str | None, directory: Path, rebase: bool, **flags: Any) -> int:
    """Resume a stopped run, or follow one up with MESSAGE.

    The run keeps its model and flags unless you give others. RUN can be left out before a message of several words.
    """
    from autodev.ui.cli.run import resume_run

    if run and message is None and (run == "-" or len(run.split()) > 1):
        message = run
        run = None
    return resume_run(run, message, directory, rebase, flags)


@autodev.command("rewind")
@_run_argument
@_directory_flag
@click.option(
    "--to",
    "step",
    required=True,
    type=click.IntRange(min=0),
    metavar="STEP",
    help="The last step to keep, as `show` numbers them.",
)
@json_flag
def rewind_command(run: str | None, directory: Path, step: int, as_json: bool) -> None:
    """Fork a new run from the files and history of an earlier step."""
    from autodev.ui.cli import stored

    stored.fork(stored.open_record(run, directory), step, as_json)


@autodev.command("apply")
@_run_argument
@_directory_flag
@click.option("--undo", is_flag=True, help="Take an applied patch out again.")
@click.option("--branch", metavar="NAME", help="Put the work on this branch as commits, and leave your files alone.")
@click.option("--pr", is_flag=True, help="Push the work as a branch, and open a draft pull request with gh.")
@click.option("--with-acceptance", is_flag=True, help="Also add the tests that the examiner wrote.")
def apply_command(
    run: str | None, directory: Path, undo: bool, branch: str | None, pr: bool, with_acceptance: bool
) -> None:
    """Merge a run's patch into your files."""
    from autodev.ui.cli import stored

    if undo and (pr or branch is not None):
        raise UsageError("--undo is for your files. To drop a branch, use `git branch -D`.")
    if not pr and branch is None and stored.settle_if_run_is_gone(run, directory, undo):
        return
    record = stored.open_record(run, directory, prefer_applied=undo)
    stored.refuse_other_repository(record, directory)
    if pr or branch is not None:
        record.refuse_if_verification("put on a branch")
    if with_acceptance and not undo:
        record = stored.add_acceptance_tests(record)
    if pr:
        from autodev.ui.cli.pull_request import open_pull_request

        open_pull_request(record, branch)
    elif branch is not None:
        stored.apply_to_branch(record, branch)
    elif undo:
        stored.undo(record)
    else:
        stored.apply(record)


@autodev.command("diff")
@_run_argument
@_directory_flag
def diff_command(run: str | None, directory: Path) -> None:
    """Print a run's patch."""
    from autodev.ui.cli import stored

    print_patch(stored.open_record(run, directory, verifications=True).patch())


@autodev.command("show")
@_run_argument
@_directory_flag
@json_flag
@click.option("--markdown", is_flag=True, help="Print the verdict and its evidence, for a pull request.")
@click.option("--html", is_flag=True, help="Print the run as one web page, to share.")
@click.option("--atif", is_flag=True, help="Print the run in the Agent Trajectory Interchange Format.")
def show_command(run: str | None, directory: Path, as_json: bool, markdown: bool, html: bool, atif: bool) -> None:
    """Print a run's steps and its verdict."""
    from autodev.ui.cli import stored

    if [as_json, markdown, html, atif].count(True) > 1:
        raise UsageError("--json, --markdown, --html and --atif all write to standard output. Choose one.")
    record = stored.open_record(run, directory, verifications=True)
    if as_json:
        emit(json.dumps(record.as_json()))
    elif markdown:
        from autodev.ui.render import evidence

        emit(evidence.markdown(record))
    elif html:
        from autodev.ui.web.page import single_page

        emit(single_page(record))
    elif atif:
        from autodev.ui.render.atif import trajectory_text

        emit(trajectory_text(record))
    else:
        stored.show(record)


@autodev.command("view")
@_run_argument
@_directory_flag
@_all_flag
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="The port. 0 takes a free one.")
@click.option("--open/--no-open", "open_browser", default=True, help="Whether to start a browser.")
def view_command(run: str | None, directory: Path, everywhere: bool, port: int, open_browser: bool) -> None:
    """Serve a local web page that lists runs and follows them live."""
    from autodev.ui.web.server import view

    view(run, directory, everywhere, port, open_browser)


@autodev.command("review")
@click.argument("base", required=False)
@_directory_flag
@setting_flags
@budget_flags
@json_flag
@click.option("--github", is_flag=True, help="Print the findings as annotations for GitHub Actions.")
def review_command(base: str | None, directory: Path, as_json: bool, github: bool, **flags: Any) -> int:
    """Review this branch's changes since BASE.

    The tests run with and without the changes, and a read-only agent reviews them.
    """
    from autodev.ui.cli.review import review

    return review(base, directory, as_json, github, flags)


@autodev.command("runs")
@_directory_flag
@_all_flag
@click.option("--prune", is_flag=True, help="Free disk space. By itself, it deletes no run.")
@click.option(
    "--older-than",
    "days",
    type=parse_amount,
    metavar="DAYS",
    help="With --prune, also delete the runs that are older than this.",
)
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
@setting_flags
@budget_flags
def acp_command(**flags: Any) -> None:
    """Serve an editor, over the Agent Client Protocol."""
    require_extra("acp", "`autodev acp`", "acp")
    from autodev.ui.acp.server import serve
    from autodev.ui.cli.launch import request_from_flags, run_until_signal

    run_until_signal(serve(request_from_flags(flags)))


@autodev.command("doctor")
@_directory_flag
@setting_flags
@json_flag
def doctor_command(directory: Path, as_json: bool, **flags: Any) -> int:
    """Test the model, the sandbox and the checks.

    It says how to fix each problem.
    """
    from autodev.ui.cli.setup import doctor

    return doctor(directory, as_json, flags)


@autodev.command("init")
@_directory_flag
@click.option("--schema", is_flag=True, help="Only print the rules' JSON Schema, for an editor.")
def init_command(directory: Path, schema: bool) -> None:
    """Write a commented autodev.yaml for this repository."""
    from autodev.ui.cli import setup

    if schema:
        setup.print_schema()
    else:
        setup.init(directory)


@autodev.command("trust")
@_directory_flag
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
def trust_command(directory: Path, revoke: bool) -> None:
    """Allow what this repository's rules ask for.

    That covers autodev.yaml and devcontainer.json, as they are now.
    """
    from autodev.ui.cli import setup

    setup.trust(directory, revoke)


autodev.add_command(batch_command)
autodev.add_command(eval_command)
