"""JavaScript and TypeScript, with the scripts in package.json."""

import json
import re
from contextlib import suppress
from shlex import quote
from typing import Any

from autodev.languages.base import Grammar, Project, Target, quote_argument
from autodev.languages.splitting import FileSplitter

_FOUND_BY_NODE_TEST = r"(^|/)test/.*\.[cm]?js$|[._-]test\.[cm]?js$"
# A script that ends in `node --test`, its options and some paths. The group is all that precedes the paths.
_NODE_TEST_SCRIPT = re.compile(r"(.*\bnode .*--test(?: --[\w-]+=\S+)*)(?: [^-&|;\s][^&|;\s]*)*")
_MAX_SCRIPT_LENGTH = 500  # that pattern is slow on a very long script
_TEST_NAME_OPTIONS = {"jest": "-t", "vitest": "-t", "mocha": "-g"}
_ESLINT_SETTINGS = r"^(eslint\.config\.\w+|\.eslintrc[.\w]*)$"
# The keys of package.json that decide how tests run.
_RUNNER_KEYS = (
    *("scripts", "config", "workspaces", "babel", "eslintConfig"),
    *("jest", "mocha", "vitest", "ava", "nyc", "c8"),
)


def _split_package_json(content: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    package = json.loads(content or b"{}")
    if not isinstance(package, dict):
        raise ValueError("package.json does not hold an object")
    runner_settings = {key: package.pop(key) for key in _RUNNER_KEYS if key in package}
    return package, runner_settings


def _join_package_json(source: dict[str, Any], runner_settings: dict[str, Any]) -> bytes:
    return json.dumps(source | runner_settings, indent=2).encode()


class Npm(Project):
    """A JavaScript or TypeScript project with a package.json."""

    markers = ("package.json",)
    suffixes = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx")
    image = "node:22-bookworm"
    interpreter = "node"

    test_paths = (r"(__tests__|__mocks__|__snapshots__)/.*",)
    test_files = (r"[^/]*[._-](test|spec)\.[cm]?[jt]sx?",)
    runner_settings = (
        r"package\.json",
        r"\.npmrc",
        r"(jest|vitest|vite)\.(config|setup|workspace)\.\w+",
        r"setupTests\.\w+",
        r"\.mocharc[^/]*",
    )
    manifests = (r"package\.json", r"pnpm-workspace\.yaml")
    lock_files = (r"package-lock\.json", r"npm-shrinkwrap\.json", r"pnpm-lock\.yaml")

    grammar = Grammar(
        parsers={
            **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), "tree_sitter_javascript:language"),
            **dict.fromkeys((".ts", ".mts", ".cts"), "tree_sitter_typescript:language_typescript"),
            ".tsx": "tree_sitter_typescript:language_tsx",
        },
        functions=(
            "function_declaration",
            "generator_function_declaration",
            "method_definition",
            "type_alias_declaration",
        ),
        classes=("class_declaration", "abstract_class_declaration", "interface_declaration", "enum_declaration"),
        containers=("export_statement", "lexical_declaration", "variable_declaration"),
    )
    splitters = {"package.json": FileSplitter(_split_package_json, _join_package_json)}
    folder_modules = ("index",)

    plain_test_commands = (r"(npm|pnpm|yarn)( run)? test", r"node --test")
    test_command_words = ("jest", "vitest", "(npm|yarn|pnpm) test")
    no_tests_output = (
        r"^[#\N{INFORMATION SOURCE}] pass 0$",  # node --test
        r"^Tests: +\d+ skipped, \d+ total$",  # Jest
        r"^ +0 passing",  # Mocha
    )
    tests_ran_output = (r"^[#\N{INFORMATION SOURCE}] pass [1-9]",)
    missing_dependency_output = (r"Cannot find (module|package)",)
    no_network_output = (r"\bENOTCACHED\b",)

    def setup(self) -> list[str]:
        if self.has("pnpm-lock.yaml"):
            return ["npx --yes pnpm install --no-frozen-lockfile"]
        if self.has("yarn.lock"):
            return ["npx --yes yarn install"]
        # `npm ci` would refuse a patch that adds a dependency, because an agent with no network cannot lock it.
        return ["npm install --no-audit --no-fund"]

    def build(self) -> str | None:
        if self._script("build"):
            return "npm run build"
        return "tsc" if self.has("tsconfig.json") else None

    def test(self, target: Target) -> str | None:
        script = self._script("test")
        if not script or "no test specified" in script:  # `npm init` writes that script
            return _node_test_command("node --test", target) if self.matching(_FOUND_BY_NODE_TEST) else None
        if target == Target():
            return "npm test"
        for runner, name_option in _TEST_NAME_OPTIONS.items():
            if runner in script:
                return _npm_test_command(name_option, target)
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
            commands.append("npm run lint")
        elif has_eslint:
            commands.append(f"eslint {quote_argument(path)}")
        if self._script("typecheck"):
            commands.append("npm run typecheck")
        elif self.has("tsconfig.json"):
            commands.append("tsc --noEmit")
        return commands

    def quick_linters(self, path: str) -> list[str]:
        if not self.matching(_ESLINT_SETTINGS):
            return []
        return [f"eslint --format json --stdin --stdin-filename {quote_argument(path)}"]

    def _script(self, name: str) -> str:
        """Return a script from package.json. It is empty if there is none, or the file is invalid."""
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            return str(json.loads(self.text("package.json"))["scripts"][name])
        return ""


def _npm_test_command(name_option: str, target: Target) -> str:
    command = "npm test --"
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
