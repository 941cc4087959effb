"""Go, with its modules and `go test`."""

import posixpath
import re
from shlex import quote

from autodev.languages.base import Grammar, Project, Target, quote_argument

_TEST_FUNCTION = re.compile(r"^func ((?:Test|Example|Fuzz)\w*)\(", re.MULTILINE)


class Go(Project):
    """A Go module."""

    markers = ("go.mod",)
    suffixes = (".go",)
    image = "golang:1-bookworm"

    test_files = (r"[^/]*_test\.go",)
    manifests = (r"go\.(mod|work)",)
    lock_files = (r"go\.(work\.)?sum",)

    grammar = Grammar(
        parsers={".go": "tree_sitter_go:language"},
        functions=("function_declaration", "method_declaration", "type_spec"),
        containers=("type_declaration",),
    )

    plain_test_commands = (r"go test \./\.\.\.",)
    test_command_words = ("go test",)
    no_tests_output = (r"\[no test(s to run| files)\]$",)
    tests_ran_output = (r"^ok .*[s)]$",)
    missing_dependency_output = ("GOPROXY=off", r"missing go\.sum")
    no_network_output = ("disabled by GOPROXY=off",)

    def setup(self) -> list[str]:
        return ["go mod download"]

    def build(self) -> str | None:
        return "go build -o /dev/null ./..."

    def test(self, target: Target) -> str | None:
        if not self.matching(r"_test\.go$"):
            return None
        # Go runs whole packages, so a file is selected by the names of its tests.
        names = target.case or "|".join(_TEST_FUNCTION.findall(self.text(target.path)))
        if not names:
            return f"go test {_packages(target.path)}"
        pattern = "/".join(f"^({name})$" for name in names.split("/"))  # a slash leads to a subtest
        return f"go test -run {quote(pattern)} {_packages(target.path)}"

    def run(self, path: str) -> str | None:
        program = _packages(path) if self.has("go.mod") else quote_argument(path)
        return f"go run {program}"

    def syntax(self, path: str) -> str | None:
        return f"gofmt -e {quote_argument(path)} >/dev/null"

    def linters(self, path: str) -> list[str]:
        commands = ["golangci-lint run" if self.matching(r"^\.golangci\.\w+$") else "go vet"]
        if self.has("staticcheck.conf"):
            commands.append("staticcheck")
        return [f"{command} {_packages(path)}" for command in commands]


def _packages(path: str) -> str:
    """Return the argument that selects a file's package, or all the packages under a folder."""
    if path.endswith(".go"):
        return quote(f"./{posixpath.dirname(path)}")
    return quote("./..." if path in ("", ".") else f"./{path}/...")
