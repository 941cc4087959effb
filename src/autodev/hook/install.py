"""Adding the hook to the settings of an agent's program, and taking it out again. All else there is kept."""

import json
import re
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autodev.core.errors import UsageError
from autodev.core.system import atomic_replacement
from autodev.hook.protocol import TIMEOUT_SECONDS

_MAX_SETTINGS_BYTES = 2**20
_CALLS_HOOK = re.compile(r"""(^|[/\s;&|('"])autodev['"]? hook($|[\s;&|)'"])""")
# The forms that `hook_command` writes, and the program by its path. Any longer command is the user's.
_PROGRAM = r"""(?:[^\s'"`;&|()<>]|'[^']*'|"[^"`(]*")+"""
_IS_OUR_COMMAND = re.compile(rf"""{_PROGRAM} (?:-P )?-m autodev hook|(?=.*autodev['"]? hook$){_PROGRAM} hook""")
# While the settings are in memory, a number with a fraction or an exponent is text that starts with this.
# As a float, it could change: 1e400 would be written as Infinity, which is not JSON.
_NUMBER_MARK = "autodev-number-5f0c1b7e:"


@dataclass(frozen=True)
class Program:
    """An agent's program, and how a repository's settings give it a hook."""

    title: str
    settings_file: str
    events: tuple[str, str]  # at a prompt, and at a stop
    timeout: int  # in the program's own unit
    next_step: str


PROGRAMS = {
    "claude": Program(
        title="Claude Code",
        settings_file=".claude/settings.json",
        events=("UserPromptSubmit", "Stop"),
        timeout=TIMEOUT_SECONDS,
        next_step="Start `claude` at the repository's root. Its /hooks command lists the hook.",
    ),
    "codex": Program(
        title="Codex",
        settings_file=".codex/hooks.json",
        events=("UserPromptSubmit", "Stop"),
        timeout=TIMEOUT_SECONDS,
        next_step="Codex skips a hook until you trust it. Start `codex` here, trust the folder, "
        "then type /hooks and trust both entries.",
    ),
    "gemini": Program(
        title="Gemini CLI",
        settings_file=".gemini/settings.json",
        events=("BeforeAgent", "AfterAgent"),
        timeout=TIMEOUT_SECONDS * 1000,
        next_step="Start `gemini` at the repository's root, and trust the folder if it asks. /hooks lists the hook.",
    ),
}


def install(program: Program, repository: Path) -> bool:
    """Add the hook to the repository's settings for the program. Return whether that changed them."""
    file = _SettingsFile(repository, program)
    command = hook_command()
    for event in program.events:
        groups = file.settings.setdefault("hooks", {}).setdefault(event, [])
        hooks = [hook for group in groups for hook in group.get("hooks", ())]
        if not any(map(_calls_hook, hooks)):
            groups.append({"hooks": [{"type": "command", "command": command, "timeout": program.timeout}]})
        for hook in hooks:
            if _is_ours(hook) and not _can_start(hook["command"]):
                hook["command"] = command  # AutoDev has moved since it was installed
    return file.save()


def uninstall(program: Program, repository: Path) -> bool:
    """Take the hook out of the settings, with whatever is empty without it. Return whether that changed them."""
    file = _SettingsFile(repository, program)
    events = file.settings.get("hooks", {})
    for event in program.events:
        groups = events.get(event, [])
        for group in [group for group in groups if any(map(_is_ours, group.get("hooks", ())))]:
            group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
            if not group["hooks"]:
                groups.remove(group)
            if not groups:
                del events[event]
            if not events:
                del file.settings["hooks"]
    return file.save()


def commands_that_call_hook(program: Program, repository: Path) -> list[str]:
    """Return each command in the settings that starts the hook, alone or among other things."""
    events = _SettingsFile(repository, program).settings.get("hooks", {})
    groups = [group for event in program.events for group in events.get(event, [])]
    commands = [str(hook["command"]) for group in groups for hook in group.get("hooks", ()) if _calls_hook(hook)]
    return list(dict.fromkeys(commands))


def hook_command() -> str:
    """Return the command that starts the hook. It names no path if it can, so that the settings can be committed."""
    if shutil.which("autodev"):
        return "autodev hook"
    # -P, or a folder named autodev in the repository would be run in its place.
    return shlex.join([sys.executable, "-P", "-m", "autodev", "hook"])


def _calls_hook(hook: object) -> bool:
    return isinstance(hook, dict) and bool(_CALLS_HOOK.search(str(hook.get("command"))))


def _is_ours(hook: Any) -> bool:
    """Whether an entry does nothing but start the hook, so that nothing of the user's is lost with it."""
    return _calls_hook(hook) and bool(_IS_OUR_COMMAND.fullmatch(str(hook["command"])))


def _can_start(command: str) -> bool:
    """Whether a command's program exists. One that starts with a variable is the user's own, and is taken to."""
    try:
        program = shlex.split(command)[0]
    except ValueError:
        return False
    return bool(re.search(r"[=$~]", program) or shutil.which(program))


class _SettingsFile:
    """A program's settings in a repository, as JSON that can be changed and saved. A missing file has none."""

    def __init__(self, repository: Path, program: Program) -> None:
        self._name = program.settings_file
        self._path = (repository / self._name).resolve()
        by_hand = f'Or edit it yourself: {" and ".join(program.events)} each need the command "{hook_command()}".'
        if not self._path.is_relative_to(repository):
            raise UsageError(f"{self._name} is a link to {self._path}, outside the repository. Remove it. {by_hand}")
        self._text = ""
        try:
            if self._path.exists():
                if not self._path.is_file() or self._path.stat().st_size > _MAX_SETTINGS_BYTES:
                    raise UsageError(f"{self._name} is not a file of at most 1 MB. Move it away. {by_hand}")
                self._text = self._path.read_bytes().decode("utf-8-sig")
            self.settings: dict[str, Any] = self._parse()
        except (ValueError, RecursionError) as error:
            raise UsageError(
                f"{self._name} is not plain JSON ({error}), so it was left as it is. "
                f"Correct it, and take out any comments, which would be lost. {by_hand}"
            ) from None
        if not _has_known_shape(self.settings, program):
            raise UsageError(f'"hooks" in {self._name} is not in the form that {program.title} reads. Correct it.')

    def save(self) -> bool:
        """Write the settings, with the indentation and line ends that the file had. Return whether they differ."""
        if self.settings == self._parse():
            return False
        if not self.settings:
            self._path.unlink()
            with suppress(OSError):  # it holds other files
                self._path.parent.rmdir()
            return True
        indent = re.search(r'^[ \t]+(?=")', self._text, re.MULTILINE)
        text = json.dumps(self.settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
        text = re.sub(f'"{_NUMBER_MARK}([-+.eE0-9]+)"', r"\1", text)
        if "\r\n" in self._text:
            text = text.replace("\n", "\r\n")
        self._path.parent.mkdir(exist_ok=True)
        with atomic_replacement(self._path) as temporary:
            temporary.touch()
            if self._path.exists():
                shutil.copymode(self._path, temporary)  # settings can hold keys
            temporary.write_bytes(text.encode(errors="backslashreplace"))
        return True

    def _parse(self) -> Any:
        if not self._text.strip():
            return {}
        return json.loads(self._text, parse_float=lambda number: _NUMBER_MARK + number)


def _has_known_shape(settings: object, program: Program) -> bool:
    events = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(events, dict):
        return False
    for event in program.events:
        groups = events.get(event, [])
        if not isinstance(groups, list):
            return False
        if not all(isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups):
            return False
    return True
