"""Rust, with Cargo."""

from pathlib import PurePosixPath
from shlex import quote

from autodev.languages.base import Project, Target


class Cargo(Project):
    markers = ("Cargo.toml",)
    suffixes = (".rs",)
    runner = r"cargo test( -q)?"
    image = "rust:1-bookworm"

    def setup(self) -> list[str]:
        return ["cargo fetch"]

    def build(self) -> str | None:
        return "cargo build -q --all-targets"

    def test(self, target: Target) -> str | None:
        part, module = "", ""
        match PurePosixPath(target.path.removesuffix(".rs")).parts:
            case ["tests", name, *_]:
                part = f" --test={quote(name)}"
            case ["tests"]:
                part = " --test='*'"
            case ["src", "lib"]:
                part = " --lib"
            case ["src", "main"] | ["src", "bin", *_]:
                part = " --bins"
            case ["src", *modules]:
                module = "".join(f"{name}::" for name in modules if name != "mod")
        name = target.case or module
        return f"cargo test -q{part}{name and f' -- {quote(name)}'}"

    def run(self, path: str) -> str | None:
        match PurePosixPath(path.removesuffix(".rs")).parts:
            case ["src", "bin", name, *_]:
                return f"cargo run -q --bin={quote(name)} --"
            case ["examples", name, *_]:
                return f"cargo run -q --example={quote(name)} --"
        return "cargo run -q --" if self.has("Cargo.toml") else None

    def spare_linters(self, path: str) -> list[str]:
        return [f"cargo {command} -q --all-targets --message-format=short" for command in ("clippy", "check")]
