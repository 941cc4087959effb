"""Java, with Maven."""

import re
from pathlib import PurePosixPath
from shlex import quote

from autodev.languages.base import Grammar, Project, Target, quote_argument
from autodev.languages.splitting import FileSplitter

_MAVEN = "mvn -B -o -q"
_LINT_GOALS_BY_PLUGIN = {
    "maven-checkstyle-plugin": "checkstyle:check",
    "maven-pmd-plugin": "pmd:check",
    "spotbugs-maven-plugin": "compile spotbugs:check",
}
# Matches the project's `<dependencies>`. The group `other` skips the sections that may have their own.
_POM_DEPENDENCIES = re.compile(
    rb"(?P<other><(build|profiles|dependencyManagement)>.*?</\2>)|<dependencies>.*?</dependencies>", re.DOTALL
)


def _split_pom(content: bytes) -> tuple[bytes, bytes]:
    dependencies = b"".join(match[0] for match in _POM_DEPENDENCIES.finditer(content) if not match["other"])
    rest = _POM_DEPENDENCIES.sub(lambda match: match["other"] or b"", content)
    return dependencies, rest


def _join_pom(dependencies: bytes, rest: bytes) -> bytes:
    return rest.replace(b"</project>", dependencies + b"</project>")


class Maven(Project):
    """A Java project with a pom.xml."""

    markers = ("pom.xml",)
    suffixes = (".java",)
    image = "maven:3-eclipse-temurin-21"

    test_paths = (r"[^/]*Tests?\.java",)
    test_files = test_paths
    runner_settings = (r"pom\.xml", r"\.mvn/.*")
    manifests = (r"pom\.xml",)

    grammar = Grammar(
        parsers={".java": "tree_sitter_java:language"},
        functions=("method_declaration", "constructor_declaration"),
        classes=("class_declaration", "interface_declaration", "enum_declaration", "record_declaration"),
    )
    splitters = {"pom.xml": FileSplitter(_split_pom, _join_pom)}

    plain_test_commands = (r"mvn( -[Boq])* test",)
    test_command_words = ("mvn test",)
    missing_dependency_output = ("offline mode",)
    no_network_output = ("in offline mode", r"\bUnknownHostException\b")

    def setup(self) -> list[str]:
        # Maven downloads its test runner only when it runs a test.
        return ["mvn -B -q test -Dmaven.test.failure.ignore && rm -rf target"]

    def build(self) -> str | None:
        return f"{_MAVEN} test-compile"

    def test(self, target: Target) -> str | None:
        is_folder = target.path and not target.path.endswith(".java")
        if is_folder or not self.matching(r"(^|/)src/test/"):
            return None
        if target == Target():
            return f"{_MAVEN} test"
        return f"{_MAVEN} test {quote(f'-Dtest={_test_selector(target)}')}"

    def run(self, path: str) -> str | None:
        if not (self.has("pom.xml") and "src/main/java/" in path):
            return f"java {quote_argument(path)}"
        class_name = path.partition("src/main/java/")[2].removesuffix(".java").replace("/", ".")
        # The class path comes from the compiler's log. The plug-in that prints it may not be in the offline cache.
        class_path = r"$(mvn -B -o -X compile | sed -n 's/, /:/g; s/.* compilePath = \[\(.*\)\]/\1/p')"
        return f'{_MAVEN} compile && java -cp "target/classes:{class_path}" {quote(class_name)}'

    def syntax(self, path: str) -> str | None:
        return f"javac -proc:none -XDshould-stop.ifError=PARSE -XDshould-stop.ifNoError=PARSE {quote_argument(path)}"

    def linters(self, path: str) -> list[str]:
        pom = self.text("pom.xml")
        return [f"{_MAVEN} {goals}" for plugin, goals in _LINT_GOALS_BY_PLUGIN.items() if plugin in pom]

    def fallback_linters(self, path: str) -> list[str]:
        # The compiler warns only about what it compiles, so the old classes are deleted first.
        compile_all = "mvn -B -o -Dmaven.compiler.fork -Dmaven.compiler.showWarnings compile"
        return [
            "set -o pipefail && rm -rf target/classes && "
            f"JDK_JAVAC_OPTIONS=-Xlint:all,-options,-path {compile_all} | sed '/^.INFO/d'"
        ]


def _test_selector(target: Target) -> str:
    """Return the value for `-Dtest`: `Class`, `Class#method` or `*#method`."""
    if target.path:
        class_name = PurePosixPath(target.path).stem
        return f"{class_name}#{target.case}" if target.case else class_name
    is_method = re.fullmatch(r"[a-z]\w*", target.case)
    return f"*#{target.case}" if is_method else target.case.replace("::", "#")
