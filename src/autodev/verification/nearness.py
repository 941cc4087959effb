"""Orders a suite's test files by how near they are to a patch, from the names of files and from their imports.

Nearness only decides what runs first, and what runs whatever the budget. A test that it misses runs with the rest.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from autodev.languages import registry
from autodev.languages.base import Files, Project
from autodev.languages.stages import Stage
from autodev.verification.classify import ClassifiedPatch

MAX_NEAREST_FILES = 10  # beside the patch's own test files
_MAX_NEAREST_FILES_OF_SHORT_BUDGET = 3
_SHORT_BUDGET_SECONDS = 10
MAX_NEXT_FILES = 40
MAX_FILES_OF_SMALL_SUITE = 100
_TEST_AFFIX = re.compile(r"^tests?[_-]|[._-](tests?|spec)$|Tests?$")
_DEFINITION = re.compile(r"^(?:class|def|async def) +(\w{4,})", re.MULTILINE)
_MAX_FILES_READ_FOR_DEFINITIONS = 50


@dataclass(frozen=True)
class TestOrder:
    """One suite's test files, by nearness to a patch. All paths are from the repository's root."""

    suite: Sequence[str] = ()
    touched: Sequence[str] = ()  # those that the patch adds, changes or deletes, or whose helpers or data it changes
    direct: Sequence[str] = ()  # those that are named after a changed file or import one, nearest first
    indirect: Sequence[str] = ()  # those that reach a changed file through other files, nearest first
    is_unknown: bool = False  # the patch changes something that any test may depend on
    max_nearest: int = MAX_NEAREST_FILES
    edited: Sequence[str] = ()  # of `touched`, those that the patch itself adds, changes or deletes
    is_narrowed: bool = False  # very many tests may depend on the patch, and the budget limits them too

    def for_budget(self, seconds: float) -> "TestOrder":
        """Return the order with no more nearest files than suit a budget, as they run whatever it is."""
        order = self
        if 0 < seconds < _SHORT_BUDGET_SECONDS:  # ten files can take minutes
            order = replace(order, max_nearest=_MAX_NEAREST_FILES_OF_SHORT_BUDGET)
        if seconds and len(set(order.nearest) - set(order.edited)) > MAX_FILES_OF_SMALL_SUITE:
            order = replace(order, touched=order.edited, is_unknown=False, is_narrowed=True)
        return order

    @property
    def nearest(self) -> list[str]:
        """The files that run first, and whatever the budget."""
        if self.is_unknown:
            return list(self.suite)
        touched = set(self.touched)
        direct = [path for path in self.direct if path not in touched]
        return [*self.touched, *direct[: self.max_nearest]] or list(self.indirect[: self.max_nearest])

    @property
    def next(self) -> list[str]:
        """The files that run after the nearest, and before the rest of a large suite."""
        nearest = set(self.nearest)
        return [path for path in (*self.direct, *self.indirect) if path not in nearest][:MAX_NEXT_FILES]


class ImportGraph:
    """Says which files import which, in one version of the files. A language's files are read when first needed."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._importers: dict[type[Project], dict[str, list[str]]] = {}

    def distances(self, kind: type[Project], changed: Iterable[str], packages: Iterable[str] = ()) -> dict[str, int]:
        """Return, for each file that reaches a changed one, how many imports that takes.

        `packages` names changed packages, for languages in which one is imported by its name as a whole.
        """
        distances = {path: 0 for path in changed if path.endswith((*kind.suffixes, *kind.importable_data))}
        names = [name for path in distances for name in kind.import_names(path, self._files)]
        if not names:
            return distances
        importers = self._importers_by_name(kind)
        defined = self._definitions(list(distances))
        if kind.is_imported_as_a_whole:
            names += packages
        distance = 1
        while names:
            found = {path for name in names for path in importers.get(name, ()) if path not in distances}
            distances.update(dict.fromkeys(found, distance))
            names = [name for path in found for name in kind.import_names(path, self._files)]
            distance += 1

        # A file that imports a changed file's class or function from a package's `__init__` is as near as any.
        for name, paths in importers.items():
            if name.rpartition(".")[2] in defined:
                distances.update({path: 1 for path in paths if distances.get(path, 0) > 1})
        return distances

    def _importers_by_name(self, kind: type[Project]) -> Mapping[str, list[str]]:
        if kind not in self._importers:
            importers = defaultdict(list)
            for path, text in self._files.read_all(
                [path for path in self._files.paths if path.endswith(kind.suffixes)]
            ):
                for name in set(kind.imports(path, text)):
                    importers[name].append(path)
            self._importers[kind] = importers
        return self._importers[kind]

    def _definitions(self, paths: Sequence[str]) -> set[str]:
        existing = [path for path in paths if path in self._files.paths][:_MAX_FILES_READ_FOR_DEFINITIONS]
        return {name for _, text in self._files.read_all(existing) for name in _DEFINITION.findall(text)}


