"""What the shell offers for an argument. Each function imports what it needs only when Tab is pressed."""

from contextlib import suppress
from typing import Any

import click

from autodev.core.errors import AutoDevError


def complete_run(context: click.Context, _: click.Parameter, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from autodev.runs.store import Store
    from autodev.ui.terminal import printable
    from autodev.workspace.repository import find_repository

    with suppress(AutoDevError):
        runs = Store().runs(find_repository(context.params["directory"]))
        objectives = {run.id: " ".join(started["objective"][:60].split()) for run, started in runs}
        return [
            CompletionItem(name, help=printable(text)) for name, text in objectives.items() if name.startswith(typed)
        ]
    return []


def complete_preset(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from autodev.config.rules import preset_names

    return [name for name in preset_names() if name.startswith(typed)]


def complete_sandbox(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from autodev.sandbox.backends import KINDS

    return [name for name in KINDS if name.startswith(typed)]
