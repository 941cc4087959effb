"""Finds the user's interpreters, compilers, package caches and project environment, which a sandbox mounts read-only.

They often lie in the home folder, beside keys and personal files. So only the parts that a toolchain needs are
mounted, and the credential files that are known to lie within those parts are hidden.
"""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from autodev.sandbox import tool_settings
from autodev.sandbox.host_paths import SYSTEM_FOLDERS, is_within, read_text, user_path
from autodev.sandbox.programs import Programs
from autodev.sandbox.python_environments import (
    PythonEnvironment,
    find_environment,
    is_environment,
    task_runner_environments,
)
from autodev.sandbox.tool_settings import ToolSettings


@dataclass(frozen=True)
class _ToolFolder:
    """A folder where a version manager or a package manager keeps its files."""

    variable: str  # the environment variable that can move it
    default: str  # relative to the home folder
    parts: tuple[str, ...] = (".",)  # the subfolders to mount
    versions: str = ""  # a pattern for the installations within it, each of which may have credential files

    def root(self, home: Path) -> Path:
        """Return where it is. Some tools follow the XDG variables, and some do not."""
        if os.environ.get(self.variable):
            return user_path(self.default, self.variable)
        if self.default.startswith((".cache/", ".local/share/")) and os.path.isdir(moved := user_path(self.default)):
            return moved
        return home / self.default


