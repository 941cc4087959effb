"""The filters in the user's git configuration, such as those of git-lfs and git-crypt."""

import os
import re
import shlex
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from autodev.workspace.git.client import Git

_LFS_COMMAND = re.compile(r"git[- ]lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?")
_GIT_CRYPT_COMMAND = re.compile(r'"?(/[\w/.-]*/)?git-crypt"? (clean|smudge)( --key-name=[\w-]+)?')
_SHELL_WORD = re.compile(r"""[^\s'"`;|&<>(){}=]+""")

CHECKOUT_VARIABLE = "AUTODEV_CHECKOUT"
_LEAVE_TEMPORARY_TREE = (
    f'cd "${CHECKOUT_VARIABLE}" || exit; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY'
)
# A command that opens `%f` instead of reading its input would get the user's version of the file.
_FAIL_IF_INPUT_IS_UNREAD = '[ "$(wc -c)" -eq 0 ] || { echo "The filter did not read its input." >&2; exit 1; }'


@dataclass
class Filter:
    """One `filter.NAME` section of git's configuration."""

    commands: dict[str, str] = field(default_factory=dict)  # by their keys: clean, smudge and process
    config_files: set[str] = field(default_factory=set)

    @property
    def is_lfs(self) -> bool:
        """Whether this is git-lfs, which moves content elsewhere and keeps nothing secret."""
        return all(_LFS_COMMAND.fullmatch(command) for command in self.commands.values())

    @property
    def _may_run_repository_code(self) -> bool:
        """Whether this is anything but git-lfs or git-crypt. A command like `python -m x` need not name its files."""
        return not self.is_lfs and not all(_GIT_CRYPT_COMMAND.fullmatch(command) for command in self.commands.values())

    def may_run_any(self, repository: Path, paths: Collection[str]) -> bool:
        """Whether running the filter could run one of these files of the repository."""
        return bool(paths) and (self._may_run_repository_code or not self.files_in(repository).isdisjoint(paths))

    def files_in(self, repository: Path) -> set[str]:
        """Return the paths in the repository that configure the filter, or that its commands may name."""
        names = set(self.config_files)
        for command in self.commands.values():
            if self._may_run_repository_code:
                names.update(_possible_file_names(command))
            else:
                names.update(_possible_file_names(command.split()[0]))  # only the program is a file
        paths = set()
        for name in names:
            for path in (Path(os.path.normpath(repository / name)), Path(os.path.realpath(repository / name))):
                if path.is_relative_to(repository):
                    paths.add(str(path.relative_to(repository)))
        return paths

    def settings_for_temporary_tree(self, direction: str) -> dict[str, str]:
        """Return the settings with which git cleans or smudges in a temporary working tree.

        The commands run in the user's working tree all the same, because the temporary one holds the agent's files.
        git-lfs stays where it is: it cuts its input short if the file of that name in its folder is small.
        """
        settings = {}
        for key in (direction, "process"):
            command = self.commands.get(key)
            if not command:
                continue
            settings["required"] = "true"  # otherwise git stores the unfiltered content when the command fails
            if self.is_lfs:
                continue
            if key == "clean" and "%f" in command:
                command = f"({command}\n) || exit; {_FAIL_IF_INPUT_IS_UNREAD}"
            settings[key] = f"{_LEAVE_TEMPORARY_TREE}; {command}"
        return settings


def read_filters(repository: Path) -> dict[str, Filter]:
    """Return each filter that has a command, by its name."""
    pattern = r"^filter\..*\.(clean|smudge|process)$"
    records = Git.of_user(repository).optional("config", "-z", "--show-origin", "--get-regexp", pattern).split("\0")
    filters: dict[str, Filter] = {}
    for origin, setting in zip(records[:-1:2], records[1::2], strict=True):
        full_key, _, command = setting.partition("\n")
        name, _, key = full_key.removeprefix("filter.").rpartition(".")
        section = filters.setdefault(name, Filter())
        section.commands[key] = command
        if origin.startswith("file:"):
            section.config_files.add(origin.removeprefix("file:"))
    return filters


def _possible_file_names(command: str) -> set[str]:
    """Return each word of a shell command as a file's name, a program on the PATH and a Python module."""
    words = set(_SHELL_WORD.findall(command))
    with suppress(ValueError):  # the shell knows more kinds of quoting than shlex
        words.update(shlex.split(command))
    names = set()
    for word in words:
        names.add(os.path.expanduser(word))
        names.add(re.sub(r"^(\$\w+)?/", "", word))  # as in "$(git rev-parse --show-toplevel)/script"
        names.add(shutil.which(word) or word)
    for module in re.findall(r"\s-m\s*([\w.]+)", command):
        path = module.replace(".", "/")
        names.update((f"{path}.py", f"{path}/__init__.py", f"{path}/__main__.py"))
    return names
