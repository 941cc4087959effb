"""What the shell offers for an argument. Each function imports what it needs only when Tab is pressed.

The flags that commands share. One that is not given has no value, so that a stored setting can stand.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from autodev.core.errors import AutoDevError
from autodev.core.settings import DEFAULT_MAX_COST, OPTIONS, Option, Settings, TokenPrices, names_a_file

Command = TypeVar("Command", bound=Callable[..., Any])


def complete_run(context: click.Context, _: click.Parameter, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from autodev.store.store import Store
    from autodev.ui.render.terminal import escape_controls
    from autodev.workspace.git.repository import find_repository

    with suppress(AutoDevError):
        runs = Store.from_environment().runs(find_repository(context.params["directory"]))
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


def _flag_for(option: Option) -> Callable[[Command], Command]:
    """Return the click flag for one row of `OPTIONS`."""
    assert option.flag
    by_kind: dict[str, dict[str, Any]] = {
        "text": {},
        "list": {"multiple": True},
        "switch": {"default": None, "is_flag": True},
        "choice": {"type": click.Choice(option.choices)},
        "count": {"type": click.IntRange(*option.bounds)},
        "amount": {"type": _amount},
        "price": {"type": _rates},
        "image": {"type": _image},
    }
    default = option.shown_default or getattr(Settings, option.field, None)
    return click.option(
        option.flag,
        option.field,
        metavar=option.metavar,
        help=f"{option.help}  [default: {default}]" if default else option.help,
        shell_complete=_COMPLETIONS.get(option.field),
        **by_kind[option.kind],
    )


_COMPLETIONS = {"preset": complete_preset, "sandbox": complete_sandbox}
_COUNT = click.IntRange(1, 10**12)
_SHARED_WITH_DOCTOR = (
    flag("--config", "FILE", "Rules, in place of the repository's autodev.yaml.", type=click.Path(path_type=Path)),
    *(_flag_for(option) for option in OPTIONS if option.flag and not option.is_budget),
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
_LIMITS = tuple(_flag_for(option) for option in OPTIONS if option.is_budget)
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
