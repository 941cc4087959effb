"""The tools `cat`, `ls`, `grep`, `find` and `retrieve`."""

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
from autodev.tools.arguments import Lines, Words, first_and_last
from autodev.tools.base import TextForm, ToolContext, ToolOutput, tool

_SEARCH_SECONDS = 60
_MAX_RESULTS = 200
_MAX_LINE_LENGTH = 300
_NO_MATCH = 1  # grep's exit code
# git leaves out what is ignored, such as .venv, so plain grep searches a path that is ignored or not in the copy.
# Patterns are Perl-compatible where the program supports that, as GNU's does and BusyBox's does not.
_GREP = r"""
if {{ {use_git}; }} 2>/dev/null; then
    search() {{ git --literal-pathspecs -c core.quotePath=false grep --untracked -nIH "$@"; }}
    git grep -qP -e x -- .git 2>/dev/null
else
    search() {{ grep -rnIH "$@" | grep -v '^\./\.git/'; return "${{PIPESTATUS[0]}}"; }}
    grep -qP -e x /dev/null 2>/dev/null
fi
if [ $? = 1 ]; then syntax=-P; else syntax=-E; fi
search "$syntax" -e {pattern} -- {path}"""


@tool("read")
async def cat(ctx: ToolContext, path: str, lines: Lines = None) -> ToolOutput:
    """Show a file, or a range of its lines."""
    file = await ctx.files.locate(path)
    if file.kind == "folder":
        return ToolOutput(await ctx.files.list_folder(file, ctx.output.max_bytes))
    text = await ctx.files.read(file)
    first, last = first_and_last(lines) if lines else (1, None)
    numbered = ctx.output.unnumbered_lines is None or text.count("\n") > ctx.output.unnumbered_lines
    return ToolOutput(_fenced(text_edits.show_lines(text, ctx.output.max_bytes, first, last, numbered)))


@tool("read")
async def ls(ctx: ToolContext, path: str = ".") -> ToolOutput:
    """List a folder, two levels deep."""
    found = await _locate_existing(ctx, path)
    if found.kind != "folder":
        return ToolOutput(path)
    return ToolOutput(await ctx.files.list_folder(found, ctx.output.max_bytes))


@tool("search")
async def grep(ctx: ToolContext, pattern: Annotated[Words, Field(min_length=1)], path: str = ".") -> ToolOutput:
    """Show the lines that match a regular expression."""
    found = await _locate_existing(ctx, path)
    quoted_path = quote(_relative_path(ctx, found.real_path))
    use_git = f"git check-ignore -q -- {quoted_path}; [ $? = 1 ]" if ctx.files.path_in_repository(found) else "false"
    script = _GREP.format(use_git=use_git, pattern=quote(pattern), path=quoted_path)
    result = await ctx.sandbox.execute(script, _SEARCH_SECONDS)
    if result.exit_code is None:
        raise ToolError(f"The search took over {_SEARCH_SECONDS} seconds. Try a simpler pattern or a smaller folder.")
    if result.exit_code == _NO_MATCH:
        return ToolOutput("No line matches.")
    if result.exit_code != 0:
        raise ToolError(
            f"The search failed: {result.output.excerpt(500).strip()}\n"
            "The pattern is a regular expression. To find one of ( ) [ ] { } . * + ? | ^ $ itself, put \\ before it."
        )
    matches = text_edits.visible_text(result.output.head.decode(errors="replace")).removesuffix("\n").split("\n")
    shortened = [line if len(line) <= _MAX_LINE_LENGTH else f"{line[:_MAX_LINE_LENGTH]} [cut]" for line in matches]
    return ToolOutput(_limit_results(shortened, ctx.output.max_bytes))


@tool("search")
async def find(ctx: ToolContext, pattern: Annotated[str, Field(min_length=1, max_length=200)]) -> ToolOutput:
    """List the files whose path holds a text, or fits a pattern such as test_*.py."""
    wanted = pattern.removeprefix(f"{ctx.sandbox.root}/").removeprefix("./").replace("**/", "*").lower()
    files = await run_in_thread(ctx.project.files, await ctx.snapshot())
    matches = [
        _relative_path(ctx, path)
        for path in files.paths
        if wanted in path.lower() or fnmatchcase(f"/{path.lower()}", f"*/{wanted}")
    ]
    return ToolOutput(_limit_results(matches, ctx.output.max_bytes) or "No file matches.")


@tool("search", text_form=TextForm(rest="query"))
async def retrieve(ctx: ToolContext, query: Annotated[str, Field(min_length=1)]) -> ToolOutput:
    """Find the functions and classes that are most like a description or a snippet."""
    hits = await run_in_thread(ctx.retriever.search, await ctx.snapshot(), query)
    if not hits:
        return ToolOutput("No code matches. Try other words, or grep.")
    max_length = ctx.output.max_bytes // (2 * len(hits))
    parts = []
    for hit in hits:
        code = hit.text
        if len(code) > max_length:
            code = code[:max_length].rsplit("\n", 1)[0] + "\n..."
        title = f"{_relative_path(ctx, hit.path)} {hit.first}-{hit.last} {hit.name}".rstrip()
        parts.append(f"{title}\n{_fenced(code)}")
    return ToolOutput("\n".join(parts))


async def _locate_existing(ctx: ToolContext, path: str) -> PathInfo:
    found = await ctx.files.locate(path)
    if found.kind not in ("file", "folder"):
        raise ToolError(f"{path} is not a file or a folder. Check the path.")
    return found


def _relative_path(ctx: ToolContext, path: str) -> str:
    """Return a path as the agent would write it, from the folder where its commands start."""
    return posixpath.relpath(posixpath.join(ctx.sandbox.root, path), ctx.sandbox.folder)


def _limit_results(results: list[str], max_length: int) -> str:
    """Put as many of the first results as fit on a line each, and say how many are left out."""
    shown = []
    budget = max_length
    for result in results[:_MAX_RESULTS]:
        budget -= len(result) + 1
        if budget <= 0:
            break
        shown.append(result)
    if left_out := len(results) - len(shown):
        shown.append(f"[{pluralize(left_out, 'more result')}. Narrow the search.]")
    return "\n".join(shown)


def _fenced(text: str) -> str:
    fence = fence_for(text)
    return f"{fence}\n{text}\n{fence}"
