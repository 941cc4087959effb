"""Lending a program of the host's to a sandbox that may have none like it, and another C library or none."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from shlex import join

_PYTHON_MODULES = ("_socket", "_queue", "encodings", "encodings.aliases", "encodings.utf_8")


class HostBinaries:
    """Into a folder that the sandbox can read and cannot write. Its methods block."""

    def __init__(self, folder: Path, inside: str) -> None:
        self._folder = folder
        self._inside = inside

    def tool(self, name: str) -> bool:
        """Put it in `bin`, if the host has it."""
        if not (program := shutil.which(name, path=os.defpath)):
            return False
        # bash may be anywhere in an image, but it is always the first process.
        script = f'#!/proc/1/exe\nexec {self._program(Path(program), name)} "$@"\n'
        (path := self._folder / "bin" / name).parent.mkdir(exist_ok=True)
        path.write_text(script)
        path.chmod(0o755)
        return True

    def python(self, name: str) -> str:
        """The command for this interpreter, with just enough of its library to use a socket."""
        for module in map(importlib.import_module, _PYTHON_MODULES):
            if file := getattr(module, "__file__", None):
                package = self._folder / "python" / ("encodings" if "encodings" in module.__name__ else "")
                package.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, package)
        home = f"{self._inside}/python"
        return f"PYTHONHOME={home} PYTHONPATH={home} {self._program(Path(sys.executable), name)} -SsBP -X utf8"

    def _program(self, program: Path, name: str) -> str:
        (folder := self._folder / "programs").mkdir(parents=True, exist_ok=True)
        shutil.copy(program := program.resolve(), folder / name)
        needs = subprocess.run(["ldd", program], capture_output=True, text=True).stdout if shutil.which("ldd") else ""
        inside, loader = f"{self._inside}/programs", []
        for library in map(Path, re.findall(r"(?:=> |^\t)(/.+) \(0x", needs, re.MULTILINE)):
            if not (folder / library.name).exists():
                shutil.copy(library, folder)
            if library.name.startswith("ld-"):
                loader = [f"{inside}/{library.name}", "--library-path", inside]
        return join([*loader, f"{inside}/{name}"])
