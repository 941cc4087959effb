"""Splits the scripts of a package.json into stages, so that a failing linter does not hide the tests."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property

from autodev.languages.stages import Stage, StageKind

_MAX_STEPS = 200
_MAX_DEPTH = 20
_TEST_SCRIPTS = ("test", "test:unit", "test:ci", "test:run", "unit")
_CHECKING_SCRIPT = re.compile(
    r"((test|check|lint)[:-])?(type-?checks?|types?|typings|tsc?|typescript)([:-]check)?"
    r"|lint|check|(format|fmt|prettier)[:-]check|(check|lint)[:-](format|prettier)"
)
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
_QUOTED_OR_AND = re.compile(rf"{_QUOTED}|(&&)")
# A script with any of these outside quotes has steps that depend on each other's shell, and is not split.
_SHARES_A_SHELL = re.compile(r"[;()`\n]|\|\||(?<![&>])&(?![&>])|(^|&&)\s*(cd|export|set|source|\.)\s")
_CALLS_SCRIPT = re.compile(
    r"(?:(?:npm|pnpm|yarn|bun)(?: -s| --silent)?(?P<run> run(?:-script)?)?|node --run)"
    r"(?: -s| --silent)? (?P<name>[\w:.-]+)(?: -s| --silent)?"
)
_CALLS_SEVERAL = re.compile(r"run-[sp] |npm-run-all2? ")
_RUNS_IN_MEMBERS = re.compile(
    r"\b(turbo|lerna (run|exec)|nx|wsrun|workspaces (foreach|run))\s"
    r"|\b(npm|pnpm|bun)\b.* (-r|--recursive|--filter|-F|-ws|--workspaces)\b"
)
# All that such a command holds beside the names of scripts.
_OPTIONS_AND_LAUNCHERS = re.compile(
    r"(?<!\S)(--targets?=|(--filter|-F|--scope|--exclude|--include|--concurrency) +\S+|-\S*"
    r"|(npm|pnpm|yarn|bun|turbo|lerna|nx|wsrun|workspaces|foreach|run|run-many|affected)(?!\S))"
)
# What may stand before a program's name: variables, and commands that only start another.
_LAUNCHERS = r"(?:(?:\w+=(?:\"[^\"]*\"|'[^']*'|[^\s\"']*)|cross-env|npx|bunx|exec|pnpm|yarn) +)*(?:\S*/)?"
_PROGRAMS = {
    StageKind.TYPES: r"(vue-)?tsc\b.* --noEmit|tsd|attw|flow|svelte-check|tstyche|dtslint",
    StageKind.LINT: (
        r"eslint|tslint|prettier|xo|(semi|ts-)?standard|biome|oxlint|oxfmt|dprint|stylelint|jshint|knip|publint|eclint"
        r"|markdownlint\S*|cspell"
    ),
    StageKind.BUILD: (
        r"(vue-)?tsc|tsup|tsdown|tshy|rollup|unbuild|babel|webpack|esbuild|swc|microbundle|(vite|bun) build|rimraf|rm"
    ),
}
_UNIT_TEST_RUNNER = re.compile(r"(jest|vitest|mocha|ava|tap|node --test|bun test)\b")
_SPECIAL_PURPOSE_SCRIPT = re.compile(r"watch|dev|debug|e2e|browser|integration|update|bench|:ui")
_READS_COVERAGE = re.compile(r"\b(nyc|c8|istanbul|coverage)\b")
_KNOWN_RUNNER = re.compile(r"(^|[ /])(jest|vitest|_?mocha|ava|tape?|uvu|jasmine|karma|borp|qunit|--test|bun test)( |$)")
_RUNS_TESTS = re.compile(r"\b(jest|vitest|_?mocha|ava|tape?|uvu|jasmine|karma|borp|qunit|tests?|spec)\b")


@dataclass(frozen=True)
class _Step:
    """One command of a script, after the scripts that it calls have been expanded."""

    text: str  # what the shell runs
    command: str  # how to start it: through the package manager if it is a whole script, and else `text`
    script_name: str

    @property
    def kind(self) -> StageKind | None:
        has_several_commands = re.search(r"&&|;|\|\|", re.sub(_QUOTED, "", self.text))
        if has_several_commands and (self.script_name in _TEST_SCRIPTS or _KNOWN_RUNNER.search(self.text)):
            return StageKind.TESTS  # its first program does not say what the others do
        for kind, programs in _PROGRAMS.items():
            if re.match(rf"{_LAUNCHERS}({programs})(\s|$)", self.text):
                is_type_check = kind is StageKind.BUILD and "tsc" in self.text and self._is_named_as_check
                return StageKind.TYPES if is_type_check else kind
        if "lint" in self.script_name:
            return StageKind.LINT
        if re.match(r"pre|post|build|clean", self.script_name):
            return None
        return StageKind.TESTS if _RUNS_TESTS.search(self.text) or self.command != self.text else None

    @property
    def _is_named_as_check(self) -> bool:
        return bool(_CHECKING_SCRIPT.fullmatch(self.script_name))


@dataclass(frozen=True)
class Scripts:
    """The scripts of one package, and the package manager that runs them."""

    bodies: Mapping[str, str]
    manager: str
    is_workspace_root: bool = False
    needs_manager: bool = False  # with Yarn's Plug'n'Play, no program is on PATH

    def command(self, name: str) -> str:
        """Return the command that runs a script."""
        if name == "test" and self.manager != "bun":  # `bun test` would start Bun's own runner
            return f"{self.manager} test"
        return f"{self.manager} run {shlex.quote(name)}"

    def direct(self, text: str) -> str:
        """Return the command that runs a part of a script."""
        return f"yarn exec {shlex.quote(text)}" if self.needs_manager else text

    @cached_property
    def test_script(self) -> str | None:
        """The name of the script that runs the tests."""
        for name in _TEST_SCRIPTS:
            if self.bodies.get(name) and "no test specified" not in self.bodies[name]:  # `npm init` writes that
                return name
        for name in self.bodies:
            is_candidate = name.startswith("test:") and not _SPECIAL_PURPOSE_SCRIPT.search(name)
            if is_candidate and any(_UNIT_TEST_RUNNER.match(program_of(step.text)) for step in self._local_steps(name)):
                return name
        return None

    def build_command(self) -> str | None:
        """Return the command that builds this package, unless all that it does is to build the workspace's members."""
        return self.command("build") if self.bodies.get("build") and self._local_steps("build") else None

    def stages(self) -> list[Stage]:
        """Return the stages of the test script, and then those of the scripts that check types and style."""
        stages = self._stages_of_test_script()
        seen = {stage.script for stage in stages}
        for name in filter(_CHECKING_SCRIPT.fullmatch, self.bodies):
            needs: list[str] = []
            for step in self._local_steps(name):
                kind = step.kind
                if kind is StageKind.TESTS and step.command != step.text and "type" in name:
                    kind = StageKind.TYPES  # the program is unknown, but the script's name says what it does
                if kind in (StageKind.BUILD, None):
                    needs.append(self._start(step))
                elif kind is not StageKind.TESTS and step.text not in seen:
                    seen.add(step.text)
                    is_lint = kind is StageKind.LINT
                    stages.append(Stage(kind, self._start(step), tuple(needs), step.text, is_advisory=is_lint))
        return stages

    def _stages_of_test_script(self) -> list[Stage]:
        if not self.test_script:
            return []
        steps = self._local_steps(self.test_script)
        stages: list[Stage] = []
        needs: list[str] = []
        last_tests = max((number for number, step in enumerate(steps) if step.kind is StageKind.TESTS), default=None)
        for number, step in enumerate(steps):
            kind = step.kind
            command = self._start(step)
            if last_tests is None and kind is None and step.script_name == self.test_script:
                kind = StageKind.TESTS  # no step is known to run tests, so each unknown one may
            elif kind is StageKind.TESTS and number != last_tests and not _KNOWN_RUNNER.search(step.text):
                kind = None  # it may make files for the tests that follow it, so it runs in their copy
            if kind in (StageKind.TESTS, StageKind.TYPES, StageKind.LINT):
                stage_needs = () if kind is StageKind.LINT else tuple(needs)
                stages.append(Stage(kind, command, stage_needs, step.text))
            elif (last_tests is not None and number < last_tests) or (last_tests is None and kind is None):
                needs.append(command)
            elif last_tests is None or not _READS_COVERAGE.search(step.text):
                stages.append(Stage(StageKind.BUILD, command, tuple(needs), step.text))
                needs.append(command)
            else:
                # It reads what the tests left, so it runs in their copy.
                position = max(index for index, stage in enumerate(stages) if stage.kind is StageKind.TESTS)
                joined = f"{stages[position].command} && {command}"
                stages[position] = replace(stages[position], command=joined, script=joined)
        return stages

    def _start(self, step: _Step) -> str:
        return self.direct(step.text) if step.command == step.text else step.command

    def _local_steps(self, name: str) -> list[_Step]:
        """Return a script's steps, without those that run in the workspace's members, which are checked apart."""
        steps = []
        for count, step in enumerate(self._expand(name, callers=())):
            if count > _MAX_STEPS:
                return [_Step(self.bodies[name], self.command(name), name)]
            if not (self.is_workspace_root and _repeats_members_stages(step.text)):
                steps.append(step)
        return steps

    def _expand(self, name: str, callers: tuple[str, ...]) -> Iterator[_Step]:
        body = self.bodies[name].strip()
        needs_its_variables = "npm_" in body  # the package manager sets them, as in $npm_package_version
        if name in callers or len(callers) > _MAX_DEPTH or needs_its_variables:
            yield _Step(body, self.command(name), name)
            return
        hooks = [] if self.needs_manager else [hook for hook in (f"pre{name}", f"post{name}") if self.bodies.get(hook)]
        parts = _split_chain(body)
        if f"pre{name}" in hooks:
            yield from self._expand(f"pre{name}", (*callers, name))
        for part in parts:
            if called := self._scripts_called_by(part):
                for other in called:
                    yield from self._expand(other, (*callers, name))
            elif len(parts) == 1 and not hooks:
                yield _Step(part, self.command(name), name)
            else:
                yield _Step(part, part, name)
        if f"post{name}" in hooks:
            yield from self._expand(f"post{name}", (*callers, name))

    def _scripts_called_by(self, command: str) -> list[str]:
        """Return the scripts that a command runs, if that is all that it does."""
        if call := _CALLS_SCRIPT.fullmatch(command):
            is_bun_runner = command.startswith("bun") and not call["run"]
            return [call["name"]] if call["name"] in self.bodies and not is_bun_runner else []
        if not _CALLS_SEVERAL.match(command):
            return []
        patterns = [word.strip("\"'") for word in command.split()[1:] if not word.startswith("-")]
        matches = [[name for name in self.bodies if _matches_script(name, pattern)] for pattern in patterns]
        return [name for names in matches for name in names] if all(matches) else []


