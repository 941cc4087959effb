"""The name under which the tools import `syntax_errors`."""

from autodev.languages.syntax import syntax_errors

__all__ = ["syntax_errors"]
