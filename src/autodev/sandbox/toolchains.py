"""Which of the user's interpreters, compilers and package caches a sandbox borrows, read-only."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from autodev.sandbox.environment import VIRTUAL_ENVIRONMENTS

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")

# The variable that can move it, its usual place in the home folder, and the parts to lend.
_MANAGERS: tuple[tuple[str, str, tuple[str, ...]], ...] = (
    ("PYENV_ROOT", ".pyenv", (".",)),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", (".",)),
    ("UV_TOOL_DIR", ".local/share/uv/tools", (".",)),
    ("PIPX_HOME", ".local/share/pipx", ("venvs", "shared")),
    ("PYTHONUSERBASE", ".local", ("bin", "lib")),
    ("NVM_DIR", ".nvm", ("versions",)),
    ("VOLTA_HOME", ".volta", ("bin", "tools")),
    ("RUSTUP_HOME", ".rustup", (".",)),
    ("CARGO_HOME", ".cargo", ("bin",)),
    ("GOPATH", "go", ("bin",)),
    ("SDKMAN_DIR", ".sdkman", ("candidates",)),
    ("RBENV_ROOT", ".rbenv", (".",)),
    ("ASDF_DATA_DIR", ".asdf", (".",)),
    ("MISE_DATA_DIR", ".local/share/mise", ("installs", "shims")),
)
_PACKAGE_CACHES: tuple[tuple[str, str, tuple[str, ...]], ...] = (
    ("npm_config_cache", ".npm", ("_cacache",)),
    ("CARGO_HOME", ".cargo", ("registry", "git")),
    ("GOPATH", "go", ("pkg/mod",)),
    ("GOMODCACHE", "go/pkg/mod", (".",)),
    ("MAVEN_USER_HOME", ".m2", ("repository", "wrapper")),
)
_INSTALLATION_VARIABLES = ("JAVA_HOME", "GOROOT")
_VERSION_VARIABLES = ("PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN")
# A folder on PATH that holds one of these is a toolchain's, and not a folder of personal scripts.
_PROGRAMS = ("python3", "python", "node", "bun", "deno", "go", "rustc", "java", "mvn", "gradle", "ruby", "cc", "cmake")
_CREDENTIAL_FILES = ("pip.conf", ".condarc", "condarc", ".npmrc", "etc/npmrc", ".netrc", ".git/config")


@dataclass(frozen=True)
class Toolchains:
    lent: tuple[Path, ...]
    hidden: tuple[Path, ...]  # credential files within those
    search_path: tuple[Path, ...]
    variables: dict[str, str]


def find_toolchains(repository: Path, folder: str, with_caches: bool = True) -> Toolchains:
    home = Path.home()
    variables = {name: os.environ[name] for name in _VERSION_VARIABLES if name in os.environ}
    wanted: list[Path] = []
    for variable, usual, parts in _MANAGERS + _PACKAGE_CACHES * with_caches:
        if moved := os.environ.get(variable):
            variables[variable] = moved
        wanted += (Path(moved or home / usual, part) for part in parts)
    for variable, _, _ in () if with_caches else _PACKAGE_CACHES:
        variables.pop(variable, None)  # so that downloads go to the sandbox's own home folder
    for variable in _INSTALLATION_VARIABLES:
        if installation := os.environ.get(variable):
            variables[variable] = installation
            wanted.append(Path(installation))

    # The project's own environment comes first, as if it were activated.
    nearest_first = [path for path in (repository / folder / "_").parents if path.is_relative_to(repository)]
    venvs = [path / name for path in nearest_first for name in VIRTUAL_ENVIRONMENTS]
    search_path = [venv / "bin" for venv in venvs if os.path.isfile(venv / "pyvenv.cfg")][:1]
    search_path += (path / "node_modules/.bin" for path in nearest_first)
    search_path += map(Path, [*os.get_exec_path(), "/usr/local/bin", "/usr/bin", "/bin"])
    search_path = [path for path in dict.fromkeys(search_path) if path.is_absolute() and os.path.isdir(path)]
    for path in search_path:
        wanted += _installations(path, wanted)

    lent: list[Path] = []
    visible = [repository, *map(Path, SYSTEM_FOLDERS)]
    private = (home, home / ".local/share", repository.parent, Path("/tmp"))
    for path in sorted({place for found in wanted if os.path.isdir(found) for place in (found, found.resolve())}):
        too_wide = not path.is_absolute() or any(kept.is_relative_to(path) for kept in private)
        if not too_wide and not _within(path, visible):
            lent.append(path)
            visible.append(path)

    search_path = [path for path in search_path if _within(path, visible)]
    if active := next((path.parent for path in search_path if os.path.isfile(path.parent / "pyvenv.cfg")), None):
        variables["VIRTUAL_ENV"] = str(active)
    roots = {*lent, *(path.parent for path in search_path)}
    credentials = {
        (root / name).resolve() for root in roots for name in _CREDENTIAL_FILES if os.path.isfile(root / name)
    }
    hidden = sorted(path for path in credentials if _within(path, visible[1:]) and not path.is_relative_to(repository))
    return Toolchains(tuple(lent), tuple(hidden), tuple(search_path), variables)


def _within(path: Path, folders: list[Path]) -> bool:
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders))


def _installations(programs: Path, known: list[Path]) -> list[Path]:
    """What the toolchain programs in one folder of PATH need, following their links."""
    found = []
    for name in _PROGRAMS:
        for program in _link_chain(programs / name):
            root = program.parent.parent
            if not _within(program, known):
                found += [] if program.is_relative_to("/etc") else [program.parent]
                # An installation has more than programs. A project's or a person's `bin` does not lend its parent.
                marks = ("pyvenv.cfg", "lib", "libexec", "pkg/tool")
                if program.parent.name == "bin" and any(os.path.exists(root / mark) for mark in marks):
                    found.append(root)
    if os.path.isfile(config := programs.parent / "pyvenv.cfg"):
        # An environment made with --copies has no link to its interpreter.
        base = re.search(r"^home *= *(.+)/bin$", config.read_text(errors="replace"), re.MULTILINE)
        found += [programs.parent, *([Path(base[1])] if base else [])]
    return found


def _link_chain(path: Path) -> Iterator[Path]:
    while os.path.isfile(path):
        yield path
        if not path.is_symlink():
            return
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
