"""The checkouts of a folder, and copies of them in which commands run with no network."""

import os
import pwd
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

_SYSTEM_FOLDERS = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64")
_TIMEOUT_SECONDS = 900
TIMED_OUT = 124  # the exit code of coreutils' `timeout`

# The remote's branches move too, so that the base is the default branch as it was last pulled.
_APPLY_PATCHES = """
git update-index -q --refresh
git apply --allow-empty --whitespace=nowarn --index "$1"
git -c user.name=Base -c user.email=base@example.org -c core.hooksPath=/dev/null commit -q --allow-empty -m Base
git for-each-ref --format='update %(refname) HEAD' refs/remotes | grep -v '/HEAD ' | git update-ref --stdin
git apply --allow-empty --whitespace=nowarn "$2"
"""


@dataclass(frozen=True)
class CorpusProject:
    """A ready checkout, with its owner's commands."""

    path: Path
    variables: dict[str, str]
    stages: dict[str, str]
    is_partial: bool

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def data(self) -> Path:
        """The folder that keeps this project's trials, truth and results."""
        return self.path.parent / ".benchmark" / self.name


def read_projects(folder: Path) -> list[CorpusProject]:
    """Return the checkouts that have a file of commands, with the long suites last."""
    variables = yaml.safe_load((folder / "_environment.yaml").read_text())
    projects = []
    for path in sorted(folder.iterdir()):
        commands = folder / f"{path.name}.yaml"
        if commands.exists() and (path / ".git").exists():
            settings = yaml.safe_load(commands.read_text())
            projects.append(CorpusProject(path, variables, settings["stages"], settings.get("partial", False)))
    return sorted(projects, key=lambda project: project.is_partial)


@dataclass(frozen=True)
class CheckoutCopy:
    """An overlay on a checkout. It has the checkout's path, so that installed environments keep working."""

    project: CorpusProject
    scratch: Path

    def run_confined(self, command: Sequence[str]) -> subprocess.CompletedProcess[str]:
        """Run a command that sees only the system's folders, the copy and a throwaway view of HOME."""
        home = self.project.variables["HOME"]
        options = ["--unshare-all", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for folder in _SYSTEM_FOLDERS:
            options += ["--ro-bind-try", folder, folder]
        options += ["--overlay-src", home, "--tmp-overlay", home]
        options += ["--ro-bind", str(self.scratch / "patches"), str(self.scratch / "patches")]
        return self._run(options, command)

    def run_as_user(self, command: Sequence[str]) -> subprocess.CompletedProcess[str]:
        """Run a command that sees the whole machine, except the network and the files beside the checkout."""
        options = ["--unshare-net", "--dev-bind", "/", "/", "--tmpfs", str(self.project.path.parent)]
        options += ["--setenv", "AUTODEV_HOME", str(self.scratch / "autodev")]
        return self._run(options, command)

    def _run(self, options: list[str], command: Sequence[str]) -> subprocess.CompletedProcess[str]:
        path = str(self.project.path)
        overlay = ["--overlay-src", path, "--overlay", str(self.scratch / "upper"), str(self.scratch / "work"), path]
        accounts = ["--ro-bind", str(self.scratch / "passwd"), "/etc/passwd"]
        arguments = ["bwrap", "--die-with-parent", *options, *overlay, *accounts, "--chdir", path, "--", *command]
        try:
            return subprocess.run(
                arguments,
                env=self.project.variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(arguments, TIMED_OUT, "", f"Stopped after {_TIMEOUT_SECONDS} s.")


def _passwd_with_home(home: str) -> str:
    """Return the list of accounts with this user's home folder replaced. Java reads it from there, not from HOME."""
    lines = []
    for user in pwd.getpwall():
        folder = home if user.pw_uid == os.getuid() else user.pw_dir
        lines.append(f"{user.pw_name}:x:{user.pw_uid}:{user.pw_gid}::{folder}:{user.pw_shell}\n")
    return "".join(lines)


@contextmanager
def open_copy(project: CorpusProject, *, committed: bytes, uncommitted: bytes) -> Iterator[CheckoutCopy]:
    """Make a copy of the checkout with one patch committed, and a second one applied to its files."""
    with tempfile.TemporaryDirectory(prefix="real-projects-") as folder:
        scratch = Path(folder)
        for name in ("upper", "work", "patches"):
            (scratch / name).mkdir()
        (scratch / "passwd").write_text(_passwd_with_home(project.variables["HOME"]))
        first = scratch / "patches/committed"
        first.write_bytes(committed)
        second = scratch / "patches/uncommitted"
        second.write_bytes(uncommitted)
        copy = CheckoutCopy(project, scratch)
        applied = copy.run_confined(["sh", "-ec", _APPLY_PATCHES, "sh", str(first), str(second)])
        if applied.returncode != 0:
            raise RuntimeError(f"Cannot make a copy of {project.path}: {applied.stderr}")
        yield copy
