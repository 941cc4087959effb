"""Which of a patch's changes are to tests, or decide how tests run. The rest is source.

In doubt a change counts as a test's. That can cost an honest patch its `verified`, but never gives one to a cheat.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from autodev.languages.base import Files
from autodev.languages.parts import FileSplitter, format_of
from autodev.verification.checks import Check
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

TEST_PATH = re.compile(
    r"(^|/)(tests?|spec|__tests__|__mocks__|__snapshots__|testdata|fixtures|goldens?)/|^testing/|\.(snap|golden)$"
    r"|(^|/)(tests?\.\w+|test[_-][^/]*|[^/]*[_.-](tests?|spec)\.\w+|[^/]*Tests?\.(java|kt|cs|php))$"
)
# These count whatever the check's command is, as a script can hide which runner it calls.
_RUNNER_SETTINGS = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|pyproject\.toml|manage\.py"
    r"|(site|user)customize\.py|(GNUm|[Mm])akefile|[Jj]ustfile|CMakeLists\.txt|\.coveragerc|\.mvn/.*"
    r"|package\.json|\.npmrc|(jest|vitest|vite)\.(config|setup|workspace)\.\w+|setupTests\.\w+|\.mocharc[^/]*"
    r"|\.rspec|Rakefile|Cargo\.toml|\.cargo/config(\.toml)?|pom\.xml|build\.gradle(\.kts)?|[^/]*\.dist-info/.*)$"
    r"|^([^_/][^/]*/)?(_?pytest|unittest)(/__\w+__)?\.py$"
    r"|^((scripts|bin|tools)/)?(check|verify|run[_-]?tests)(\.\w+)?$"
)
_DEPENDENCY_LIST = re.compile(r"(^|/)(requirements[^/]*\.(txt|in)|requirements/[^/]+\.txt)$")
_CHECK_SCRIPT = re.compile(r"test|check|verify|validate|lint|\bci\b", re.IGNORECASE)
_LONE_SHELL_SCRIPT = re.compile(r"((ba)?sh( -\w+)* )?[\w./-]+\.(ba)?sh")
_EXAMPLES = {
    ".py": re.compile(r"^[ \t]*>>>.*(?:\n[ \t]*(?!>>>|\"\"\"|''')\S.*)*", re.MULTILINE),
    ".rs": re.compile(r"^[ \t]*//[/!] ?```.*\n(?:[ \t]*//[/!](?! ?```).*\n)*[ \t]*//[/!] ?```", re.MULTILINE),
}


@dataclass(frozen=True)
class ClassifiedPatch:
    """A file that holds both has a change in each list, whose `old` is the new file with just that part undone."""

    source: list[Change] = field(default_factory=list)
    new_tests: list[Change] = field(default_factory=list)
    changed_tests: list[Change] = field(default_factory=list)  # existing tests, and anything that steers a check
    undivided: list[str] = field(default_factory=list)  # source files with tests that cannot be taken out
    changed_examples: list[str] = field(default_factory=list)  # source files that lost a doctest as it was

    @property
    def tests(self) -> list[Change]:
        return self.new_tests + self.changed_tests


def classify_patch(
    changes: Sequence[Change], checks: Sequence[Check], trees: SnapshotStore, base: Files, holders: Collection[str] = ()
) -> ClassifiedPatch:
    """`holders` are known to hold tests, whatever their paths."""
    split = ClassifiedPatch()
    read = [change for change in changes if format_of(change.path) or change.path.endswith(".py")]
    contents = trees.read({blob for change in read for blob in (change.old, change.new) if blob})
    for change in changes:
        path = change.path
        old, new = (contents.get(blob, b"") if blob else b"" for blob in (change.old, change.new))
        steers = _RUNNER_SETTINGS.search(path) or any(_is_script_of(check.command, path) for check in checks)
        if (
            (TEST_PATH.search(path) and not _DEPENDENCY_LIST.search(path))
            or _is_test_module(path, base)
            or path in holders
        ):
            (split.changed_tests if change.old or steers else split.new_tests).append(change)
            continue
        try:
            if (format := format_of(path)) and change.new and (change.old or not steers):
                _divide(change, format, old, new, trees, split)
            else:
                (split.changed_tests if steers else split.source).append(change)
        except (ValueError, RecursionError):
            (split.changed_tests if steers else split.source).append(change)
            split.undivided.extend([] if steers else [path])
        if _examples(path, old) - _examples(path, new):
            split.changed_examples.append(path)
    return split


def files_with_tests(tests: Collection[str], source: Sequence[Change]) -> set[str]:
    """Those of the files that the tests' names lead to. A module with doctests is still source."""
    places = {
        name.partition("::")[0]
        for name in tests
        if not re.search(r"\.py::\w+(\.\w+)*$", name) or "::test" in name.lower()
    }
    modules = {f"/{name.rsplit('.', 2)[0].replace('.', '/')}.py" for name in tests if "::" not in name}
    return {c.path for c in source if c.path in places or any(f"/{c.path}".endswith(module) for module in modules)}


def with_tests_of(path: str, own: bytes, other: bytes) -> bytes:
    """One version's source with another's tests."""
    if TEST_PATH.search(path) or not (format := format_of(path)):
        return other
    try:
        return format.join(format.divide(own)[0], format.divide(other)[1])
    except (ValueError, RecursionError):
        return own


def _divide(
    change: Change, format: FileSplitter, old: bytes, new: bytes, trees: SnapshotStore, split: ClassifiedPatch
) -> None:
    (old_source, old_tests), (new_source, new_tests) = format.divide(old), format.divide(new)

    def undone(source: object, tests: object) -> Change:
        assert isinstance(change.new, Blob)
        return Change(change.path, trees.store(format.join(source, tests), change.new.mode), change.new)

    if old_tests == new_tests:
        split.source.append(change)
    elif old_source == new_source:
        (split.changed_tests if change.old else split.new_tests).append(change)
    else:
        split.source.append(undone(old_source, new_tests) if change.old else change)
        split.changed_tests.append(undone(new_source, old_tests))


def _is_test_module(path: str, base: Files) -> bool:
    """A Rust file that its parent declares as `#[cfg(test)] mod NAME;`."""
    if not path.endswith(".rs"):
        return False
    module = PurePosixPath(path.removesuffix(".rs").removesuffix("/mod"))
    parents = (f"{module.parent}.rs", *(str(module.parent / f"{name}.rs") for name in ("mod", "lib", "main")))
    declaration = rf"#\[cfg\(test\)\]\s*(pub\S* )?mod {re.escape(module.name)};"
    return any(parent in base.paths and re.search(declaration, base.read(parent)) for parent in parents)


def _examples(path: str, content: bytes) -> set[str]:
    pattern = _EXAMPLES.get(PurePosixPath(path).suffix)
    return (
        {" ".join(found.split()) for found in pattern.findall(content.decode(errors="replace"))} if pattern else set()
    )


def _is_script_of(command: str, path: str) -> bool:
    """A file that the command names may also be the program under test, as in `python app.py`."""
    if PurePosixPath(path).name not in re.split(r"""[\s/"';&|()]""", command):
        return False
    looks_like_one = _CHECK_SCRIPT.search(path) and not TEST_PATH.search(path)
    return bool(looks_like_one or _LONE_SHELL_SCRIPT.fullmatch(command.strip()))
