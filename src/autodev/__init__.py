"""An autonomous software engineer: objective in, checked patch out. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autodev.api import Result, Tool, aresume, arun, averify, resume, run, tool, verify
    from autodev.core.errors import AutoDevError

__all__ = ["AutoDevError", "Result", "Tool", "aresume", "arun", "averify", "resume", "run", "tool", "verify"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import a public name on first use. The command line imports this package too, and must start quickly."""
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'autodev' has no attribute {name!r}")
        module = "autodev.core.errors" if name == "AutoDevError" else "autodev.api"
        return getattr(import_module(module), name)
