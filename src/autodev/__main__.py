"""The entry point."""

import os
import sys


def main() -> None:
    # Importing click alone takes three times as long as Python's own start, so the first page of help is kept ready.
    if sys.argv[1:] in (["--help"], ["-h"]):
        with open(os.path.join(os.path.dirname(__file__), "ui", "help.txt")) as page:
            sys.stdout.write(page.read())
        return
    from autodev.ui.cli.main import main as run_command_line

    run_command_line()


if __name__ == "__main__":
    main()
