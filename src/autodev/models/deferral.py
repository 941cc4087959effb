"""Loading only what AutoDev uses of an SDK, whose packages import thousands of typed models and endpoints at once.

Each package starts out empty. A name that it merely re-exports is fetched from its own module when it is asked for,
and any other name makes the package run as usual. That skips what a package does on the side, so it is only for a
process that is AutoDev's own.
"""

import os
import re
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType

_PACKAGES = re.compile(r"(anthropic|openai)(\.(types|lib)(\..+)?)?")
_IMPORT = re.compile(r"^from (\.+\w[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_NAME = re.compile(r"(\w+)(?: as (\w+))?")
_LOGGING = ("ANTHROPIC_LOG", "OPENAI_LOG")  # set up by the packages themselves
_running = threading.RLock()


def defer_sdks() -> None:
    if not any(map(os.environ.get, _LOGGING)):
        sys.meta_path.insert(0, _Finder())


def stop_deferring() -> bool:
    """Forget what has been loaded so. False if nothing was being deferred."""
    finders = [finder for finder in sys.meta_path if isinstance(finder, _Finder)]
    for finder in finders:
        sys.meta_path.remove(finder)
    for name in list(sys.modules) if finders else ():
        if _PACKAGES.fullmatch(name.partition(".")[0]):
            del sys.modules[name]
    return bool(finders)


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if _PACKAGES.fullmatch(name) else None
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        exports: dict[str, tuple[str, str]] = {}

        def find(name: str) -> object:
            if not exports:
                lines = _IMPORT.findall(self.get_data(self.path).decode())
                exports.update(
                    {new or own: (place, own) for place, names in lines for own, new in _NAME.findall(names)}
                )
            if name in exports:
                source, own = exports[name]
                setattr(module, name, value := getattr(import_module(source, self.name), own))
                return value
            if name.isidentifier() and find_spec(f"{self.name}.{name}"):
                return import_module(f"{self.name}.{name}")
            if name.startswith("__") and name != "__all__":
                raise AttributeError(name)  # `inspect` and `warnings` ask every module for such names
            with _running:
                if vars(module).get("__getattr__") is find:
                    del module.__getattr__
                    SourceFileLoader.exec_module(self, module)
            return getattr(module, name)

        vars(module)["__getattr__"] = find
