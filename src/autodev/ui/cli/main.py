"""The entry point of the command line, which turns each error into a message and an exit code."""

import gc
import json
import sys
from typing import Any, NoReturn

import click

from autodev.core.errors import (
    AutoDevError,
    Interrupted,
    UsageError,
    is_unresolvable_path,
    to_user_error,
)
from autodev.core.results import exit_code
from autodev.ui.cli.commands import autodev
from autodev.ui.cli.encoding import use_utf8_file_names
from autodev.ui.render.terminal import OutputError, discard_output, emit, print_error


def main() -> NoReturn:
    """Run the command line. An error that the user can act on is printed without a traceback."""
    # Imports make many objects and no garbage. At the default threshold, collecting takes a fifth of their time.
    gc.set_threshold(50_000)
    use_utf8_file_names()
    try:
        sys.exit(autodev.main(prog_name="autodev", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _exit_with_error(UsageError(f"{error.format_message()} See --help."))
    except click.Abort:
        _exit_with_error(Interrupted())
    except (AutoDevError, OSError) as error:
        if isinstance(error, OSError) and {"-h", "--help", "--version"}.intersection(sys.argv):
            discard_output()  # click prints these itself, and does nothing else that could fail
            _exit_with_error(OutputError(error))
        _exit_with_error(to_user_error(error))
    except RuntimeError as error:
        if not is_unresolvable_path(error):
            raise
        _exit_with_error(to_user_error(error))


def _exit_with_error(error: AutoDevError) -> NoReturn:
    print_error(str(error))
    if _is_hook_event(sys.argv[1:]):
        sys.exit(1)  # an agent's program reads 2 as an order to send its agent back, again and again
    # The flag is looked for by hand, as the error may be that the arguments did not parse.
    if "--json" in sys.argv and sys.argv[1] != "runs":
        try:
            emit(json.dumps(_error_as_json(error, command=sys.argv[1])))
        except OutputError as output_error:
            _exit_with_error(output_error)
    sys.exit(exit_code(error.reason))


def _is_hook_event(arguments: list[str]) -> bool:
    """Whether the arguments are meant to answer an agent's event, even with wrong flags before or after `hook`."""
    command = next((word for word in arguments if word in autodev.commands), None)
    return command == "hook" and {"install", "uninstall"}.isdisjoint(arguments)


def _error_as_json(error: AutoDevError, command: str) -> dict[str, Any]:
    """Describe an error with the keys that the command's --json has."""
    if command in ("batch", "eval"):
        return {"total": 0, "passed": 0, "errors": 0, "stop_reason": error.reason, "error": str(error)}
    if command == "review":
        from autodev.review.review import Review

        return Review.of_failure(error).as_json()
    from autodev.store.record import failure_as_json

    return failure_as_json(error)
