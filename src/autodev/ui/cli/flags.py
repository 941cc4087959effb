"""The flags that commands share, and what the shell completes for them.

A flag that is a setting is made from its row of `OPTIONS`, in core/settings.py, so a new one needs no edit here. A
flag that is not given has no value, so that the rules, or the stored settings of a resumed run, can decide.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from autodev.core.errors import AutoDevError
from autodev.core.settings import DEFAULT_MAX_COST, OPTIONS, Option, Settings, TokenPrices, names_a_file

CommandT = TypeVar("CommandT", bound=Callable[..., Any])
_MAX_AMOUNT = 10**12
_COUNT = click.IntRange(1, _MAX_AMOUNT)


# Completion. Each of these imports what it needs only when Tab is pressed.


def complete_run(context: click.Context, _parameter: click.Parameter, typed: str) -> list[Any]:
    """Offer the ids of this repository's runs, each with its title."""
    from click.shell_completion import CompletionItem

    from autodev.core.escaping import escape_controls
    from autodev.core.titles import title_of
    from autodev.store.store import Store
    from autodev.workspace.git.repository import find_project

    try:
        runs = Store.from_environment().runs(find_project(context.params["directory"]))
    except AutoDevError:  # outside a repository there is nothing to offer
        return []
    items = []
    for run, started in runs:
        if run.id.startswith(typed):
            title = title_of(started["objective"])[:60]
            items.append(CompletionItem(run.id, help=escape_controls(title)))
    return items


def _complete_preset(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from autodev.config.loading import preset_names

    return [name for name in preset_names() if name.startswith(typed)]


def _complete_sandbox(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from autodev.sandbox.registry import KINDS

    return [name for name in KINDS if name.startswith(typed)]


# Parsing values.


def parse_amount(text: str) -> float:
    """Parse a number of 0 or more. It may start with a dollar sign."""
    with suppress(ValueError):
        number = float(text.strip().removeprefix("$"))
        if 0 <= number < _MAX_AMOUNT:
            return number
    raise click.BadParameter(f'"{text}" is not a number of 0 or more.')


def _parse_positive_amount(text: str) -> float:
    number = parse_amount(text)
    if number == 0:
        raise click.BadParameter("It must be above 0.")
    return number


def _parse_prices(text: str) -> TokenPrices:
    match [parse_amount(part) for part in text.split(",")]:
        case [input_price, output_price]:
            return TokenPrices(input_price, output_price, cache_read=input_price, cache_write=input_price)
        case [input_price, output_price, cache_read, cache_write]:
            return TokenPrices(input_price, output_price, cache_read, cache_write)
    raise click.BadParameter("Give INPUT,OUTPUT or INPUT,OUTPUT,CACHE_READ,CACHE_WRITE, in dollars per million tokens.")


def _parse_image(text: str) -> str:
    """Make the path of an existing file absolute. Any other path is later looked for at the repository's root."""
    if not text.strip():
        raise click.BadParameter("It is empty.")
    if names_a_file(text) and Path(text).exists():
        return str(Path(text).resolve())
    return text


# Making flags.


def flag(
    *names: str, metavar: str | None, help: str, shown_default: object = None, **click_options: Any
) -> Callable[[CommandT], CommandT]:
    """Make a flag whose help shows a default, although its value is None when it is not given."""
    if shown_default:
        help = f"{help}  [default: {shown_default}]"
    return click.option(*names, metavar=metavar, help=help, **click_options)


def flag_group(*flags: Callable[[Any], Any]) -> Callable[[CommandT], CommandT]:
    """Make one decorator of several flags or groups. The help lists them in the order given."""

    def decorate(command: CommandT) -> CommandT:
        for add_flag in reversed(flags):
            command = add_flag(command)
        return command

    return decorate


def _flag_for(option: Option) -> Callable[[CommandT], CommandT]:
    """Make the flag for one row of `OPTIONS`."""
    assert option.flag
    by_kind: dict[str, dict[str, Any]] = {
        "text": {},
        "list": {"multiple": True},
        "switch": {"default": None, "is_flag": True},
        "choice": {"type": click.Choice(option.choices)},
        "count": {"type": click.IntRange(*option.bounds)},
        "amount": {"type": _parse_positive_amount},
        "price": {"type": _parse_prices},
        "image": {"type": _parse_image},
    }
    completions = {"preset": _complete_preset, "sandbox": _complete_sandbox}
    return flag(
        option.flag,
        option.field,
        metavar=option.metavar,
        help=option.help,
        shown_default=option.shown_default or getattr(Settings, option.field, None),
        shell_complete=completions.get(option.field),
        **by_kind[option.kind],
    )


def _setting_flags(left_out: Collection[str] = ()) -> list[Callable[[Any], Any]]:
    """Make the flags for the model, the rules and the sandbox. --config is no setting, and goes after --preset."""
    flags: list[Callable[[Any], Any]] = []
    for option in OPTIONS:
        if option.flag and not option.is_budget and option.field not in left_out:
            flags.append(_flag_for(option))
        if option.field == "preset":
            meaning = "A rules file, in place of the repository's autodev.yaml."
            flags.append(flag("--config", metavar="FILE", help=meaning, type=click.Path(path_type=Path)))
    return flags


json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
setting_flags = flag_group(*_setting_flags())
# A verification calls a model only as its examiner.
check_flags = flag_group(
    *_setting_flags(left_out=["preset", "vision"]),
    *(_flag_for(option) for option in OPTIONS if option.field in ("max_cost", "max_tokens", "max_minutes")),
)
budget_flags = flag_group(*(_flag_for(option) for option in OPTIONS if option.is_budget))
run_flags = flag_group(
    setting_flags,
    flag("--attach", "attachments", metavar="FILE", help="Attach a PNG or JPEG. Repeatable.", multiple=True, type=Path),
    budget_flags,
    click.option("--apply", is_flag=True, help="Apply the patch if the run exits 0."),
    json_flag,
    click.option("--events", is_flag=True, help="Stream the log as JSON lines."),
)
dispatch_flags = flag_group(
    flag(
        "--workers",
        metavar="N",
        help="Run this many tasks at a time.",
        shown_default="4, or all of a cluster's threads",
        type=click.IntRange(1, 10**4),
    ),
    flag("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
    flag("--out", metavar="DIR", help="Keep the results in this folder.", shown_default="in the store", type=Path),
    json_flag,
)
# A batch has budgets of its own, as some are for each task and some for all tasks together.
batch_flags = flag_group(
    setting_flags,
    flag("--max-steps", metavar="N", help="Stop each task after this many replies of the model.", type=_COUNT),
    flag("--max-minutes", metavar="N", help="Stop each task after this many minutes.", type=_parse_positive_amount),
    flag(
        "--max-task-cost",
        metavar="USD",
        help="Stop each task when it has cost this many dollars.",
        shown_default=f"{DEFAULT_MAX_COST:g}, where the price is known",
        type=_parse_positive_amount,
    ),
    flag(
        "--max-cost",
        metavar="USD",
        help="Stop when all tasks together have cost this many dollars, reruns included.",
        type=_parse_positive_amount,
    ),
    flag(
        "--max-tokens",
        metavar="N",
        help="Stop when all tasks together have used this many tokens, reruns included.",
        type=_COUNT,
    ),
    dispatch_flags,
)
