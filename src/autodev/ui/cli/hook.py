"""What `autodev hook` does: answer an event of an agent's program, or add the hook to its settings."""

import sys
from pathlib import Path

from autodev.core.errors import UsageError
from autodev.hook import install
from autodev.hook.protocol import MAX_EVENT_BYTES
from autodev.hook.respond import respond
from autodev.ui.render.terminal import emit, print_line
from autodev.workspace.git.repository import find_repository


def answer_event() -> None:
    """Read an event from standard input, and print the answer."""
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("An agent's program runs this. To set that up: autodev hook install claude|codex|gemini")
    emit(respond(sys.stdin.buffer.read(MAX_EVENT_BYTES + 1)))


def install_hook(name: str, directory: Path) -> None:
    program = install.PROGRAMS[name]
    repository = find_repository(directory)
    if install.install(program, repository):
        print_line(f"Added the hook for {program.title} to {repository / program.settings_file}.", "green")
    else:
        print_line(f"{repository / program.settings_file} already has the hook.")
    print_line(program.next_step)
    print_line(f"To take it out: autodev hook uninstall {name}")


def uninstall_hook(name: str, directory: Path) -> None:
    program = install.PROGRAMS[name]
    repository = find_repository(directory)
    path = repository / program.settings_file
    has_changed = install.uninstall(program, repository)
    remaining = install.commands_that_call_hook(program, repository)
    if has_changed:
        print_line(f"Took the hook out of {path}.")
    elif not remaining:
        print_line(f"Nothing changed: the hook is not in {path}.")
    for command in remaining:
        print_line(f"A command of yours still calls the hook, and was left as it is: {command}. Edit it in {path}.")
