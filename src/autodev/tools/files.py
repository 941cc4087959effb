"""`write` and `cat`."""

import re
from typing import Annotated

from pydantic import Field

from autodev.core.errors import ToolError
from autodev.core.text import counted
from autodev.sandbox.protocol import PathInfo
from autodev.tools import edits, views
from autodev.tools.tool import Outcome, Workbench, tool

Lines = Annotated[str | None, Field(description="A line, or a range such as 3-7")]


@tool(block="content")
async def write(bench: Workbench, path: str, content: str, lines: Lines = None) -> Outcome:
    """Replace the whole file, or a range of its lines such as 3-7."""
    file = await bench.documents.locate(path)
    if lines is None:
        changed = await write_whole(bench, file, content)
        return Outcome(f"Wrote {path}." if changed else f"{path} already held exactly that, so nothing changed.")
    raw = await bench.documents.read(file)
    first, last = _range(lines)
    old_lines = edits.split_lines(raw)
    views.check_range(first, last, len(old_lines))
    if last > len(old_lines):
        raise ToolError(f"{path} has {counted(len(old_lines), 'line')}, so there is no line {last}.")
    edits.refuse_abridgement("".join(old_lines[first - 1 : last]), content, f"that part of {path}")
    await bench.documents.save(file, edits.replace_lines(raw, first - 1, last, content), raw)
    return Outcome(f"Wrote lines {lines} of {path}.")


@tool()
async def cat(bench: Workbench, path: str, lines: Lines = None) -> Outcome:
    """Show a file, or list a folder."""
    file = await bench.documents.locate(path)
    if file.kind == "folder":
        return Outcome(await bench.documents.listing(file, bench.output_bytes))
    first, last = _range(lines) if lines else (1, None)
    # Small models copy line numbers into what they write.
    shown = views.show(await bench.documents.read(file), bench.output_bytes, first, last, numbered=False)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", shown))])
    return Outcome(f"{fence}\n{shown}\n{fence}")


async def write_whole(bench: Workbench, file: PathInfo, text: str) -> bool:
    """Returns whether the file changed."""
    raw = await bench.documents.read_if_there(file)
    if raw:
        edits.refuse_abridgement(raw, text, file.real_path)
        text = edits.restore(raw, text)
    await bench.documents.save(file, text, raw)
    return text != raw


def _range(lines: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,9})(?:[-:,](\d{1,9}))?", lines)):
        raise ToolError(f'"{lines}" is not a line or a range such as 3-7. Put a path that has spaces in quotes.')
    return int(match[1]), int(match[2] or match[1])
