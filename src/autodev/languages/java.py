"""Java, with Maven."""

import re
from pathlib import PurePosixPath
from shlex import quote

from autodev.languages.base import Project, Target, quote_argument

_MAVEN = "mvn -B -o -q"
_LINTERS = {
    "maven-checkstyle-plugin": "checkstyle:check",
    "maven-pmd-plugin": "pmd:check",
    "spotbugs-maven-plugin": "compile spotbugs:check",
}


class Maven(Project):
    markers = ("pom.xml",)
    suffixes = (".java",)
    runner = r"mvn( -[Boq])* test"
    image = "maven:3-eclipse-temurin-21"

    def setup(self) -> list[str]:
        """Maven fetches a test runner only once it runs a test."""
        return ["mvn -B -q test -Dmaven.test.failure.ignore && rm -rf target"]

    def build(self) -> str | None:
        return f"{_MAVEN} test-compile"

    def test(self, target: Target) -> str | None:
        if not self.matching(r"(^|/)src/test/"):
            return None
        if target.path.endswith(".java"):
            chosen = "#".join(filter(None, (PurePosixPath(target.path).stem, target.case)))
        elif target.path:
            return None
        else:
            chosen = re.sub(r"^(?=[a-z]\w*$)", "*#", target.case.replace("::", "#"))
        return f"{_MAVEN} test{chosen and ' ' + quote(f'-Dtest={chosen}')}"

    def run(self, path: str) -> str | None:
        if not (self.has("pom.xml") and "src/main/java/" in path):
            return f"java {quote_argument(path)}"
        name = path.partition("src/main/java/")[2].removesuffix(".java").replace("/", ".")
        # The compiler's own log gives the dependencies. The plug-in that is made for that may not be in the cache.
        classes = r"$(mvn -B -o -X compile | sed -n 's/, /:/g; s/.* compilePath = \[\(.*\)\]/\1/p')"
        return f'{_MAVEN} compile && java -cp "target/classes:{classes}" {quote(name)}'

    def syntax(self, path: str) -> str | None:
        return f"javac -proc:none -XDshould-stop.ifError=PARSE -XDshould-stop.ifNoError=PARSE {quote_argument(path)}"

    def linters(self, path: str) -> list[str]:
        return [f"{_MAVEN} {goals}" for plugin, goals in _LINTERS.items() if plugin in self.text("pom.xml")]

    def spare_linters(self, path: str) -> list[str]:
        """The compiler's own warnings, which it gives only for what it compiles."""
        compile_all = "mvn -B -o -Dmaven.compiler.fork -Dmaven.compiler.showWarnings compile"
        return [
            "set -o pipefail && rm -rf target/classes && "
            f"JDK_JAVAC_OPTIONS=-Xlint:all,-options,-path {compile_all} | sed '/^.INFO/d'"
        ]
