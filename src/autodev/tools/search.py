"""`cat`, `ls`, `grep`, `find` and `retrieve`."""

import posixpath
from fnmatch import fnmatchcase
from shlex import quote
from typing import Annotated

from pydantic import Field

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.core.text import fence_for, pluralize
from autodev.sandbox.protocol import PathInfo
from autodev.tools import text_edits
from autodev.tools.base import Lines, ToolContext, ToolOutput, Words, first_and_last, tool

_SEARCH_SECONDS = 60
_MOST_RESULTS = 200
_LINE_LENGTH = 300
_COUNTABLE_LINES = 30


@tool(reads_only=True)
async def cat(bench: ToolContext, path: str, lines: Lines = None) -> ToolOutput:
    """Show a file, or a range of its lines."""
    file = await bench.documents.locate(path)
    if file.kind == "folder":
        return ToolOutput(await bench.documents.listing(file, bench.output_bytes))
    raw, (first, last) = await bench.documents.read(file), first_and_last(lines) if lines else (1, None)
    numbered = not bench.speaks_text or raw.count("\n") > _COUNTABLE_LINES
    return ToolOutput(_fenced(text_edits.show(raw, bench.output_bytes, first, last, numbered)))


@tool(reads_only=True)
async def ls(bench: ToolContext, path: str = ".") -> ToolOutput:
    """List a folder, two levels deep."""
    folder = await _existing(bench, path)
    return ToolOutput(await bench.documents.listing(folder, bench.output_bytes) if folder.kind == "folder" else path)


@tool(reads_only=True)
async def grep(bench: ToolContext, pattern: Annotated[Words, Field(min_length=1)], path: str = ".") -> ToolOutput:
    """Show the lines that match a regular expression."""
    place = await _existing(bench, path)
    where = quote(_nearby(bench, place.real_path))
    # git leaves out what is ignored, such as .venv. That is searched only when it is asked for by name.
    in_git = f"git check-ignore -q -- {where}; [ $? = 1 ]" if bench.documents.in_repository(place) else "false"
    git_grep = "git --literal-pathspecs -c core.quotePath=false grep --untracked"
    for syntax in ("-P", "-E", "-F"):  # BusyBox has no -P, and what is no regular expression is taken as it stands
        options = f"-nIH {syntax} -e {quote(pattern)} -- {where}"
        plain = f"grep -r {options} | grep -v '^\\./\\.git/'; (exit ${{PIPESTATUS[0]}})"
        script = f"if {{ {in_git}; }} 2>/dev/null; then {git_grep} {options}; else {plain}; fi"
        result = await bench.sandbox.execute(script, _SEARCH_SECONDS)
        if result.exit_code in (0, 1, None):
            break
    found = text_edits.view(result.output.head.decode(errors="replace")).split("\n")[:-1] or [
        result.output.excerpt(400)
    ]
    if result.exit_code == 1:
        return ToolOutput("No line matches.")
    if result.exit_code != 0:
        raise ToolError(f"The search did not finish. Try a simpler pattern or a smaller folder.\n{found[0][:500]}")
    cut = [line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]} [cut]" for line in found]
    return ToolOutput(_first_of(cut, bench.output_bytes))


@tool(reads_only=True)
async def find(bench: ToolContext, pattern: Annotated[str, Field(min_length=1, max_length=200)]) -> ToolOutput:
    """List the files whose path holds a text, or fits a pattern such as test_*.py."""
    wanted = pattern.removeprefix(f"{bench.sandbox.root}/").removeprefix("./").replace("**/", "*").lower()
    paths = await run_in_thread(bench.workspace.trees.files, await bench.snapshot())
    found = [path for path in paths if wanted in path.lower() or fnmatchcase(f"/{path.lower()}", f"*/{wanted}")]
    nearby = [_nearby(bench, path) for path in found]
    return ToolOutput(_first_of(nearby, bench.output_bytes) or "No file matches.")


@tool(reads_only=True, rest="query")
async def retrieve(bench: ToolContext, query: Annotated[str, Field(min_length=1)]) -> ToolOutput:
    """Find the functions and classes that are most like a description or a snippet."""
    found = await run_in_thread(bench.retriever.search, await bench.snapshot(), query)
    parts = []
    for hit in found:
        share = bench.output_bytes // (2 * len(found))
        code = hit.text if len(hit.text) <= share else hit.text[:share].rsplit("\n", 1)[0] + "\n..."
        title = f"{_nearby(bench, hit.path)} {hit.first}-{hit.last} {hit.name}".rstrip()
        parts.append(f"{title}\n{_fenced(code)}")
    return ToolOutput("\n".join(parts) or "No code matches. Try other words, or grep.")


async def _existing(bench: ToolContext, path: str) -> PathInfo:
    if (place := await bench.documents.locate(path)).kind not in ("file", "folder"):
        raise ToolError(f"{path} is not a file or a folder. Check the path.")
    return place


def _nearby(bench: ToolContext, path: str) -> str:
    """As the agent would give it."""
    return posixpath.relpath(posixpath.join(bench.sandbox.root, path), bench.sandbox.folder)


def _first_of(lines: list[str], most: int) -> str:
    shown = [line for line in lines[:_MOST_RESULTS] if (most := most - len(line) - 1) > 0]
    rest = len(lines) - len(shown)
    return "\n".join([*shown, *[f"[{pluralize(rest, 'more result')}. Narrow the search.]"] * bool(rest)])


def _fenced(text: str) -> str:
    fence = fence_for(text)
    return f"{fence}\n{text}\n{fence}"
