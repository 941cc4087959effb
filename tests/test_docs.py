"""Checks the manual against the product. The tests of the rules loader check the manual's rules files."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from autodev.batch.task_file import read_rows
from autodev.batch.tasks import TaskEntry
from autodev.ui.cli.commands import autodev
from support.script import bash, calls, say
from support.server import ModelServer

CHECKOUT = Path(__file__).parents[1]
PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]
FIX = bash("sed -i 's/price + quantity/price * quantity/' cart.py")


def blocks(page, language):
    """The contents of the page's code blocks in that language."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def shop(project, monkeypatch):
    """The example project, with a mock where the examples expect Anthropic."""
    shutil.copytree(CHECKOUT / "examples/shop", project.path, dirs_exist_ok=True)
    with ModelServer() as project.server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", project.server.url_for("anthropic"))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        yield project.commit()


def test_the_reference_and_the_help_are_current():
    for name, text in runpy.run_path(CHECKOUT / "scripts/reference.py")["pages"]().items():
        assert (CHECKOUT / name).read_text() == text, "Run scripts/reference.py."


def test_every_command_in_the_manual_parses():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    examples = [re.split(r" [|>] ", line)[0] for line in lines if line.startswith("autodev ")]
    assert len(examples) > 20
    for example in examples:
        command = autodev
        words = shlex.split(example, comments=True)[1:]
        while isinstance(command, click.Group):
            names_a_command = words and not words[0].startswith("-")
            command = command.commands[words.pop(0) if names_a_command else "chat"]
        command.make_context(example, words)


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    table = (CHECKOUT / "README.md").read_text().partition("\n## Docs\n")[2]
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", table))
    assert listed == {page.name for page in CHECKOUT.glob("docs/*.md")}


def test_the_batch_file_in_the_manual_is_valid(tmp_path):
    file = tmp_path / "tasks.yaml"
    file.write_text(*blocks(CHECKOUT / "docs/batches.md", "yaml"))
    assert len([TaskEntry.model_validate(row.data) for row in read_rows(file)]) == 2


def test_the_readmes_session_works_as_written(shop):
    (session,) = (block for block in blocks(CHECKOUT / "README.md", "sh") if "autodev doctor" in block)
    shop.server.script = iter([calls(("get_code", {})), say("Ready."), FIX])
    for line in session.splitlines():
        done = shop.cli(*shlex.split(line, comments=True)[1:])
        assert done.returncode == 0, f"{line}\n{done.out}{done.err}"
    assert shop.git("status", "--short") == " M cart.py\n"


@pytest.mark.slow
def test_the_readmes_first_commands_need_no_key(shop, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    (session,) = (block for block in blocks(CHECKOUT / "README.md", "sh") if "autodev hook install" in block)
    shop.write({"cart.py": (shop / "cart.py").read_text().replace("price + quantity", "price * quantity")})
    verified, installed = (shop.cli(*shlex.split(line, comments=True)[1:]) for line in session.splitlines())
    assert "VERIFIED" in verified.out
    assert installed.returncode == 0


@pytest.mark.parametrize(("number", "printed"), [(0, "verified ['cart.py']"), (1, "developer bash\nThe patch fixes")])
@pytest.mark.slow
def test_the_python_examples_work_as_written(shop, number, printed):
    examples = blocks(CHECKOUT / "docs/python.md", "python")
    assert len(examples) == 2
    shop.server.script = iter([FIX])
    done = subprocess.run([sys.executable, "-Pc", examples[number]], cwd=shop.path, capture_output=True)
    assert done.stdout.decode().startswith(printed), done.stderr.decode()


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_every_source_path_and_class_that_a_page_names_exists(page):
    text = (CHECKOUT / page).read_text()
    paths = re.findall(r"`([a-z_]+/[\w./]*)`", text)
    roots = (CHECKOUT, CHECKOUT / "src/autodev")
    assert [path for path in paths if "NAME" not in path and not any((root / path).exists() for root in roots)] == []

    code = "".join(path.read_text() for folder in ("src", "tests") for path in (CHECKOUT / folder).rglob("*.py"))
    classes = re.findall(r"`([A-Z][a-z]+[A-Za-z]*)[`.]", text)
    assert [name for name in classes if name != "None" and f"class {name}" not in code] == []
