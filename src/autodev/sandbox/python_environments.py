"""Finds a project's Python environment, wherever its tool keeps it, without running that tool.

A repository must not be able to name a folder of the host. So the places to search come only from the user's variables
and settings, and an environment there must itself show that it is this project's, mostly by a hash of its path.
"""

import base64
import hashlib
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from autodev.sandbox.environment import VIRTUAL_ENVIRONMENTS, FoundEnvironment
from autodev.sandbox.host_paths import read_table, read_text, user_path

_SITE_PACKAGES = "lib/python*/site-packages"


@dataclass(frozen=True)
class PythonEnvironment:
    """A virtual or conda environment of the project."""

    path: Path
    project: Path  # the folder in the repository that it is for
    companions: tuple[Path, ...] = ()  # what else its tool needs of the host in order to use it
    variables: dict[str, str] = field(default_factory=dict)
    source: Path | None = None  # a folder to import from first, as the environment may hold a copy of it

    def as_seen_in(self, copy: Path, repository: Path) -> FoundEnvironment:
        """Return what a sandbox needs to activate it, if the repository's files are at `copy` there."""

        def inside(path: Path) -> str:
            return str(copy / path.relative_to(repository) if path.is_relative_to(repository) else path)

        variables = dict(self.variables)
        if self.path != self.project / ".venv":
            variables["UV_PROJECT_ENVIRONMENT"] = inside(self.path)  # `uv run` would make an empty .venv
        if self.source:
            variables["PYTHONPATH"] = inside(self.source)
        return FoundEnvironment(inside(self.path), inside(self.project), variables)


