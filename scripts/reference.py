"""Writes the command reference and the rules' JSON Schema, from the code itself."""

import re
from collections.abc import Iterator
from pathlib import Path

import click

from autodev.config.schema import json_schema
from autodev.runs.settings import KNOWN_NAMES
from autodev.ui.cli.commands import autodev

HEAD = """# Command reference

`scripts/reference.py` generates this page. [Command line](cli.md) has the exit codes, the JSON and the finer points."""
SHARED = "Flags for the model, the rules and the sandbox"


def table(rows: list[tuple[str, str]]) -> str:
    """Make a Markdown table of flags and their meanings."""

    def cell(text: str) -> str:
        text = re.sub(r"[;\s]*\[?(\d+<=x<=\d{7,}|x>=\d+)\]?$", "", text)  # bounds that nobody meets
        return " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")

    lines = (f"| `{cell(flag)}` | {cell(meaning)} |" for flag, meaning in rows)
    return "\n".join(["| Flag | Meaning |", "|---|---|", *lines])


def flags(context: click.Context) -> list[tuple[str, str]]:
    """Return the flags of a command, each with its meaning, as --help prints them."""
    options = (each for each in context.command.params if isinstance(each, click.Option))
    return [row for option in options if (row := option.get_help_record(context))]


def sections(context: click.Context, shared: list[tuple[str, str]]) -> Iterator[str]:
    """Make the Markdown blocks for a command, or for each of a group's. The `shared` flags are only linked to."""
    command = context.command
    if isinstance(command, click.Group):
        for name, child in command.commands.items():
            yield from sections(click.Context(child, context, name), shared)
        return
    yield f"## {context.command_path}"
    yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
    yield from (" ".join(paragraph.split()) for paragraph in (command.help or "").split("\n\n"))
    rows = flags(context)
    if set(shared) <= set(rows):
        rows = [row for row in rows if row not in shared]
        yield f"It takes the [shared flags](#{SHARED.lower().replace(',', '').replace(' ', '-')})."
    if rows:
        yield table(rows)


def reference() -> str:
    root = click.Context(autodev, info_name="autodev", show_default=True)
    # These two commands have only the flags of the settings in common.
    doctor = flags(click.Context(autodev.commands["doctor"], root))
    acp = flags(click.Context(autodev.commands["acp"], root))
    shared = [row for row in doctor if row in acp]
    return "\n\n".join([HEAD, *sections(root, shared), f"## {SHARED}", table(shared)])


def pages() -> dict[str, str]:
    """Return the text of each generated file, by its path in the checkout."""
    return {
        "docs/reference.md": f"{reference()}\n",
        "docs/autodev.schema.json": f"{json_schema(KNOWN_NAMES)}\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parents[1] / name).write_text(text)