_VERSION_MANAGERS = (
    _ToolFolder("PYENV_ROOT", ".pyenv", versions="versions/*"),
    _ToolFolder("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", versions="*"),
    _ToolFolder("UV_TOOL_DIR", ".local/share/uv/tools", versions="*"),
    _ToolFolder("PIPX_HOME", ".local/share/pipx", ("venvs", "shared"), versions="venvs/*"),
    _ToolFolder("PYTHONUSERBASE", ".local", ("bin", "lib")),
    _ToolFolder("NVM_DIR", ".nvm", ("versions",), versions="versions/*/*"),
    _ToolFolder("VOLTA_HOME", ".volta", ("bin", "tools"), versions="tools/image/*/*"),
    _ToolFolder("BUN_INSTALL", ".bun", ("bin", "install/global/node_modules")),
    _ToolFolder("PNPM_HOME", ".local/share/pnpm", ("pnpm", "pnpx", "bin", "global", "nodejs"), versions="nodejs/*"),
    _ToolFolder("RUSTUP_HOME", ".rustup"),
    _ToolFolder("CARGO_HOME", ".cargo", ("bin",)),
    _ToolFolder("GOPATH", "go", ("bin",)),
    _ToolFolder("SDKMAN_DIR", ".sdkman", ("candidates",)),
    _ToolFolder("RBENV_ROOT", ".rbenv", versions="versions/*"),
    _ToolFolder("ASDF_DIR", ".asdf", versions="installs/*/*"),
    _ToolFolder("ASDF_DATA_DIR", ".asdf", versions="installs/*/*"),
    _ToolFolder("MISE_DATA_DIR", ".local/share/mise", ("installs", "shims", "plugins"), versions="installs/*/*"),
)
_PACKAGE_CACHES = (
    _ToolFolder("npm_config_cache", ".npm", ("_cacache",)),
    _ToolFolder("COREPACK_HOME", ".cache/node/corepack"),
    _ToolFolder("YARN_GLOBAL_FOLDER", ".yarn/berry", ("cache",)),
    _ToolFolder("YARN_GLOBAL_FOLDER", ".local/share/yarn/berry", ("cache",)),
    _ToolFolder("PNPM_HOME", ".local/share/pnpm", ("store", ".tools")),
    _ToolFolder("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
    _ToolFolder("CARGO_HOME", ".cargo", ("registry", "git")),
    _ToolFolder("GOPATH", "go", ("pkg/mod",)),
    _ToolFolder("GOMODCACHE", "go/pkg/mod"),
    _ToolFolder("MAVEN_USER_HOME", ".m2", ("repository", "wrapper")),
)
_INSTALLATION_VARIABLES = ("JAVA_HOME", "GOROOT")
_VERSION_VARIABLE = re.compile(r"(PYENV|RBENV|ASDF_\w+|MISE_\w+)_VERSION|RUSTUP_TOOLCHAIN")
_CREDENTIAL_FILES = (
    "pip.conf",
    ".condarc",
    "condarc",
    ".mambarc",
    "conda-meta/state",
    ".npmrc",
    "etc/npmrc",
    ".netrc",
    ".git/config",
    "auth.toml",
    "credentials",
    "credentials.toml",
    "gradle.properties",
    "bin/postactivate",
    "etc/gemrc",
    "etc/conda/activate.d/env_vars.sh",  # conda's manual has users set an environment's secrets in such a script
)
_CREDENTIAL_FILES_BY_TOP = [(name.partition("/")[0], name) for name in _CREDENTIAL_FILES]
# git records in these where Cargo fetched from, with any token that the address has.
_CARGO_GIT_FOLDERS = ("git/db/*", "git/checkouts/*/*/.git", "registry/index/*/.git")
_CREDENTIAL_IN_GIT_FILE = re.compile(r"(?<=://)[^/\s]+@|^\s*extraheader\s*=.*", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Toolchains:
    """What a sandbox needs to run the user's toolchains."""

    mounted: tuple[Path, ...]  # the folders and single programs to mount read-only
    links: dict[Path, Path]  # the links to make, each with its target
    files: dict[Path, str]  # the content to show at each path: settings without credentials, or nothing
    search_path: tuple[Path, ...]  # PATH inside
    variables: dict[str, str]
    script: str  # runs when the sandbox starts
    environment: PythonEnvironment | None
    left_out: tuple[Path, ...]  # the personal scripts on the user's PATH


def find_toolchains(
    repository: Path, folder: str, with_caches: bool = True, ignored: Collection[str] = ()
) -> Toolchains:
    """Find the toolchains for the package in `folder`, which is relative to `repository`.

    Without `with_caches`, setup downloads the dependencies, so the user's caches, mirrors and environments stay out.
    `ignored` holds the repository's ignored paths. Only a link among those is known to be the user's.
    """
    tools = _VERSION_MANAGERS + _PACKAGE_CACHES if with_caches else _VERSION_MANAGERS
    home = Path.home()
    tool_roots = {tool: tool.root(home) for tool in tools}
    installed = {tool: root for tool, root in tool_roots.items() if os.path.isdir(root)}
    programs = Programs([root / part for tool, root in installed.items() for part in tool.parts])
    programs.needed += [Path(os.environ[name]) for name in _INSTALLATION_VARIABLES if os.environ.get(name)]
    search_path = _host_search_path()
    for bin_folder in search_path:
        if bin_folder.is_relative_to(repository):
            programs.add_interpreter_of(bin_folder.parent)
        else:
            programs.add_folder_on_path(bin_folder)

    environment = find_environment(repository, folder, ignored)
    if environment and not with_caches and not environment.path.is_relative_to(repository):
        environment = None
    if environment:
        _add_project_environment(programs, environment, repository)
    for path in task_runner_environments(repository / folder):
        programs.add_interpreter_of(path)

    settings = _user_settings(repository, programs.needed, with_caches)
    mounted = _safe_to_mount([*programs.needed, *settings.folders], repository)
    visible = [*map(Path, SYSTEM_FOLDERS), *mounted]
    links = {link: target for link, target in programs.links.items() if not is_within(link, [repository, *visible])}
    has_programs = {path.parent for path in (*mounted, *links)}
    search_path = [path for path in search_path if path in has_programs or is_within(path, [repository, *visible])]

    roots = {*mounted, *programs.needed, *(path.parent for path in search_path)}
    versions = [path for tool, root in installed.items() if tool.versions for path in _folders(root, tool.versions)]
    files = dict.fromkeys(_credential_files({*map(str, roots)}, versions), "")
    if with_caches:
        files |= _cargo_git_files()
    files = {path: text for path, text in files.items() if is_within(path, visible)}
    files |= {path: text for path, text in settings.files.items() if _can_replace(path, visible)}
    files = {path: text for path, text in files.items() if not path.is_relative_to(repository)}

    variables = _variables(installed, search_path, with_caches) | settings.variables
    return Toolchains(
        mounted=tuple(mounted),
        links=links,
        files=_with_aliases(files, mounted),
        search_path=tuple(search_path),
        variables=variables,
        script=settings.script,
        environment=environment,
        left_out=tuple(programs.left_out),
    )


def user_variables() -> dict[str, str]:
    """Return the user's variables that locate a toolchain or choose its version, for commands that run on the host."""
    return _variables({}, _host_search_path(), with_caches=True)


def _host_search_path() -> list[Path]:
    """Return the folders of the user's PATH that exist."""
    paths = [Path(os.path.normpath(path)) for path in (*os.get_exec_path(), "/usr/local/bin", "/usr/bin", "/bin")]
    return [path for path in dict.fromkeys(paths) if path.is_absolute() and os.path.isdir(path)]


def _add_project_environment(programs: Programs, environment: PythonEnvironment, repository: Path) -> None:
    if environment.path.is_relative_to(repository):
        programs.add_interpreter_of(environment.path)
    else:
        programs.add_environment(environment.path)
    for path in environment.companions:
        programs.needed.append(path)
        programs.add_environment(path)


def _user_settings(repository: Path, installations: list[Path], with_caches: bool) -> ToolSettings:
    settings = ToolSettings()
    tool_settings.add_version_settings(settings, repository)
    if with_caches:
        tool_settings.add_cargo_settings(settings, repository)
        tool_settings.add_gradle_settings(settings)
        tool_settings.add_go_settings(settings)
    mavens = [*installations, *user_path(".sdkman", "SDKMAN_DIR").glob("candidates/maven/*")]
    tool_settings.add_maven_settings(settings, list(dict.fromkeys(mavens)), with_user_file=with_caches)
    return settings


def _safe_to_mount(paths: list[Path], repository: Path) -> list[Path]:
    """Return the paths, and their real paths, that exist, expose no private folder and are not visible already."""
    home = Path.home()
    private_folders = [home / name for name in (".local/share", ".config", ".cache", ".m2", ".gradle", ".cargo")]
    private_folders += [home, home.resolve(), repository.parent, Path("/tmp")]
    exposing = {folder for private in private_folders for folder in (private, *private.parents)}
    existing = {Path(os.path.normpath(path)) for path in set(paths) if path.is_absolute() and os.path.exists(path)}
    real_paths = {path: path.resolve() for path in existing}
    safe = {found for path, real in real_paths.items() if real not in exposing for found in (path, real)}

    already_visible = [repository, *map(Path, SYSTEM_FOLDERS)]
    mounted: list[Path] = []
    for path in sorted(safe - exposing):  # a folder sorts before those within it
        if not is_within(path, already_visible + mounted):
            mounted.append(path)
    return mounted


def _variables(roots: dict[_ToolFolder, Path], search_path: list[Path], with_caches: bool) -> dict[str, str]:
    """Return the variables that locate a toolchain or choose its version."""
    variables = {name: os.environ[name] for name in os.environ if _VERSION_VARIABLE.fullmatch(name)}
    for tool, root in roots.items():
        if root != Path.home() / tool.default:  # an XDG variable has moved it, and the sandbox has none of those
            variables[tool.variable] = str(root)
    for name in (*(tool.variable for tool in _VERSION_MANAGERS + _PACKAGE_CACHES), *_INSTALLATION_VARIABLES):
        if value := os.environ.get(name):
            variables[name] = value
    if not with_caches:
        for cache in _PACKAGE_CACHES:
            variables.pop(cache.variable, None)  # so that downloads go to the sandbox's home folder
    for bin_folder in search_path:
        if os.path.isfile(bin_folder.parent / "pyvenv.cfg"):
            variables["VIRTUAL_ENV"] = str(bin_folder.parent)
            break
    if "CONDA_PREFIX" in os.environ and is_environment(Path(os.environ["CONDA_PREFIX"])):
        variables |= {name: os.environ.get(name, "") for name in ("CONDA_PREFIX", "CONDA_DEFAULT_ENV")}
    return variables


def _credential_files(in_use: set[str], versions: list[str]) -> list[Path]:
    """Return the credential files of the installations in use, of other versions, and of the environments in those."""
    candidates = []
    pending = {*in_use, *versions}
    seen = set()
    while pending:
        root = pending.pop()
        seen.add(root)
        names = _names_in(root)  # one listing is quicker than a search for each file
        candidates += [f"{root}/{name}" for top, name in _CREDENTIAL_FILES_BY_TOP if top in names]
        if "conda-meta" not in names:
            continue
        if root not in in_use:
            scripts = f"{root}/etc/conda/activate.d"
            candidates += [f"{scripts}/{name}" for name in _names_in(scripts)]
        if "envs" in names:
            pending |= {path for path in _folders(root, "envs/*") if not os.path.islink(path)} - seen
    return sorted({Path(path).resolve() for path in candidates if os.path.isfile(path)})


def _cargo_git_files() -> dict[Path, str]:
    """Return each file of Cargo's clones that holds a credential, with its text without that."""
    cargo_home = user_path(".cargo", "CARGO_HOME")
    files = {}
    for folder in (folder for pattern in _CARGO_GIT_FOLDERS for folder in _folders(cargo_home, pattern)):
        for path in (Path(folder, "FETCH_HEAD"), Path(folder, "config")):
            text, count = _CREDENTIAL_IN_GIT_FILE.subn("", read_text(path))
            if count:
                files[path.resolve()] = text
    return files


def _folders(root: Path | str, pattern: str) -> list[str]:
    return [f"{root}/{path}" for path in glob(pattern, root_dir=root)]


def _names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _can_replace(path: Path, visible: list[Path]) -> bool:
    """Tell whether a file can be mounted at `path`. In a read-only folder, that takes a plain file to cover."""
    return not is_within(path, visible) or (path.is_file() and not path.is_symlink())


def _with_aliases(files: dict[Path, str], mounted: list[Path]) -> dict[Path, str]:
    """Add each file under its other paths. A folder that is reached by a link is mounted at both of its paths."""
    with_aliases = dict(files)
    for folder in mounted:
        real_folder = folder.resolve()
        for path, text in files.items():
            if is_within(path, [real_folder]):
                with_aliases[folder / path.relative_to(real_folder)] = text
    return with_aliases
