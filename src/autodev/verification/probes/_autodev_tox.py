"""Passes the probes on to the commands of tox and nox, which give those commands an environment of their choosing."""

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


def patch(_module: object) -> None:
    """Add the probes to the environment of each process that is started, except by a test."""
    popen: Any = subprocess.Popen
    original_init = popen.__init__

    def init(process: Any, *arguments: Any, **keywords: Any) -> None:
        if keywords.get("env") is not None and is_outermost():
            keywords["env"] = _with_probes(keywords["env"])
        original_init(process, *arguments, **keywords)

    if is_outermost():
        popen.__init__ = init
