"""A patch and the files that it is for, with no run around them, and ways to interrupt applying it."""

import ctypes
import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from autodev.core.errors import AutoDevError
from autodev.workspace.apply import system_calls
from autodev.workspace.apply.patch import apply_patch, undo_patch
from autodev.workspace.git.client import Git
from autodev.workspace.git.objects import SnapshotStore

LINES = "".join(f"line {number}\n" for number in range(1, 21))
# Every call that takes a file's name or a descriptor is traced. All but these count as writing.
_READING = re.compile(
    r"(new)?[fl]?stat\w*|read\w*|pread64|getdents64|l?(get|list)xattr|f?access\w*|getcwd|lseek|ioctl|fcntl|flock|close"
    r"|mmap|pipe2|dup\d?|p?poll|epoll\w+"
)
_PR_SET_PTRACER = 0x59616D61


class Patch:
    """`repository` holds `files`, and the patch is what the script `work` does to them."""

    def __init__(self, folder, files, work, repository=None):
        self.repository = repository or folder / "repository"
        self.journal = folder / "store/run/applied.json"
        self.journal.parent.mkdir(parents=True)
        self._copy = folder / "copy"
        for name, content in files.items():
            (self._copy / name).parent.mkdir(parents=True, exist_ok=True)
            (self._copy / name).write_text(content)
        shutil.copytree(self._copy, self.repository, dirs_exist_ok=True)
        (self.repository / ".git").mkdir(exist_ok=True)
        Git.isolated(folder)("init", "--quiet", "--bare", "--template=", "trees")
        self.trees = SnapshotStore(folder / "trees")
        self.base = self.go_on("true")
        self.go_on(work)

    def __truediv__(self, name):
        return self.repository / name

    def go_on(self, work):
        """Add to the patch, as a resumed run does."""
        subprocess.run(["bash", "-ec", work], cwd=self._copy, check=True)
        git = self.trees.git_on(self._copy)
        git("add", "--all")
        self.tree = git.line("write-tree")
        return self.tree

    def apply(self):
        return apply_patch(self.repository, self.trees, self.base, self.tree, self.journal)

    def undo(self):
        return undo_patch(self.repository, self.journal)

    def state(self):
        """Every file, link and folder in the repository, those in its git directory too."""
        return {str(path.relative_to(self.repository)): _describe(path) for path in self.repository.rglob("*")}

    def stored_names(self):
        """The names in the run's folder, apart from the backups."""
        return sorted({*os.listdir(self.journal.parent)} - {"replaced"})

    def checkpoint(self):
        """Return a function that puts the repository and the run's folder back as they are now."""
        folders = (self.repository, self.journal.parent)
        saved = [folder.with_name(f"{folder.name}-saved") for folder in folders]
        for folder, copy in zip(folders, saved, strict=True):
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(folder, copy, symlinks=True)

        def restore():
            for folder, copy in zip(folders, saved, strict=True):
                shutil.rmtree(folder)
                shutil.copytree(copy, folder, symlinks=True)

        return restore


def _describe(path):
    if path.is_symlink():
        return os.readlink(path)
    return (oct(path.lstat().st_mode), path.read_bytes() if path.is_file() else None)


def without_rename_flags(monkeypatch):
    """Act as on a file system that can only rename and link, such as NFS."""
    monkeypatch.setattr(system_calls, "_rename_with_flag", lambda *_: False)


@dataclass
class Traced:
    """What a traced call did."""

    exit_code: int  # negative for a signal
    error: str  # the message of an AutoDevError
    trace: list[str]

    def writing_calls(self):
        """Each system call that writes, as its name and its number among the calls of that name."""
        counts = Counter()
        calls = []
        for line in self.trace:
            name = line.partition("(")[0]
            counts[name] += 1
            is_reading = _READING.fullmatch(name) or (name.startswith("open") and "O_RDONLY" in line)
            if not is_reading and "<pipe:" not in line:
                calls.append((name, counts[name]))
        return calls


def traced(function, folder, inject=None):
    """Call a function in a forked process under strace, which can make a system call fail, or kill the process."""
    trace = Path(folder, "trace")
    start_read, start_write = os.pipe()
    error_read, error_write = os.pipe()
    pid = os.fork()
    if not pid:
        _run_child(function, start_read, error_write)
    os.close(error_write)
    os.close(start_read)
    os.read(error_read, 1)
    options = ["-e", f"inject={inject}"] if inject else []
    command = ["strace", "-y", "-o", trace, "-e", "trace=%file,%desc", "-e", "signal=none", *options, "-p", str(pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace, open(error_read, "rb") as errors:
        attached = strace.stderr.readline()
        os.write(start_write, b".")
        error = os.fsdecode(errors.read())
    _, status = os.waitpid(pid, 0)
    os.close(start_write)
    assert "attached" in attached, attached
    lines = [line for line in trace.read_text().splitlines() if re.match(r"\w+\(", line)]
    return Traced(os.waitstatus_to_exitcode(status), error, lines)


def _run_child(function, start, errors):
    exit_code = 99
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)  # let a process that is no parent trace
        os.write(errors, b".")
        os.read(start, 1)
        function()
        exit_code = 0
    except AutoDevError as error:
        exit_code = 1
        os.write(errors, os.fsencode(str(error)))
    except BaseException as error:
        os.write(errors, os.fsencode(repr(error)))
    finally:
        os._exit(exit_code)
