"""`write`, `write-new`, `edit`, `insert` and `delete`."""

import posixpath

from autodev.core.errors import ToolError
from autodev.core.text import join_limited, pluralize
from autodev.sandbox.protocol import PathInfo
from autodev.tools import text_edits
from autodev.tools.base import Lines, ToolContext, ToolOutput, Words, first_and_last, tool
from autodev.tools.keeping import keep_what_is_used


@tool(blocks=("content",))
async def write(bench: ToolContext, path: str, content: str, lines: Lines = None) -> ToolOutput:
    """Replace the whole file, or a range of its lines such as 3-7."""
    file = await bench.documents.locate_to_change(path)
    if lines is None:
        kept: list[str] = []
        if path.endswith(".py") and file.kind == "file":
            content, kept = keep_what_is_used(text_edits.view(await bench.documents.read(file)), content)
        changed = await write_whole(bench, file, content)
        note = f" It still uses {join_limited(kept)}, so that was kept." * bool(kept)
        if not changed:
            return ToolOutput(f"{path} already held exactly that, so nothing changed. Try a different approach.")
        return ToolOutput(f"Wrote {path}.{note}")
    return ToolOutput(f"Wrote lines {lines} of {path}.{await _replace_range(bench, file, lines, content)}")


@tool("write-new", aliases=("write_new",), blocks=("content",))
async def write_new(bench: ToolContext, path: str, content: str) -> ToolOutput:
    """Make a new file."""
    if (file := await bench.documents.locate_to_change(path)).kind != "missing":
        raise ToolError(f"{path} already exists, so nothing was written. Choose another path, or use write.")
    await bench.documents.save(file, content, None)
    return ToolOutput(f"Wrote {path}.")


@tool(blocks=("old", "new"))
async def edit(bench: ToolContext, path: str, old: str, new: str) -> ToolOutput:
    """Replace old, which must match exactly one place, with new."""
    raw = await bench.documents.read(file := await bench.documents.locate_to_change(path))
    edited, line = text_edits.replace_once(raw, old, new, path, "old")
    await bench.documents.save(file, edited, raw)
    return ToolOutput(f"Edited {path} at line {line}.")


@tool(blocks=("content",))
async def insert(bench: ToolContext, path: str, line: int, content: str) -> ToolOutput:
    """Add lines after a line; 0 is the top."""
    raw = await bench.documents.read(file := await bench.documents.locate_to_change(path))
    if not 0 <= line <= (total := len(text_edits.split_lines(raw))):
        raise ToolError(f"The line must be from 0 to {total}, as {path} has {pluralize(total, 'line')}.")
    await bench.documents.save(file, edited := text_edits.replace_lines(raw, line, line, content or "\n"), raw)
    return ToolOutput(f"Inserted after line {line} of {path}.{_new_length(raw, edited)}")


@tool()
async def delete(bench: ToolContext, path: Words, lines: Lines = None) -> ToolOutput:
    """Remove a file, or a range of its lines."""
    if lines is not None:
        file = await bench.documents.locate_to_change(path)
        return ToolOutput(f"Deleted lines {lines} of {path}.{await _replace_range(bench, file, lines, '')}")
    # A link goes, and not what it leads to.
    folder, name = posixpath.split(path)
    entry = posixpath.normpath(f"{(await bench.documents.locate(folder)).real_path}/{name}")
    bench.documents.require_permission(PathInfo(entry, "file"))
    await bench.documents.remove(entry)
    return ToolOutput(f"Deleted {path}.")


async def write_whole(bench: ToolContext, file: PathInfo, text: str) -> bool:
    """Returns whether the file changed."""
    raw = await bench.documents.read_if_there(file)
    if raw:
        text_edits.refuse_abridgement(raw, text, file.real_path)
        text = text_edits.restore(raw, text)
    await bench.documents.save(file, text, raw)
    return text != raw


async def _replace_range(bench: ToolContext, file: PathInfo, lines: str, content: str) -> str:
    raw, (first, last) = await bench.documents.read(file), first_and_last(lines)
    old_lines = text_edits.split_lines(raw)
    text_edits.check_range(first, last, len(old_lines))
    if last > len(old_lines):
        raise ToolError(f"The file has {pluralize(len(old_lines), 'line')}, so there is no line {last}.")
    text_edits.refuse_abridgement("".join(old_lines[first - 1 : last]), content, "that part of the file")
    await bench.documents.save(file, edited := text_edits.replace_lines(raw, first - 1, last, content), raw)
    return _new_length(raw, edited)


def _new_length(raw: str, edited: str) -> str:
    """The next edit by line number has to allow for it."""
    before, after = len(text_edits.split_lines(raw)), len(text_edits.split_lines(edited))
    return f" It now has {pluralize(after, 'line')}, so later lines have moved by {after - before:+}." * (
        before != after
    )
