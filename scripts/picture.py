"""Draws docs/images/terminal.svg from a real run of the embedded model on examples/shop, in tmux."""

import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.append(str(CHECKOUT / "tests"))

from support.machine import eventually  # noqa: E402
from support.project import command  # noqa: E402
from support.tmux import terminal  # noqa: E402

MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
WIDTH = 100
MAX_SECONDS = 1800


def screen_after_a_run(folder: Path) -> str:
    """Fix a copy of the example in a chat, and return the terminal's text with its colour codes."""
    shop = shutil.copytree(CHECKOUT / "examples/shop", folder / "shop")
    subprocess.run(["git", "init", "-q", shop], check=True)
    os.environ["AUTODEV_HOME"] = str(folder / "store")
    with terminal(command("--model", MODEL, "--max-steps", 12), shop, WIDTH) as window:
        window.wait_for("Say what to do")
        window.enter("The cart's total is wrong. Fix it.")
        if not eventually(lambda: "/apply, /discard" in window.screen(), MAX_SECONDS):
            raise SystemExit(f"The run gave no patch:\n{window.screen()}")
        return window.screen(colours=True).replace(str(folder), "~")


def as_svg(screen: str) -> str:
    console = Console(record=True, width=WIDTH, file=io.StringIO())
    console.print(Text.from_ansi(screen))
    # Rich would have the picture fetch its font.
    return re.sub(r"@font-face \{.*?\}", "", console.export_svg(title="autodev"), flags=re.DOTALL)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        (CHECKOUT / "docs/images/terminal.svg").write_text(as_svg(screen_after_a_run(Path(name))))
