"""Passes the probes on to the commands of tox and nox, which give those commands an environment of their choosing."""

import glob
import os
import subprocess
from typing import Any

from _autodev_rows import is_outermost

_PROBES = os.path.dirname(__file__)


def _with_probes(environment: Any) -> Any:
    environment = dict(environment)
    folders = [folder for folder in environment.get("PYTHONPATH", "").split(os.pathsep) if folder]
    if _PROBES not in folders:
        environment["PYTHONPATH"] = os.pathsep.join([_PROBES, *folders])
    return environment


def _with_build_tools(command: Any, environment: Any) -> Any:
    """Let an installer build the source package that tox has just made, with the tools that tox made it with.

    The installer would download those tools again, and the sandbox has no network.
    """
    if (
        isinstance(command, (str, bytes, os.PathLike))
        or "install" not in command
        or "AUTODEV_OFFLINE" not in os.environ
    ):
        return environment
    tox_folder, separator, _ = str(command[-1]).rpartition("file://")[2].partition("/.tmp/package/")
    if not separator:
        return environment
    tools = glob.glob(glob.escape(tox_folder) + "/.pkg/lib/python*/site-packages")
    python_path = os.pathsep.join([environment["PYTHONPATH"], *tools])
    # For pip, "0" turns the isolation off.
    return dict(environment, PYTHONPATH=python_path, PIP_NO_BUILD_ISOLATION="0", UV_NO_BUILD_ISOLATION="1")


def patch(_module: object) -> None:
    """Add the probes to the environment of each process that is started, except by a test."""
    popen: Any = subprocess.Popen
    original_init = popen.__init__

    def init(process: Any, *arguments: Any, **keywords: Any) -> None:
        if keywords.get("env") is not None and is_outermost():
            command = arguments[0] if arguments else keywords.get("args", "")
            keywords["env"] = _with_build_tools(command, _with_probes(keywords["env"]))
        original_init(process, *arguments, **keywords)

    if is_outermost():
        popen.__init__ = init