def order_tests(
    project: Project, stage: Stage, base: Files, patch: ClassifiedPatch, graph: ImportGraph, packages: Iterable[str]
) -> TestOrder:
    """Order the test files of a project, as the patch leaves it. `packages` names the packages that it changes."""
    suite = _suite_of(project, stage)
    source = [change.path for change in patch.source if not registry.is_prose(change.path)]
    code = [path for path in source if path.endswith(project.suffixes)]
    data_files = [path for path in source if not path.endswith(project.suffixes) and _is_within(path, project.folder)]

    old_suite = set(_suite_of(replace(project, files=base), stage))
    touched = old_suite - set(suite)  # the patch deletes these, perhaps because it breaks them
    touched.update(change.path for change in patch.tests if change.path in suite)
    edited = sorted(touched)
    for change in patch.tests:
        is_helper = change.path not in suite and not registry.is_test_file(change.path)
        if is_helper and _may_affect(change.path, project.folder):
            touched.update(_nearest_neighbours(change.path, suite))
    all_code = [path for path in project.files.paths if path.endswith(project.suffixes)]
    for path in data_files:
        code += _nearest_neighbours(path, all_code)  # the code beside a data file is the likeliest to read it

    distances = graph.distances(type(project), [*code, *source], packages)
    changed_modules = {_module_name(path) for path in code}
    changed_words = {word for path in code for word in _words(path)}

    def rank(path: str) -> tuple[int, int]:
        distance = 0 if _tested_module_name(path) in changed_modules else distances.get(path, len(distances) + 2)
        return distance, -len(_words(path) & changed_words)

    ranks = {path: rank(path) for path in suite if path not in edited}
    ranked = sorted(ranks, key=ranks.__getitem__)
    direct = [path for path in ranked if ranks[path][0] <= 1]
    reaches_every_test = project.links_all_source and bool(code)
    indirect = [path for path in ranked if ranks[path][0] > 1 and (path in distances or reaches_every_test)]
    changes_manifest = any(registry.is_manifest(path) and _may_affect(path, project.folder) for path in source)
    is_unreached = bool(code) and not (direct or indirect or touched)
    if is_unreached:
        # Nothing imports a plug-in. If the whole suite is too long, the tests with similar paths are the best guess.
        indirect = [path for path in ranked if _words(path) & changed_words]
    is_unknown = changes_manifest or is_unreached
    return TestOrder(suite, sorted(touched), direct, indirect, is_unknown=is_unknown, edited=edited)


def _suite_of(project: Project, stage: Stage) -> list[str]:
    return [project.from_root(path) for path in project.suite_files() if not path.startswith(stage.ignored_folders)]


def _is_within(path: str, folder: str) -> bool:
    return folder in (".", "") or path.startswith(f"{folder}/")


def _may_affect(path: str, folder: str) -> bool:
    """Whether a file lies in a project's folder, or directly in a folder above it."""
    return _is_within(path, folder) or _is_within(f"{folder}/", posixpath.dirname(path))


def _nearest_neighbours(path: str, candidates: Collection[str]) -> list[str]:
    """Return the candidates in the nearest folder around `path` that has any."""
    for folder in PurePosixPath(path).parents:
        if found := [candidate for candidate in candidates if _is_within(candidate, str(folder))]:
            return found
    return []


def _words(path: str) -> set[str]:
    """Return the first letters of each word in a path, so that `query` matches `queries`."""
    return {word[:4] for word in re.findall(r"[a-z]{3,}", path.lower())}


def _module_name(source_file: str) -> str:
    """Return `cart` for both `cart.py` and `cart/__init__.py`."""
    folder, name = posixpath.split(posixpath.splitext(source_file)[0])
    return posixpath.basename(folder) if name in registry.FOLDER_MODULES else name


def _tested_module_name(test_file: str) -> str:
    """Return `cart` for `test_cart.py`, `cart.spec.js` and `cart/tests.py`."""
    folder, name = posixpath.split(posixpath.splitext(test_file)[0])
    return _TEST_AFFIX.sub("", posixpath.basename(folder) if name == "tests" else name)
