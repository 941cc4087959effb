"""Looking at this machine."""

import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest


def require(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def processes_named(text):
    found = []
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if text.encode() in command_line.read_bytes():
                found.append(int(command_line.parent.name))
    return found


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met


def copy_python(target):
    """This interpreter with no packages. The developer's own may be in a home folder that is closed to others."""

    def unwanted(folder, names):
        wanted = {".": ("bin", "lib"), "bin": ("python3",), "lib": ("python3", "libpython3")}
        if starts := wanted.get(os.path.relpath(folder, sys.base_prefix)):
            return [name for name in names if not name.startswith(starts)]
        bulky = ("site-packages", "dist-packages", "test", "idlelib")
        return [name for name in names if name in bulky or name.endswith((".a", ".opt-1.pyc", ".opt-2.pyc"))]

    return shutil.copytree(sys.base_prefix, target, symlinks=True, ignore=unwanted)


def files_in(folder):
    """Everything about a tree that a run must leave alone."""
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.read_bytes(),
        )
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def as_ordinary_user(command):
    """Wrap a command so that file permissions hold for it. Root becomes a user who owns root's files."""
    if os.geteuid() != 0:
        return command
    require(shutil.which("unshare"), "unshare")
    return ["unshare", "--user", "--map-user=1000", "--map-group=1000", *command]