def is_environment(folder: Path) -> bool:
    """Tell whether a folder is a virtual environment or a conda environment."""
    return os.path.isfile(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta")


def find_environment(repository: Path, folder: str, ignored: Collection[str]) -> PythonEnvironment | None:
    """Return the environment of `folder`, or else of the nearest folder above it that has one."""
    projects = _nearest_first(repository, folder)
    for project in projects:
        for name in VIRTUAL_ENVIRONMENTS:
            path = project / name
            if not is_environment(path):
                continue
            if path.resolve().is_relative_to(repository):
                return PythonEnvironment(path, project)
            if str(path.relative_to(repository)) in ignored:  # the user made this link, and not the repository
                return PythonEnvironment(path, project, companions=(path.resolve(),))
        for find in (_of_uv, _of_poetry, _of_pdm, _of_hatch, _of_pipenv, _of_conda):
            if environment := find(project):
                return environment
    if os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_DEFAULT_ENV", "base") != "base":
        return None  # the user has activated one, and it is on PATH
    for project in projects:
        if best := _best(list(task_runner_environments(project))):
            # tox and nox install a copy of the project, which must not be imported in place of the source.
            source = project / "src" if (project / "src").is_dir() else project
            return PythonEnvironment(best, repository, source=source)
    return None


def task_runner_environments(project: Path) -> Iterator[Path]:
    """Yield the environments for tests that tox and nox have made in a project."""
    for path in [*project.glob(".tox/[!.]*"), *project.glob(".nox/[!.]*")]:
        is_for_tests = _has_pytest(path) or re.match(r"py|test|\d", path.name)
        if is_for_tests and path.resolve() == path and os.path.isfile(path / "bin/python"):
            yield path


def _nearest_first(repository: Path, folder: str) -> list[Path]:
    """Return a folder and those above it in the repository. A link could stand for another project, and is left out."""
    start = Path(os.path.normpath(repository / folder))
    return [path for path in (start, *start.parents) if path.is_relative_to(repository) and path.resolve() == path]


def _of_uv(project: Path) -> PythonEnvironment | None:
    configured = os.environ.get("UV_PROJECT_ENVIRONMENT")
    if not configured or not os.path.isfile(project / "uv.lock"):
        return None
    path = project / configured
    if not os.path.isabs(configured) and path.resolve() != path:
        return None
    return _environment([path], project)


def _of_poetry(project: Path) -> PythonEnvironment | None:
    if not os.path.isfile(project / "pyproject.toml"):
        return None
    settings = user_path(".config/pypoetry", "POETRY_CONFIG_DIR") / "config.toml"
    cache = os.environ.get("POETRY_CACHE_DIR") or read_table(settings).get("cache-dir") or user_path(".cache/pypoetry")
    configured = os.environ.get("POETRY_VIRTUALENVS_PATH") or read_table(settings, "virtualenvs").get("path")
    parent = Path(os.path.expanduser(str(configured or "{cache-dir}/virtualenvs").replace("{cache-dir}", str(cache))))
    candidates = list(parent.glob(f"*-{_path_hash('sha256', project)}-py*"))
    for path in candidates:
        name, _, version = path.name.rpartition("-py")
        if read_table(parent / "envs.toml", name).get("minor") == version:  # chosen with `poetry env use`
            return _environment([path], project)
    return _environment(candidates, project)


def _of_pdm(project: Path) -> PythonEnvironment | None:
    if not os.path.isfile(project / "pyproject.toml"):
        return None
    configured = read_table(user_path(".config/pdm/config.toml", "PDM_CONFIG_FILE"), "venv").get("location")
    parent = Path(os.path.expanduser(str(configured))) if configured else user_path(".local/share/pdm/venvs")
    candidates = list(parent.glob(f"*-{_path_hash('md5', project)}-*"))
    interpreter = read_text(project / ".pdm-python")
    chosen = [path for path in candidates if interpreter.startswith(f"{path}/")]
    return _environment(chosen or candidates, project)


def _of_hatch(project: Path) -> PythonEnvironment | None:
    if not os.path.isfile(project / "pyproject.toml") and not os.path.isfile(project / "hatch.toml"):
        return None
    folders = read_table(user_path(".config/hatch/config.toml", "HATCH_CONFIG"), "dirs")
    configured = os.environ.get("HATCH_DATA_DIR") or folders.get("data")
    data = Path(os.path.expanduser(str(configured))) if configured else user_path(".local/share/hatch")
    project_id = _path_hash("sha256", project)
    candidates = list(data.glob(f"env/virtual/*/{project_id}/*"))
    best = _best(candidates)
    if not best:
        return None
    companions = (*candidates, data / "env/.metadata" / project_id)
    return PythonEnvironment(best, project, companions, {"HATCH_DATA_DIR": str(data)})


def _of_pipenv(project: Path) -> PythonEnvironment | None:
    """Pipenv and virtualenvwrapper both write the project's path into the environment."""
    parents = {user_path(".local/share/virtualenvs", "WORKON_HOME"), user_path(".virtualenvs")}
    notes = [note for parent in parents for note in parent.glob("*/.project")]
    return _environment([note.parent for note in notes if read_text(note).strip() == str(project)], project)


def _of_conda(project: Path) -> PythonEnvironment | None:
    """Find a registered environment that has the name of the project's folder, or the project installed in it."""
    if not any(os.path.isfile(project / name) for name in ("environment.yml", "environment.yaml")):
        return None
    if os.environ.get("CONDA_DEFAULT_ENV", "base") != "base":
        return None
    registered = [Path(line) for line in read_text(user_path(".conda/environments.txt")).splitlines() if line]
    url = f'"{project.as_uri()}"'
    candidates = [
        path
        for path in registered
        if path.name == project.name
        or any(url in read_text(note) for note in path.glob(f"{_SITE_PACKAGES}/*.dist-info/direct_url.json"))
    ]
    return _environment(candidates, project)


def _environment(candidates: list[Path], project: Path) -> PythonEnvironment | None:
    best = _best(candidates)
    return PythonEnvironment(best, project) if best else None


def _best(candidates: list[Path]) -> Path | None:
    """Choose an environment that has pytest, then one that is named for tests, and then the newest."""

    def rank(path: Path) -> tuple[bool, bool, float]:
        return _has_pytest(path), "test" in path.name, path.stat().st_mtime

    return max((path for path in candidates if path.is_absolute() and is_environment(path)), key=rank, default=None)


def _has_pytest(environment: Path) -> bool:
    return os.path.isfile(environment / "bin/pytest")


def _path_hash(algorithm: str, project: Path) -> str:
    """Return the eight characters by which Poetry, PDM and Hatch tell projects apart."""
    digest = hashlib.new(algorithm, os.fsencode(project), usedforsecurity=False).digest()
    return base64.urlsafe_b64encode(digest).decode()[:8]
