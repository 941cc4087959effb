"""JavaScript and TypeScript, by the scripts in package.json."""

import json
import re
from contextlib import suppress
from shlex import quote

from autodev.languages.base import Project, Target, quote_argument

_TEST_FILE = r"(^|/)test/.*\.[cm]?js$|[._-]test\.[cm]?js$"
_ESLINT_SETTINGS = r"^(eslint\.config\.\w+|\.eslintrc[.\w]*)$"
_CASE_OPTIONS = {"jest": "-t", "vitest": "-t", "mocha": "-g"}


class Npm(Project):
    markers = ("package.json",)
    suffixes = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx")
    runner = r"(npm|pnpm|yarn)( run)? test|node --test"
    image = "node:22-bookworm"

    def setup(self) -> list[str]:
        if self.has("pnpm-lock.yaml"):
            return ["npx --yes pnpm install --no-frozen-lockfile"]
        # `npm ci` would refuse a patch that adds a dependency, as an agent with no network cannot lock it.
        return ["npx --yes yarn install" if self.has("yarn.lock") else "npm install --no-audit --no-fund"]

    def build(self) -> str | None:
        return "npm run build" if self._script("build") else "tsc" if self.has("tsconfig.json") else None

    def test(self, target: Target) -> str | None:
        script = "" if "no test specified" in self._script("test") else self._script("test")
        path, case = (
            target.path and f" {quote_argument(target.path)}",
            quote(re.escape(target.case).replace("\\ ", " ")),
        )
        if script and not any(target):
            return "npm test"
        if option := next((option for name, option in _CASE_OPTIONS.items() if name in script), None):
            return f"npm test --{path}{target.case and f' {option} {case}'}"
        # Whatever the script has before its paths is kept.
        runner = re.fullmatch(r"(.*\bnode .*--test(?: --[\w-]+=\S+)*)(?: [^-&|;\s][^&|;\s]*)*", script[:500])
        if runner or (not script and self.matching(_TEST_FILE)):
            return f"{runner[1] if runner else 'node --test'}{target.case and f' --test-name-pattern={case}'}{path}"
        return None

    def run(self, path: str) -> str | None:
        return f"{'node' if path.endswith('js') else 'tsx'} {quote_argument(path)}"

    def syntax(self, path: str) -> str | None:
        return f"node --check {quote_argument(path)}" if path.endswith("js") else None

    def linters(self, path: str) -> list[str]:
        has_eslint = self.matching(_ESLINT_SETTINGS)
        if self._script("lint") and not (has_eslint and path != "."):
            found = ["npm run lint"]
        else:
            found = [f"eslint {quote_argument(path)}"] if has_eslint else []
        if self._script("typecheck"):
            return [*found, "npm run typecheck"]
        return [*found, "tsc --noEmit"] if self.has("tsconfig.json") else found

    def quick_linters(self, path: str) -> list[str]:
        return [f"eslint --format json --stdin --stdin-filename {quote_argument(path)}"] * bool(
            self.matching(_ESLINT_SETTINGS)
        )

    def _script(self, name: str) -> str:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            return str(json.loads(self.text("package.json"))["scripts"][name])
        return ""
