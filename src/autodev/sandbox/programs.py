"""Finds what the programs on the user's PATH need of the host, following their links.

A script in a personal folder such as `~/bin` may hold a password, and stays out. So does whatever lies beside a
program, unless it is plainly part of the program's installation.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from autodev.sandbox.host_paths import SYSTEM_FOLDERS, is_within, read_text
from autodev.sandbox.python_environments import is_environment

# These are looked for in every folder on PATH, however many programs it has.
_TOOLCHAINS = (
    "python3",
    "python",
    "node",
    "bun",
    "deno",
    "go",
    "rustc",
    "java",
    "mvn",
    "gradle",
    "ruby",
    "cc",
    "cmake",
)
# A folder with one of these holds nothing but a toolchain: an environment, Go, a JDK, Maven or Homebrew.
_SIGNS_OF_DISTRIBUTION = ("pyvenv.cfg", "conda-meta", "pkg/tool", "lib/jvm.cfg", "jre/lib", "bin/m2.conf", "Cellar")
# Any other installation may share its folder with personal files, so only these parts of it are mounted.
_PARTS_OF_INSTALLATION = ("bin", "lib", "lib64", "libexec", "share")
_PARTS_OF_TOOLCHAIN = re.compile(r"bin|lib(32|64|exec)?|share|include|ssl|init\.d|\w+(-\w+)?-linux-\w+")
# What an installer puts in `lib`. A person's `lib`, as among dotfiles, has only scripts.
_INSTALLED_LIBRARY = re.compile(
    r".+\.(jar|a|so[.\d]*)|node_modules|(python|pypy|perl)[\d.]+t?|ruby|gcc|clang|rustlib|erlang|lua|ocaml|pkgconfig"
)
_VERSIONED_NAME = re.compile(r"\d\.\d|-v?\d{1,2}$")
# Only the system's packages write here, and their links stay within the system's folders.
_PACKAGED_FOLDERS = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
_MAX_PROGRAMS_PER_FOLDER = 2000
_MAX_SINGLE_PROGRAMS = 100  # each takes a mount


@dataclass
class Programs:
    """Collects the files and folders that a sandbox must see."""

    needed: list[Path]
    links: dict[Path, Path] = field(default_factory=dict)  # to make in the sandbox, each with its target
    left_out: list[Path] = field(default_factory=list)  # personal scripts

    def add_folder_on_path(self, folder: Path) -> None:
        """Add the programs in a folder of the user's PATH."""
        for name in _TOOLCHAINS:
            if os.path.isfile(f"{folder}/{name}"):  # most are missing, and making each path would take longer
                self._add_toolchain(folder / name)
        self.add_environment(folder.parent)
        if str(folder) in _PACKAGED_FOLDERS:
            return
        visible = (*SYSTEM_FOLDERS, *map(str, self.needed))
        is_visible = is_within(folder, visible)
        entries = _entries(folder)
        if is_visible:
            # Only a link can lead out of what is visible.
            entries = [entry for entry in entries if entry.is_symlink() and "/" in os.readlink(entry)]
            entries = [entry for entry in entries if not is_within(os.path.realpath(entry), visible)]
        for entry in entries[:_MAX_SINGLE_PROGRAMS]:
            if os.path.isfile(entry) and os.access(entry, os.X_OK):
                self._add_program(Path(entry))

    def add_environment(self, folder: Path) -> None:
        """Add a Python environment outside the repository, and its interpreter. Any other folder adds nothing."""
        if is_environment(folder):
            self.needed.append(folder)
            self.add_interpreter_of(folder)

    def add_interpreter_of(self, environment: Path) -> None:
        """Add the Python installation that an environment was made from.

        The repository may have written the environment, so a folder that it names counts only if it holds a Python.
        """
        chain = list(_link_chain(environment / "bin/python"))
        roots = [program.parent.parent for program in chain]
        # An environment made with --copies has no link to its interpreter.
        if home := re.search(r"^home *= *(/[^\0\n]+)/bin$", read_text(environment / "pyvenv.cfg"), re.MULTILINE):
            roots.append(Path(os.path.normpath(home[1])))
        installations = [root for root in dict.fromkeys(roots) if any(root.glob("lib*/py*/os.py"))]
        self.needed += installations
        if installations and chain:
            self.links.update({link: chain[-1] for link in chain[1:-1] if not link.is_relative_to("/etc")})

    def _add_toolchain(self, path: Path) -> None:
        chain = list(_link_chain(path))
        for program in chain:
            # Links often pass through /etc/alternatives, but each back end decides what is visible of /etc.
            if is_within(program, self.needed) or program.is_relative_to("/etc"):
                continue
            root = _installation_of(program)
            is_packaged = is_within(os.path.realpath(program.parent), SYSTEM_FOLDERS)
            if root and (is_packaged or _is_distribution(root)):
                self.needed.append(root)
            elif root:
                self.needed += [Path(part) for part in _entries(root) if _PARTS_OF_TOOLCHAIN.fullmatch(part.name)]
            elif is_packaged:
                self.needed.append(program.parent)
            elif program != chain[-1]:
                self.links[program] = chain[-1]  # a link says nothing of what lies beside it
            elif not program.is_relative_to(Path.home()):
                self.needed.append(program.parent)
            elif program.parent != Path.home() / "bin":
                self.needed.append(program)

    def _add_program(self, path: Path) -> None:
        *links, program = _link_chain(path)
        root = _installation_of(program)
        if "node_modules" in program.parts:
            self.needed.append(Path(*program.parts[: program.parts.index("node_modules") + 1]))
        elif root and is_environment(root):
            self.add_environment(root)
        elif root:
            self.needed += [root / part for part in _PARTS_OF_INSTALLATION]
        elif _is_compiled(program) or not program.is_relative_to(Path.home()):
            self.needed.append(program)
        elif not is_within(program, self.needed):
            self.left_out.append(path)
            return
        self.links.update({link: program for link in links if not link.is_relative_to("/etc")})


def _installation_of(program: Path) -> Path | None:
    """Return the folder that a program was installed in, if it has one to itself."""
    root = program.parent.parent
    if program.parent.name != "bin" or root in (Path.home(), Path.home() / ".local"):
        return None
    if not (os.path.isdir(f"{root}/lib") or os.path.isdir(f"{root}/libexec")):
        return root if _is_distribution(root) else None
    may_be_personal = is_within(root, [Path.home()]) and not _VERSIONED_NAME.search(root.name)
    if not may_be_personal or _is_distribution(root) or _has_installed_libraries(root, program.name):
        return root
    return None


def _is_distribution(root: Path) -> bool:
    return any(os.path.exists(f"{root}/{sign}") for sign in _SIGNS_OF_DISTRIBUTION)


def _has_installed_libraries(root: Path, program_name: str) -> bool:
    """Tell whether a folder has compiled libraries, a language's packages, or a library folder of the program's."""
    return any(
        _INSTALLED_LIBRARY.fullmatch(entry.name) or (entry.name.startswith(program_name) and entry.is_dir())
        for part in ("lib", "libexec")
        for entry in _entries(root / part)
    )


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(islice(entries, _MAX_PROGRAMS_PER_FOLDER), key=lambda entry: entry.name)
    except OSError:
        return []


def _is_compiled(program: Path) -> bool:
    try:
        with program.open("rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return False


def _link_chain(path: Path) -> Iterator[Path]:
    """Yield `path`, and then each path that its links pass through. Yield nothing if it does not lead to a file."""
    while os.path.isfile(path):
        yield path
        if not path.is_symlink():
            return
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
