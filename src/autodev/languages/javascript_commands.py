"""The commands with which agents install, build, test, run and lint a JavaScript or TypeScript project."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath
from shlex import quote
from typing import Self

from autodev.languages.base import Project, Target, quote_argument
from autodev.languages.npm_scripts import Scripts
from autodev.languages.stages import StageKind, strings_in, table_at

_FOUND_BY_NODE_TEST = r"(^|/)test/.*\.[cm]?js$|[._-]test\.[cm]?js$"
# A script that ends in `node --test`, its options and some paths. The group is all that precedes the paths.
_NODE_TEST_SCRIPT = re.compile(r"(.*\bnode .*--test(?: --[\w-]+=\S+)*)(?: [^-&|;\s][^&|;\s]*)*")
_MAX_SCRIPT_LENGTH = 500  # that pattern is slow on a very long script
TEST_NAME_OPTIONS = {"jest": "-t", "vitest": "-t", "mocha": "-g", "bun test": "-t"}
_ESLINT_SETTINGS = r"^(eslint\.config\.\w+|\.eslintrc[.\w]*)$"
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_MANAGER_BY_FILE = {"bun.lock": "bun", "bun.lockb": "bun", ".yarnrc.yml": "yarn"}  # npm cannot stand in for these


class NpmCommands(Project):
    """The part of `Npm` that reads package.json and gives a project's shell commands."""

    def setup(self) -> list[str]:
        launcher = "npx --yes corepack" if "packageManager" in self._package else "npx --yes"
        if self._manager == "bun":
            return ["npx --yes bun install"]
        if self.has("pnpm-lock.yaml"):
            return [f"{launcher} pnpm install --no-frozen-lockfile"]
        if self.has("yarn.lock"):
            return [f"{launcher} yarn install"]
        # `npm ci` would refuse a patch that adds a dependency, because an agent with no network cannot lock it.
        return ["npm install --no-audit --no-fund"]

    def install(self, manifest: str) -> str | None:
        for project in self._with_outer_projects():
            if project.has("pnpm-lock.yaml"):
                return "pnpm install"
            if project.has("yarn.lock"):
                return "yarn install"
        return f"{self._manager} install"

    def build(self) -> str | None:
        if self._script("build"):
            return self._scripts.command("build")
        return "tsc" if self.has("tsconfig.json") else None

    def test(self, target: Target) -> str | None:
        name = self._scripts.test_script
        if not name:
            return self._test_without_script(target)
        command = self._scripts.command(name)
        if target == Target():
            return command
        script = self._script(name)
        for runner, name_option in TEST_NAME_OPTIONS.items():
            if runner in script:
                # Only npm needs `--` before a script's arguments. The others would pass it on.
                return _with_target(f"{command} --" if self._manager == "npm" else command, name_option, target)
        if match := _NODE_TEST_SCRIPT.fullmatch(script[:_MAX_SCRIPT_LENGTH]):
            return _node_test_command(match[1], target)
        return None

    def run(self, path: str) -> str | None:
        program = "node" if path.endswith("js") else "tsx"
        return f"{program} {quote_argument(path)}"

    def syntax(self, path: str) -> str | None:
        return f"node --check {quote_argument(path)}" if path.endswith("js") else None

    def linters(self, path: str) -> list[str]:
        has_eslint = bool(self.matching(_ESLINT_SETTINGS))
        commands = []
        # The script lints everything, so ESLint is called directly for a single path.
        if self._script("lint") and (path == "." or not has_eslint):
            commands.append(self._scripts.command("lint"))
        elif has_eslint:
            commands.append(f"eslint {quote_argument(path)}")
        if self._script("typecheck"):
            commands.append(self._scripts.command("typecheck"))
        elif self.has("tsconfig.json"):
            commands.append("tsc --noEmit")
        return commands

    def quick_linters(self, path: str) -> list[str]:
        if not self.matching(_ESLINT_SETTINGS):
            return []
        return [f"eslint --format json --stdin --stdin-filename {quote_argument(path)}"]

    @cached_property
    def _package(self) -> dict[str, object]:
        """The content of package.json. It is empty if the file is invalid."""
        with suppress(ValueError, RecursionError):
            return table_at(json.loads(self.text("package.json")))
        return {}

    @cached_property
    def _scripts(self) -> Scripts:
        bodies = {name: str(body) for name, body in table_at(self._package, "scripts").items()}
        is_root = "workspaces" in self._package or self.has("pnpm-workspace.yaml", "lerna.json")
        yarn_settings = [outer.text(".yarnrc.yml") for outer in self._with_outer_projects() if outer.has("yarn.lock")]
        is_berry = self._manager == "yarn" and any(
            outer.has(".yarnrc.yml") or re.match(r"yarn@[2-9]", str(outer._package.get("packageManager")))
            for outer in self._with_outer_projects()
        )
        has_node_modules = any(re.search(r"nodeLinker: *['\"]?(node-modules|pnpm)", text) for text in yarn_settings)
        return Scripts(bodies, self._manager, is_root, needs_manager=is_berry and not has_node_modules)

    @cached_property
    def _manager(self) -> str:
        """The package manager that the project or its workspace declares. npm can run any other project's scripts."""
        for project in self._with_outer_projects():
            engine = table_at(project._package, "devEngines").get("packageManager")
            for declared in strings_in([project._package.get("packageManager"), engine]):
                if declared.partition("@")[0] in _MANAGERS:
                    return declared.partition("@")[0]
            for file_name, manager in _MANAGER_BY_FILE.items():
                if project.has(file_name):
                    return manager
            if project.has("package-lock.json"):
                break
        return "npm"

    def _with_outer_projects(self) -> Iterator[Self]:
        yield self
        for folder in PurePosixPath(self.folder).parents:
            yield type(self)(self.files, str(folder))

    def _script(self, name: str) -> str:
        """Return a script from package.json. It is empty if there is none, or the file is invalid."""
        return self._scripts.bodies.get(name, "")

    def _test_without_script(self, target: Target) -> str | None:
        for outer in self._with_outer_projects():
            scripts = outer._scripts
            if scripts.is_workspace_root and any(stage.kind is StageKind.TESTS for stage in scripts.stages()):
                return None  # the workspace's root runs this package's tests
        if self._manager == "bun" and self.suite_files():
            return _with_target("bun test", "-t", target)
        has_members = self._scripts.is_workspace_root
        if self.matching(_FOUND_BY_NODE_TEST) and not has_members:
            return _node_test_command("node --test", target)
        return None


def _with_target(command: str, name_option: str, target: Target) -> str:
    if target.path:
        command += f" {quote_argument(target.path)}"
    if target.case:
        command += f" {name_option} {_name_pattern(target.case)}"
    return command


def _node_test_command(command: str, target: Target) -> str:
    if target.case:
        command += f" --test-name-pattern={_name_pattern(target.case)}"
    if target.path:
        command += f" {quote_argument(target.path)}"
    return command


def _name_pattern(case: str) -> str:
    """Return a quoted regular expression that matches a test's name. Spaces need no escape."""
    return quote(re.escape(case).replace("\\ ", " "))
