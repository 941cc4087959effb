"""Finds the user's interpreters, compilers and package caches, which a sandbox mounts read-only.

They often lie in the home folder, beside keys and personal files. So only the parts that a toolchain needs are
mounted, and the credential files that are known to lie within those parts are hidden.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from autodev.sandbox.environment import VIRTUAL_ENVIRONMENTS

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")


@dataclass(frozen=True)
class _ToolFolder:
    """A folder where a version manager or a package manager keeps its files."""

    variable: str  # the environment variable that can move it
    default: str  # relative to the home folder
    parts: tuple[str, ...] = (".",)  # the subfolders to mount

    def paths(self, home: Path) -> list[Path]:
        root = os.environ.get(self.variable) or home / self.default
        return [Path(root, part) for part in self.parts]


_VERSION_MANAGERS = (
    _ToolFolder("PYENV_ROOT", ".pyenv"),
    _ToolFolder("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    _ToolFolder("UV_TOOL_DIR", ".local/share/uv/tools"),
    _ToolFolder("PIPX_HOME", ".local/share/pipx", ("venvs", "shared")),
    _ToolFolder("PYTHONUSERBASE", ".local", ("bin", "lib")),
    _ToolFolder("NVM_DIR", ".nvm", ("versions",)),
    _ToolFolder("VOLTA_HOME", ".volta", ("bin", "tools")),
    _ToolFolder("RUSTUP_HOME", ".rustup"),
    _ToolFolder("CARGO_HOME", ".cargo", ("bin",)),
    _ToolFolder("GOPATH", "go", ("bin",)),
    _ToolFolder("SDKMAN_DIR", ".sdkman", ("candidates",)),
    _ToolFolder("RBENV_ROOT", ".rbenv"),
    _ToolFolder("ASDF_DATA_DIR", ".asdf"),
    _ToolFolder("MISE_DATA_DIR", ".local/share/mise", ("installs", "shims")),
)
_PACKAGE_CACHES = (
    _ToolFolder("npm_config_cache", ".npm", ("_cacache",)),
    _ToolFolder("CARGO_HOME", ".cargo", ("registry", "git")),
    _ToolFolder("GOPATH", "go", ("pkg/mod",)),
    _ToolFolder("GOMODCACHE", "go/pkg/mod"),
    _ToolFolder("MAVEN_USER_HOME", ".m2", ("repository", "wrapper")),
)
_INSTALLATION_VARIABLES = ("JAVA_HOME", "GOROOT")
_VERSION_VARIABLES = ("PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN")
# A folder on PATH that holds one of these belongs to a toolchain, and is not a folder of personal scripts.
_PROGRAMS = ("python3", "python", "node", "bun", "deno", "go", "rustc", "java", "mvn", "gradle", "ruby", "cc", "cmake")
# An installation has one of these beside its `bin`. The parent of a project's or a person's `bin` has none.
_SIGNS_OF_INSTALLATION = ("pyvenv.cfg", "lib", "libexec", "pkg/tool")
_CREDENTIAL_FILES = ("pip.conf", ".condarc", "condarc", ".npmrc", "etc/npmrc", ".netrc", ".git/config")


@dataclass(frozen=True)
class Toolchains:
    """What a sandbox needs to run the user's toolchains."""

    mounted: tuple[Path, ...]  # the folders to mount read-only
    hidden: tuple[Path, ...]  # the credential files within them
    search_path: tuple[Path, ...]  # PATH inside
    variables: dict[str, str]


def find_toolchains(repository: Path, folder: str, with_caches: bool = True) -> Toolchains:
    """Find the toolchains for commands that start in `folder`, which is relative to `repository`."""
    search_path = _host_search_path(repository, folder)
    mounted = _safe_to_mount(_toolchain_folders(search_path, with_caches), repository)
    host_folders = [*map(Path, SYSTEM_FOLDERS), *mounted]
    search_path = [path for path in search_path if _is_within(path, [repository, *host_folders])]

    hidden = [
        path
        for path in _credential_files({*mounted, *(path.parent for path in search_path)})
        if _is_within(path, host_folders) and not path.is_relative_to(repository)
    ]
    return Toolchains(tuple(mounted), tuple(hidden), tuple(search_path), _variables(search_path, with_caches))


