"""Reads a Python project's settings files: its name and dependencies, where its tests are, and how it checks types."""

import re
import tomllib
from collections.abc import Iterator

from autodev.languages.base import Project
from autodev.languages.stages import Manifest, strings_in, table_at

SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
PYTEST_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", *SHARED_SETTINGS)
_TASK_FILES = r"^(tox\.ini|Makefile|[Jj]ustfile|pyproject\.toml|scripts/(lint|check)[^/]*|\.github/workflows/[^/]+)$"
_REQUIREMENT_NAME = re.compile(r"\s*([A-Za-z0-9][\w.-]*)")
_LOCAL_REQUIREMENT = re.compile(r"^(?:-e +)?(\.\.?/[\w./-]+)", re.MULTILINE)
_DEFAULT_ARGUMENTS = re.compile(r"\{(?:pos)?args(?::([^{}]*))?\}")  # as tox and Hatch write them
_MYPY_CALL = re.compile(r"(?<![\w.-])mypy((?: +[\w./=,-]+)+)[ \"',]*$")
_MAX_LINE_LENGTH = 500


def normalize_name(name: str) -> str:
    """Return a distribution's name in the form in which two spellings of it are equal."""
    return re.sub(r"[-_.]+", "-", name).lower()


def read_manifest(project: Project) -> Manifest:
    """Read pyproject.toml, and what setup.py, setup.cfg and requirements files show without being run."""
    document = tomllib.loads(project.text("pyproject.toml"))
    metadata = table_at(document, "project")
    poetry = table_at(document, "tool", "poetry")
    legacy = project.text("setup.cfg", "setup.py")
    requirement_lists = project.text(*project.matching(r"^[^/]*requirements[^/]*\.(txt|in)$"))

    legacy_name = re.search(r"\bname *= *[\"']?([\w.-]+)", legacy)
    name = metadata.get("name") or poetry.get("name") or (legacy_name[1] if legacy_name else "")
    requirements = strings_in(
        [
            metadata.get("dependencies"),
            metadata.get("optional-dependencies"),
            table_at(document, "dependency-groups"),
            table_at(document, "tool", "uv").get("dev-dependencies"),
            table_at(document, "tool", "pdm", "dev-dependencies"),
        ]
    )
    # Any line or string of these files may name a dependency. One too many only widens the check.
    requirements += re.split(r"[\n\"']", f"{legacy}\n{requirement_lists}")
    poetry_tables = [table_at(poetry, "dependencies"), table_at(poetry, "dev-dependencies")]
    poetry_tables += [table_at(group, "dependencies") for group in table_at(poetry, "group").values()]
    requirements += [dependency for table in poetry_tables for dependency in table]

    workspace = table_at(document, "tool", "uv", "workspace")
    excluded = [f"!{pattern}" for pattern in strings_in(workspace.get("exclude"))]
    return Manifest(
        name=normalize_name(str(name)),
        dependencies=frozenset(
            normalize_name(found[1]) for text in requirements if (found := _REQUIREMENT_NAME.match(text))
        ),
        dependency_folders=tuple(_LOCAL_REQUIREMENT.findall(requirement_lists)),
        members=(*strings_in(workspace.get("members")), *excluded),
    )


def list_setting(project: Project, key: str, *file_names: str) -> list[str]:
    """Return the words of a setting, such as `testpaths`, from the first of these TOML or INI files that has it."""
    pattern = re.compile(rf"^{key} *[=:] *(\[[^\]]*\]|.*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
    for name in file_names:
        if match := pattern.search(project.text(name)):
            return re.findall(r"""[^\s"',\[\]]+""", re.sub(r"#.*", "", match[1]))
    return []


def mypy_lists_its_files(project: Project) -> bool:
    """Whether mypy's settings say what to check. Given a path, mypy would ignore that."""
    settings = project.text(*SHARED_SETTINGS, "mypy.ini", ".mypy.ini")
    sections = re.findall(r"^\[(?:tool\.)?mypy\].*(?:\n(?!\[).*)*", settings, re.MULTILINE)
    return any(re.search(r"^(files|packages|modules) *=", section, re.MULTILINE) for section in sections)


def declared_mypy_command(project: Project) -> str | None:
    """Return the command with which the project's own tasks or workflows run mypy on some of its files."""
    for arguments in _mypy_arguments(project):
        paths = [word for word in arguments if project.has_source_in(project.from_root(word))]
        names_a_package = "-p" in arguments or "--package" in arguments
        # Any other word shows that the line is prose, such as the name of a workflow's step.
        are_all_known = all(
            word in paths or word.startswith("-") or previous.startswith("-")
            for previous, word in zip(["", *arguments], arguments, strict=False)
        )
        if are_all_known and (paths or names_a_package):
            # `--install-types` needs the network.
            return " ".join(
                ["mypy", *(word for word in arguments if word not in ("--install-types", "--non-interactive"))]
            )
    return None


def _mypy_arguments(project: Project) -> Iterator[list[str]]:
    for line in project.text(*project.matching(_TASK_FILES)).splitlines():
        if "mypy" not in line or len(line) > _MAX_LINE_LENGTH or re.search(r"#|pip3? install|\badd\b", line):
            continue
        if call := _MYPY_CALL.search(_DEFAULT_ARGUMENTS.sub(lambda match: match[1] or "", line).rstrip()):
            yield call[1].split()
