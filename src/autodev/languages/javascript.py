"""JavaScript and TypeScript: their kinds of file, and a verdict's stages. javascript_commands.py has the commands."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from shlex import quote
from typing import Any

from autodev.languages.base import Files, Grammar, Target
from autodev.languages.javascript_commands import TEST_NAME_OPTIONS, NpmCommands
from autodev.languages.javascript_runners import RunnerCall, read_runner_call
from autodev.languages.npm_scripts import program_of
from autodev.languages.splitting import FileSplitter
from autodev.languages.stages import Manifest, Requirement, Stage, StageKind, strings_in, table_at, tables_in

_DEPENDENCY_KEYS = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
_ENTRY_KEYS = ("main", "module", "exports", "bin", "types")
_IMPORT = re.compile(r"""\b(?:from|import|require|mock|requireActual)\s*\(?\s*["']([^"'\n]{1,300})["']""")
_SOURCE_SUFFIX = re.compile(r"(\.d)?\.[cm]?[jt]sx?$")
_RUNS_TSC = re.compile(r"\btsc\b")
_SELECTS_BY_PATH = re.compile(r"(jest|vitest(?: run)?|bun test)(?= |$)")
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


class Npm(NpmCommands):
    """A JavaScript or TypeScript project with a package.json."""

    markers = ("package.json",)
    suffixes = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
    image = "node:22-bookworm"
    interpreter = "node"

    test_paths = (r"(__tests__|__mocks__|__snapshots__|__fixtures__)/.*",)
    test_files = (r"[^/]*[._-](test|spec)\.[cm]?[jt]sx?",)
    checker_settings = (
        r"[tj]sconfig[^/]*\.json",
        r"\.?(eslint|prettier|xo|oxlint)(rc|ignore|\.config)[.\w]*",
        r"biome\.jsonc?",
    )
    runner_settings = (
        r"package\.json",
        r"\.npmrc",
        r"(jest|vitest|vite)\.(config|setup|workspace)\.\w+",
        r"setupTests\.\w+",
        r"\.mocharc[^/]*",
        r"bunfig\.toml",
    )
    manifests = (r"package\.json", r"pnpm-workspace\.yaml")
    lock_files = (r"package-lock\.json", r"npm-shrinkwrap\.json", r"pnpm-lock\.yaml", r"bun\.lockb")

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
    importable_data = (".json", ".css", ".vue", ".svelte")

    plain_test_commands = (r"(npm|pnpm|yarn|bun)( run)? test", r"node --test")
    test_command_words = ("jest", "vitest", "(npm|yarn|pnpm|bun|bun run) test")
    no_tests_output = (
        r"^[#\N{INFORMATION SOURCE}] pass 0$",  # node --test
        r"^Tests: +\d+ skipped, \d+ total$",  # Jest
        r"^ +0 passing",  # Mocha
    )
    tests_ran_output = (r"^[#\N{INFORMATION SOURCE}] pass [1-9]",)
    missing_dependency_output = (r"Cannot find (module|package)", r"Failed to (resolve import|load url)")
    no_network_output = (r"\bENOTCACHED\b",)

    def manifest(self) -> Manifest:
        package = json.loads(self.text("package.json") or "{}")
        versions = {name: version for key in _DEPENDENCY_KEYS for name, version in table_at(package, key).items()}
        links = [re.fullmatch(r"(?:file|link|portal|workspace):(\..*)", str(version)) for version in versions.values()]
        return Manifest(
            name=str(table_at(package).get("name", "")),
            dependencies=frozenset(versions),
            dependency_folders=tuple(link[1] for link in links if link),
            members=tuple(self._member_patterns()),
        )

    def list_members(self) -> str | None:
        has_members = self.has("pnpm-workspace.yaml") and self.matching(r"/package\.json$")
        return "pnpm ls --recursive --depth 0 --json" if has_members else None

    @classmethod
    def parse_members(cls, output: str) -> dict[str, list[str]]:
        members = {}
        for package in tables_in(json.loads(output)):
            entries = [table_at(entry) for key in _DEPENDENCY_KEYS for entry in table_at(package, key).values()]
            links = [entry.get("path") for entry in entries if str(entry.get("version")).startswith("link:")]
            members[str(package.get("path"))] = strings_in(links)
        return members

    def stages(self) -> list[Stage]:
        stages = self._scripts.stages()
        if not self._scripts.test_script and (command := self._test_without_script(Target())):
            stages.insert(0, Stage(StageKind.TESTS, command, script=command))
        if undeclared := self._type_check_without_script(stages):
            stages.append(undeclared)
        build = self._scripts.build_command()
        if not build or any(build in (stage.command, *stage.needs) for stage in stages):
            return stages
        if not self._tests_use_build_products():
            return [*stages, Stage(StageKind.BUILD, build)]
        needs_build = (StageKind.TESTS, StageKind.TYPES)
        return [replace(stage, needs=(build, *stage.needs)) if stage.kind in needs_build else stage for stage in stages]

    def build_for_dependents(self) -> str | None:
        return self._scripts.build_command() if self._built_entries() else None

    def requirements(self, stage: Stage) -> list[Requirement]:
        requirements = super().requirements(stage)
        program = program_of(stage.script).partition(" ")[0]
        if program in TEST_NAME_OPTIONS and not self._scripts.needs_manager:
            problem = f"`{program}` is not installed. Run `{self._manager} install`, or have sandbox.setup do that."
            requirements.append(Requirement(f"command -v {program}", problem))
        return requirements

    def suite_files(self) -> list[str]:
        scripts = [stage.script for stage in self._scripts.stages() if stage.kind is StageKind.TESTS]
        if not self._scripts.test_script and self._manager != "bun" and (command := self.test(Target())):
            scripts = [command]
        calls = [self._runner_call(script) for script in scripts]
        paths = {path for call in calls if call for path in call.files}
        if not calls or not all(calls):
            paths.update(super().suite_files(), self.matching(r"(^|/)__tests__/[^/]*\.[cm]?[jt]sx?$"))
        return sorted(paths)

    def select_tests(self, stage: Stage, paths: Sequence[str]) -> str | None:
        if call := self._runner_call(stage.script):
            command = call.selecting(paths)
            return self._scripts.direct(command) if command else None
        if not _takes_paths(stage.script):
            return None
        # Bun takes a path without `./` for a part of a name. The others take both.
        return self._scripts.direct(" ".join([stage.script, *(quote(f"./{path}") for path in paths)]))

    def related_tests(self, stage: Stage, sources: Sequence[str]) -> str | None:
        program = program_of(stage.script)
        if not _takes_paths(stage.script) or program.startswith("bun"):
            return None
        paths = " ".join(quote(f"./{path}") for path in sources)
        if program.startswith("jest"):
            return self._scripts.direct(f"{stage.script} --findRelatedTests {paths}")
        related = re.sub(r"\bvitest( run)?(?= |$)", "vitest related", stage.script, count=1)
        return self._scripts.direct(f"{related} {paths}")

    @classmethod
    def import_names(cls, path: str, files: Files) -> Iterable[str]:
        module = _SOURCE_SUFFIX.sub("", path)
        names = [module, posixpath.dirname(module) or "."] if module.endswith("index") else [module]
        # `@/a` and `~/a` are the usual aliases of `src/a`.
        return names + [f"@/{name.rpartition('src/')[2]}" for name in names if "src/" in name]

    @classmethod
    def imports(cls, path: str, text: str) -> Iterable[str]:
        for specifier in _IMPORT.findall(text):
            module = _SOURCE_SUFFIX.sub("", specifier)
            if module.startswith("."):
                yield posixpath.normpath(posixpath.join(posixpath.dirname(path), module))
            elif module.startswith(("@/", "~/")):
                yield f"@{module[1:]}"
            elif module.startswith("@"):
                yield "/".join(module.split("/")[:2])  # a package's name with its scope
            else:
                yield module.partition("/")[0]

    def _runner_call(self, script: str) -> RunnerCall | None:
        mocha_settings = ""
        if "mocha" in script:
            if self.has("test/mocha.opts"):
                return None
            files = [outer.text(*outer.matching(r"^\.mocharc")) for outer in self._with_outer_projects()]
            mocha_settings = "\n".join([*files, json.dumps(self._package.get("mocha"))])
        return read_runner_call(self, script, mocha_settings)

    def _type_check_without_script(self, stages: Sequence[Stage]) -> Stage | None:
        """Return a stage for TypeScript if no script runs it. It decides the verdict only if a workflow runs it."""
        has_typescript = any("typescript" in table_at(self._package, key) for key in _DEPENDENCY_KEYS)
        commands = [
            self._script("build"),
            *(stage.script for stage in stages),
            *(need for stage in stages for need in stage.needs),
        ]
        is_covered = any(stage.kind is StageKind.TYPES for stage in stages) or _RUNS_TSC.search("\n".join(commands))
        if is_covered or not has_typescript or not self.has("tsconfig.json"):
            return None
        tasks = self.text(*self.matching(r"^(\.github/workflows/[^/]+|package-scripts\.c?js|Makefile)$"))
        return Stage(StageKind.TYPES, self._scripts.direct("tsc --noEmit"), is_advisory=not _RUNS_TSC.search(tasks))

    def _member_patterns(self) -> list[str]:
        workspaces = self._package.get("workspaces")
        patterns = strings_in(workspaces.get("packages") if isinstance(workspaces, dict) else workspaces)
        if self.has("pnpm-workspace.yaml"):
            import yaml  # it is slow to import, and few projects need it

            try:
                patterns += strings_in(table_at(yaml.safe_load(self.text("pnpm-workspace.yaml"))).get("packages"))
            except yaml.YAMLError as error:
                raise ValueError("pnpm-workspace.yaml is not valid YAML") from error
        if self.has("lerna.json"):
            patterns += strings_in(table_at(json.loads(self.text("lerna.json"))).get("packages"))
        return patterns

    def _built_entries(self) -> list[str]:
        """Return the files through which others import the package, and which its build makes."""
        entries = [posixpath.normpath(path) for path in strings_in([self._package.get(key) for key in _ENTRY_KEYS])]

        def is_source(entry: str) -> bool:
            exists = self.has(entry, f"{entry}.js", f"{entry}/index.js")
            if "*" in entry:
                exists = bool(self.matching(f"^{re.escape(entry.partition('*')[0])}"))
            return exists and not entry.startswith(("dist/", "build/"))

        return [entry for entry in entries if not is_source(entry)]

    def _tests_use_build_products(self) -> bool:
        """Whether a test mentions a folder that the build makes, or imports the package through its entries."""
        entries = self._built_entries()
        folders = {"dist", *(entry.partition("/")[0] for entry in entries)}
        signs = [rf"""["'/]{re.escape(folder)}["'/]""" for folder in folders]
        if entries:
            name = re.escape(str(self._package.get("name")))
            signs.append(rf"""(from|import|require) ?\(?["']((\.\./?)+|{name}(/[^"']*)?)["']""")
        sign = re.compile("|".join(signs))
        test_files = {*self.suite_files(), *self.matching(r"^(tests?|spec)/.*\.[cm]?[jt]sx?$")}
        paths = [self.from_root(path) for path in sorted(test_files)]
        return any(sign.search(text) for _, text in self.files.read_all(paths))


def _takes_paths(script: str) -> bool:
    """Whether a script is one call of a runner that selects test files by path, and names no path itself."""
    program = program_of(script)
    runner = _SELECTS_BY_PATH.match(program)
    if not runner or re.search(r"[&|;<>$`]", program):
        return False
    try:
        words = shlex.split(program[runner.end() :])
    except ValueError:
        return False
    previous = ""
    for word in words:
        is_value_of_option = previous.startswith("-") and "=" not in previous
        if not word.startswith("-") and not is_value_of_option:
            return False
        previous = word
    return True
