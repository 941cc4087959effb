"""The tool `str_replace_editor`, which views files and edits them by exact matches."""

from typing import Annotated, Literal, TypeVar

from pydantic import AliasChoices, Field

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.core.text import pluralize
from autodev.sandbox.protocol import PathInfo
from autodev.tools import images, text_edits
from autodev.tools.base import TextForm, ToolContext, ToolOutput, tool
from autodev.tools.file_access import FileEdit
from autodev.tools.files import write_whole_file

T = TypeVar("T")
_CONTEXT_LINES = 3
_SNIPPET_BYTES = 3000


@tool(
    "edit",
    aliases=("str_replace_based_edit_tool",),
    text_form=TextForm(as_json=True),
    only_reads_if=lambda arguments: arguments.get("command") == "view",
)
async def str_replace_editor(
    ctx: ToolContext,
    command: Literal["view", "create", "str_replace", "insert", "undo_edit"],
    path: Annotated[str, Field(description="Absolute")],
    file_text: str | None = None,
    old_str: str | None = None,
    new_str: Annotated[str | None, Field(validation_alias=AliasChoices("new_str", "insert_text"))] = None,
    insert_line: int | None = None,
    view_range: Annotated[list[int] | None, Field(min_length=2, max_length=2)] = None,
) -> ToolOutput:
    """View and edit text files.
    view: a file with line numbers, a PNG or JPEG, or a folder two levels deep.
    view_range is [first, last]; -1 means the end.
    create: write file_text as the whole file.
    str_replace: replace old_str with new_str. old_str must match exactly one place, whitespace included.
    insert: put new_str after line insert_line; 0 means at the top.
    undo_edit: revert this tool's last edit of the file."""

    def required(name: str, value: T | None) -> T:
        if value is None:
            raise ToolError(f"{command} needs the argument {name}.")
        return value

    if not path.startswith("/"):
        raise ToolError(f"The path must be absolute. Did you mean {ctx.sandbox.folder}/{path.removeprefix('./')}?")
    if command == "view":
        return await _view(ctx, path, view_range)
    file = await ctx.files.locate_to_change(path)
    match command:
        case "create":
            edit = await write_whole_file(ctx, file, required("file_text", file_text))
            verb = "Created" if file.kind == "missing" else "Overwrote"
            return ToolOutput(f"{verb} {path}.", edits=(edit,))
        case "undo_edit":
            await ctx.files.undo(file)
            return ToolOutput(f"Undid the last edit of {path}.")
        case "str_replace":
            old_text = await ctx.files.read(file)
            new_text, line = text_edits.replace_once(old_text, required("old_str", old_str), new_str or "", path)
            return _show_edit(path, await ctx.files.save(file, new_text, old_text), line, new_str or "")
        case "insert":
            old_text = await ctx.files.read(file)
            after = required("insert_line", insert_line)
            total = len(text_edits.split_lines(old_text))
            if not 0 <= after <= total:
                raise ToolError(f"insert_line must be from 0 to {total}, as {path} has {pluralize(total, 'line')}.")
            inserted = required("new_str", new_str)
            new_text = text_edits.replace_lines(old_text, after, after, inserted or "\n")
            return _show_edit(path, await ctx.files.save(file, new_text, old_text), after + 1, inserted)


def _show_edit(path: str, edit: FileEdit, line: int, inserted: str) -> ToolOutput:
    """Show the text that an edit put in at `line`, with a few lines around it."""
    first = max(line - _CONTEXT_LINES, 1)
    last = line + inserted.count("\n") + _CONTEXT_LINES
    snippet = text_edits.show_lines(edit.new_text, _SNIPPET_BYTES, first, last)
    return ToolOutput(f"Edited {path}:\n{snippet}", edits=(edit,))


async def _view(ctx: ToolContext, path: str, view_range: list[int] | None) -> ToolOutput:
    file = await ctx.files.locate(path)
    if file.kind == "folder":
        listing = await ctx.files.list_folder(file, ctx.output.max_bytes)
        return ToolOutput(f"{file.real_path}, two levels deep, without hidden entries:\n{listing}")
    if file.kind == "file" and path.lower().endswith(images.SUFFIXES):
        return await _view_image(ctx, file)
    first, last = view_range or (1, -1)
    text = await ctx.files.read(file)
    return ToolOutput(text_edits.show_lines(text, ctx.output.max_bytes, first, None if last == -1 else last))


async def _view_image(ctx: ToolContext, file: PathInfo) -> ToolOutput:
    content = await ctx.sandbox.read(file.real_path, images.FILE_BYTES + 1)
    image, description = await run_in_thread(images.prepare_image, file.real_path, content)
    return ToolOutput(description, images=(image,))
