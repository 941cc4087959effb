"""Go modules."""

import posixpath
import re
from shlex import quote

from autodev.languages.base import Project, Target, quote_argument


class Go(Project):
    markers = ("go.mod",)
    suffixes = (".go",)
    runner = r"go test \./\.\.\."
    image = "golang:1-bookworm"

    def setup(self) -> list[str]:
        return ["go mod download"]

    def build(self) -> str | None:
        return "go build -o /dev/null ./..."

    def test(self, target: Target) -> str | None:
        if not self.matching(r"_test\.go$"):
            return None
        in_file = re.findall(r"^func ((?:Test|Example|Fuzz)\w*)\(", self.text(target.path), re.MULTILINE)
        cases = target.case or "|".join(in_file)
        pattern = "/".join(f"^({part})$" for part in cases.split("/"))
        return f"go test{cases and f' -run {quote(pattern)}'} {_packages(target.path)}"

    def run(self, path: str) -> str | None:
        return f"go run {_packages(path) if self.has('go.mod') else quote_argument(path)}"

    def syntax(self, path: str) -> str | None:
        return f"gofmt -e {quote_argument(path)} >/dev/null"

    def linters(self, path: str) -> list[str]:
        found = ["golangci-lint run"] if self.matching(r"^\.golangci\.\w+$") else ["go vet"]
        found += ["staticcheck"] * self.has("staticcheck.conf")
        return [f"{command} {_packages(path)}" for command in found]


def _packages(path: str) -> str:
    if path.endswith(".go"):
        return quote(f"./{posixpath.dirname(path)}")
    return quote("./..." if path in ("", ".") else f"./{path}/...")
