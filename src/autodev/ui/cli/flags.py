"""What the shell offers for an argument. Each function imports what it needs only when Tab is pressed.

The flags that commands share. One that is not given has no value, so that a stored setting can stand.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from autodev.core.errors import AutoDevError
from autodev.core.settings import DEFAULT_MAX_COST, Effort, Settings, TokenPrices, names_a_file

Command = TypeVar("Command", bound=Callable[..., Any])


def complete_run(context: click.Context, _: click.Parameter, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from autodev.store.store import Store
    from autodev.ui.render.terminal import escape_controls
    from autodev.workspace.git.repository import find_repository

    with suppress(AutoDevError):
        runs = Store().runs(find_repository(context.params["directory"]))
        objectives = {run.id: " ".join(started["objective"][:60].split()) for run, started in runs}
        return [
            CompletionItem(name, help=escape_controls(text))
            for name, text in objectives.items()
            if name.startswith(typed)
        ]
    return []


def complete_preset(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from autodev.config.loading import preset_names

    return [name for name in preset_names() if name.startswith(typed)]


def complete_sandbox(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from autodev.sandbox.registry import KINDS

    return [name for name in KINDS if name.startswith(typed)]


def amount_or_zero(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (number := float(text.strip().removeprefix("$"))) < 1e12:
            return number
    raise click.BadParameter(f'"{text}" is not a number of 0 or more.')


def _amount(text: str) -> float:
    if not (number := amount_or_zero(text)):
        raise click.BadParameter("It must be above 0.")
    return number


def _rates(text: str) -> TokenPrices:
    match [amount_or_zero(part) for part in text.split(",")]:
        case [fresh, output]:
            return TokenPrices(fresh, output, fresh, fresh)
        case [fresh, output, read, written]:
            return TokenPrices(fresh, output, read, written)
    raise click.BadParameter("Give INPUT,OUTPUT or INPUT,OUTPUT,CACHE_READ,CACHE_WRITE, in dollars per million tokens.")


def _image(text: str) -> str:
    if not text.strip():
        raise click.BadParameter("It is empty.")
    # Failing that, a file is looked for at the repository's root.
    return str(Path(text).resolve()) if names_a_file(text) and Path(text).exists() else text


def flag(name: str, metavar: str, meaning: str, default: object = None, **options: Any) -> Callable[[Command], Command]:
    return click.option(
        name, metavar=metavar, help=f"{meaning}  [default: {default}]" if default else meaning, **options
    )


_COUNT = click.IntRange(1, 10**12)
_SHARED_WITH_DOCTOR = (
    flag(
        "--model",
        "PROVIDER:NAME",
        "anthropic:, openai:, chat:, ollama:, local: or a cloud.",
        "by the key that is set",
        multiple=True,
    ),
    flag("--base-url", "URL", "The model's server."),
    flag(
        "--effort",
        "LEVEL",
        "How hard the model thinks: low, medium, high, xhigh or max.",
        type=click.Choice(get_args(Effort)),
    ),
    flag("--price", "IN,OUT", "Dollars per million tokens, where they are not known.", type=_rates),
    flag(
        "--context-window",
        "TOKENS",
        "The history is compacted before it reaches this.",
        type=click.IntRange(2048, 10**9),
    ),
    click.option("--vision/--no-vision", default=None, help="Whether the model sees images, where that is not known."),
    flag(
        "--preset",
        "NAME",
        "swe, paper, team, testgen or review.",
        "paper for local:, else swe",
        shell_complete=complete_preset,
    ),
    flag("--config", "FILE", "Rules, in place of the repository's autodev.yaml.", type=click.Path(path_type=Path)),
    click.option("--check", "checks", multiple=True, metavar="CMD", help="A command that must pass. Repeatable."),
    flag("--check-timeout", "SECONDS", "For each check.", Settings.check_timeout, type=click.IntRange(1, 10**6)),
    flag(
        "--sandbox", "KIND", "auto, bwrap, docker, podman or none.", Settings.sandbox, shell_complete=complete_sandbox
    ),
    flag("--image", "IMAGE", "An image's name, a Dockerfile or a devcontainer.json.", type=_image),
    click.option("--allow-host", "hosts", multiple=True, metavar="HOST", help="Let the sandbox reach it. Repeatable."),
    click.option("--allow-setup-host", "setup_hosts", multiple=True, metavar="HOST", help="The same, for setup alone."),
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_OF_A_BATCH = (
    flag("--max-steps", "N", "Replies of the model, for each task.", type=_COUNT),
    flag("--max-minutes", "N", "For each task.", type=_amount),
    flag("--max-task-cost", "USD", "For each task.", f"{DEFAULT_MAX_COST:g}, where the price is known", type=_amount),
    flag("--max-cost", "USD", "For all tasks together, reruns included.", type=_amount),
    flag("--max-tokens", "N", "For all tasks together, reruns included.", type=_COUNT),
    flag("--workers", "N", "Tasks at a time.", "4, or all of a cluster's threads", type=click.IntRange(1, 10**4)),
    flag("--cluster", "ADDRESS", "Run on the workers of this Dask scheduler."),
    flag("--out", "DIR", "Where results are kept.", "in the store", type=Path),
    json_flag,
)
_LIMITS = (
    flag("--max-steps", "N", "Replies of the model.", Settings.max_steps, type=_COUNT),
    flag("--max-minutes", "N", "Time in which to call the model.", type=_amount),
    flag("--max-tokens", "N", "Input and output, over the whole run.", type=_COUNT),
    flag("--max-cost", "USD", "Over the whole run.", f"{DEFAULT_MAX_COST:g}, where the price is known", type=_amount),
)
_OF_A_RUN = (
    click.option(
        "--attach", "attachments", multiple=True, type=Path, metavar="FILE", help="A PNG or JPEG. Repeatable."
    ),
    *_LIMITS,
    click.option("--apply", is_flag=True, help="Apply the patch if the run exits 0."),
    json_flag,
    click.option("--events", is_flag=True, help="Stream the log as JSON lines."),
)


def run_flags(command: Command) -> Command:
    return doctor_flags(with_flags(_OF_A_RUN, command))


def limit_flags(command: Command) -> Command:
    return with_flags(_LIMITS, command)


def batch_flags(command: Command) -> Command:
    return doctor_flags(with_flags(_OF_A_BATCH, command))


def doctor_flags(command: Command) -> Command:
    return with_flags(_SHARED_WITH_DOCTOR, command)


def with_flags(flags: Sequence[Callable[[Command], Command]], command: Command) -> Command:
    for flag in reversed(flags):
        command = flag(command)
    return command