def _host_search_path(repository: Path, folder: str) -> list[Path]:
    """Return the folders of the user's PATH that exist. The project's environment comes first, as if activated."""
    start = repository / folder
    nearest_first = [path for path in (start, *start.parents) if path.is_relative_to(repository)]
    venvs = [path / name for path in nearest_first for name in VIRTUAL_ENVIRONMENTS]
    nearest_venv = next((venv for venv in venvs if _is_venv(venv)), None)

    paths = [nearest_venv / "bin"] if nearest_venv else []
    paths += [path / "node_modules/.bin" for path in nearest_first]
    paths += [Path(path) for path in (*os.get_exec_path(), "/usr/local/bin", "/usr/bin", "/bin")]
    return [path for path in dict.fromkeys(paths) if path.is_absolute() and os.path.isdir(path)]


def _toolchain_folders(search_path: list[Path], with_caches: bool) -> list[Path]:
    """Return every folder that may hold a toolchain, whether or not it exists."""
    home = Path.home()
    tools = _VERSION_MANAGERS + _PACKAGE_CACHES if with_caches else _VERSION_MANAGERS
    folders = [path for tool in tools for path in tool.paths(home)]
    folders += [Path(os.environ[name]) for name in _INSTALLATION_VARIABLES if os.environ.get(name)]
    for bin_folder in search_path:
        folders += _installations(bin_folder, known=folders)
    return folders


def _safe_to_mount(folders: list[Path], repository: Path) -> list[Path]:
    """Return the folders, and their real paths, that exist, expose no private folder and are not visible already."""
    home = Path.home()
    private_folders = (home, home / ".local/share", repository.parent, Path("/tmp"))
    existing = {folder for folder in folders if os.path.isdir(folder)}
    existing |= {folder.resolve() for folder in existing}

    already_visible = [repository, *map(Path, SYSTEM_FOLDERS)]
    mounted: list[Path] = []
    for path in sorted(existing):  # a folder sorts before those within it
        if not path.is_absolute() or any(private.is_relative_to(path) for private in private_folders):
            continue
        if not _is_within(path, already_visible + mounted):
            mounted.append(path)
    return mounted


def _variables(search_path: list[Path], with_caches: bool) -> dict[str, str]:
    """Return the user's variables that locate a toolchain or choose its version."""
    variables = {name: os.environ[name] for name in _VERSION_VARIABLES if name in os.environ}
    locations = [tool.variable for tool in _VERSION_MANAGERS + _PACKAGE_CACHES]
    for name in (*locations, *_INSTALLATION_VARIABLES):
        if value := os.environ.get(name):
            variables[name] = value
    if not with_caches:
        for cache in _PACKAGE_CACHES:
            variables.pop(cache.variable, None)  # so that downloads go to the sandbox's home folder
    for bin_folder in search_path:
        if _is_venv(bin_folder.parent):
            variables["VIRTUAL_ENV"] = str(bin_folder.parent)
            break
    return variables


def _credential_files(roots: set[Path]) -> list[Path]:
    candidates = (root / name for root in roots for name in _CREDENTIAL_FILES)
    return sorted({path.resolve() for path in candidates if os.path.isfile(path)})


def _installations(bin_folder: Path, known: list[Path]) -> list[Path]:
    """Return the folders that the toolchain programs in one folder of PATH need, following their links."""
    folders = []
    for name in _PROGRAMS:
        for program in _link_chain(bin_folder / name):
            if _is_within(program, known):
                continue
            # Links often pass through /etc/alternatives, but each back end decides what is visible of /etc.
            if not program.is_relative_to("/etc"):
                folders.append(program.parent)
            root = program.parent.parent
            if program.parent.name == "bin" and any(os.path.exists(root / sign) for sign in _SIGNS_OF_INSTALLATION):
                folders.append(root)

    if _is_venv(bin_folder.parent):
        folders.append(bin_folder.parent)
        # An environment made with --copies has no link to its interpreter.
        config = (bin_folder.parent / "pyvenv.cfg").read_text(errors="replace")
        if interpreter := re.search(r"^home *= *(.+)/bin$", config, re.MULTILINE):
            folders.append(Path(interpreter[1]))
    return folders


def _link_chain(path: Path) -> Iterator[Path]:
    """Yield `path`, and then each path that its links pass through. Yield nothing if it does not lead to a file."""
    while os.path.isfile(path):
        yield path
        if not path.is_symlink():
            return
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))


def _is_venv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def _is_within(path: Path, folders: list[Path]) -> bool:
    """Tell whether `path` is in any of `folders`. Comparing text is much quicker than `Path.is_relative_to`."""
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders))
