"""`autodev` by itself."""

import sys
from pathlib import Path
from typing import Any

from autodev.core.errors import UsageError
from autodev.runs.settings import layered_settings, with_model
from autodev.ui.chat.session import TerminalSession
from autodev.ui.cli.launch import options_from, run_until_signal, with_one_model
from autodev.ui.render.terminal import Line, print_lines
from autodev.workspace.git.repository import find_repository


def chat(directory: Path, plan: bool, confirm: bool, flags: dict[str, Any]) -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError('A conversation needs a terminal. From a script, use: autodev run "OBJECTIVE"')
    options, repository = options_from("", with_one_model(flags)), find_repository(directory)
    # A missing key or a wrong rule shows now, and not after the user has typed an objective.
    settings = with_model(layered_settings(repository, options, lambda _: None), lambda _: None)
    print_lines(
        [
            Line(f"AutoDev in {repository}, with {settings.model}", "bold"),
            Line("It works on a private copy. Your files change only at /apply.", "dim"),
        ]
    )

    async def converse() -> None:
        await TerminalSession(directory, options, plan, confirm).converse()

    run_until_signal(converse())
