"""`write`, `write-new`, `edit`, `insert` and `delete`."""

import posixpath

from autodev.core.errors import ToolError
from autodev.core.text import counted, listed
from autodev.sandbox.protocol import PathInfo
from autodev.tools import edits, views
from autodev.tools.arguments import Lines, Words, first_and_last
from autodev.tools.keeping import keep_what_is_used
from autodev.tools.tool import Outcome, Workbench, tool


@tool(blocks=("content",))
async def write(bench: Workbench, path: str, content: str, lines: Lines = None) -> Outcome:
    """Replace the whole file, or a range of its lines such as 3-7."""
    file = await bench.documents.locate_to_change(path)
    if lines is None:
        kept: list[str] = []
        if path.endswith(".py") and file.kind == "file":
            content, kept = keep_what_is_used(edits.view(await bench.documents.read(file)), content)
        changed = await write_whole(bench, file, content)
        note = f" It still uses {listed(kept)}, so that was kept." * bool(kept)
        if not changed:
            return Outcome(f"{path} already held exactly that, so nothing changed. Try a different approach.")
        return Outcome(f"Wrote {path}.{note}")
    return Outcome(f"Wrote lines {lines} of {path}.{await _replace_range(bench, file, lines, content)}")


@tool("write-new", aliases=("write_new",), blocks=("content",))
async def write_new(bench: Workbench, path: str, content: str) -> Outcome:
    """Make a new file."""
    if (file := await bench.documents.locate_to_change(path)).kind != "missing":
        raise ToolError(f"{path} already exists, so nothing was written. Choose another path, or use write.")
    await bench.documents.save(file, content, None)
    return Outcome(f"Wrote {path}.")


@tool(blocks=("old", "new"))
async def edit(bench: Workbench, path: str, old: str, new: str) -> Outcome:
    """Replace old, which must match exactly one place, with new."""
    raw = await bench.documents.read(file := await bench.documents.locate_to_change(path))
    edited, line = edits.replace_once(raw, old, new, path, "old")
    await bench.documents.save(file, edited, raw)
    return Outcome(f"Edited {path} at line {line}.")


@tool(blocks=("content",))
async def insert(bench: Workbench, path: str, line: int, content: str) -> Outcome:
    """Add lines after a line; 0 is the top."""
    raw = await bench.documents.read(file := await bench.documents.locate_to_change(path))
    if not 0 <= line <= (total := len(edits.split_lines(raw))):
        raise ToolError(f"The line must be from 0 to {total}, as {path} has {counted(total, 'line')}.")
    await bench.documents.save(file, edited := edits.replace_lines(raw, line, line, content or "\n"), raw)
    return Outcome(f"Inserted after line {line} of {path}.{_new_length(raw, edited)}")


@tool()
async def delete(bench: Workbench, path: Words, lines: Lines = None) -> Outcome:
    """Remove a file, or a range of its lines."""
    if lines is not None:
        file = await bench.documents.locate_to_change(path)
        return Outcome(f"Deleted lines {lines} of {path}.{await _replace_range(bench, file, lines, '')}")
    # A link goes, and not what it leads to.
    folder, name = posixpath.split(path)
    entry = posixpath.normpath(f"{(await bench.documents.locate(folder)).real_path}/{name}")
    bench.documents.require_permission(PathInfo(entry, "file"))
    await bench.documents.remove(entry)
    return Outcome(f"Deleted {path}.")


async def write_whole(bench: Workbench, file: PathInfo, text: str) -> bool:
    """Returns whether the file changed."""
    raw = await bench.documents.read_if_there(file)
    if raw:
        edits.refuse_abridgement(raw, text, file.real_path)
        text = edits.restore(raw, text)
    await bench.documents.save(file, text, raw)
    return text != raw


async def _replace_range(bench: Workbench, file: PathInfo, lines: str, content: str) -> str:
    raw, (first, last) = await bench.documents.read(file), first_and_last(lines)
    old_lines = edits.split_lines(raw)
    views.check_range(first, last, len(old_lines))
    if last > len(old_lines):
        raise ToolError(f"The file has {counted(len(old_lines), 'line')}, so there is no line {last}.")
    edits.refuse_abridgement("".join(old_lines[first - 1 : last]), content, "that part of the file")
    await bench.documents.save(file, edited := edits.replace_lines(raw, first - 1, last, content), raw)
    return _new_length(raw, edited)


def _new_length(raw: str, edited: str) -> str:
    """The next edit by line number has to allow for it."""
    before, after = len(edits.split_lines(raw)), len(edits.split_lines(edited))
    return f" It now has {counted(after, 'line')}, so later lines have moved by {after - before:+}." * (before != after)
