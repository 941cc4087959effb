"""The prompts, which are text files."""

from importlib import resources
from string import Template


def prompt(name: str, /, **values: str) -> str:
    text = (resources.files("autodev.config") / "prompts" / f"{name}.txt").read_text(encoding="utf-8")
    return Template(text).substitute(values).strip()
