"""The entry point of `python -m autodev` and of the `autodev` command."""

from autodev.ui.cli.main import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