def _repeats_members_stages(command: str) -> bool:
    """Whether all that a command does is to run, in a workspace's members, scripts that are their stages anyway."""
    if not _RUNS_IN_MEMBERS.search(command):
        return False
    words = re.split(r"[\s,]+", _OPTIONS_AND_LAUNCHERS.sub(" ", program_of(command)))
    scripts = [word.strip("\"'") for word in words if word]
    return bool(scripts) and all(name in ("test", "build") or _CHECKING_SCRIPT.fullmatch(name) for name in scripts)


def _matches_script(name: str, pattern: str) -> bool:
    """Whether npm-run-all takes a script for a pattern. A single `*` does not match a colon."""
    return fnmatchcase(name, pattern) and ("**" in pattern or name.count(":") == pattern.count(":"))


def _split_chain(script: str) -> list[str]:
    """Split a script at each `&&`, if its steps can run apart."""
    if _SHARES_A_SHELL.search(re.sub(_QUOTED, "", script)):
        return [script]
    parts = []
    start = 0
    for match in _QUOTED_OR_AND.finditer(script):
        if match[1]:
            parts.append(script[start : match.start()].strip())
            start = match.end()
    return [part for part in [*parts, script[start:].strip()] if part]


def program_of(script: str) -> str:
    """Return a script from its program's name on, without the variables and launchers before that."""
    return re.sub(f"^{_LAUNCHERS}", "", script)
