"""`str_replace_editor`."""

from typing import Annotated, Literal, TypeVar

from pydantic import AliasChoices, Field

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.core.text import pluralize
from autodev.sandbox.protocol import PathInfo
from autodev.tools import images, text_edits
from autodev.tools.base import ToolContext, ToolOutput, tool
from autodev.tools.files import write_whole

T = TypeVar("T")
_CONTEXT_LINES = 3
_SNIPPET_BYTES = 3000


@tool(aliases=("str_replace_based_edit_tool",), as_json=True)
async def str_replace_editor(
    bench: ToolContext,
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
    if not path.startswith("/"):
        raise ToolError(f"The path must be absolute. Did you mean {bench.sandbox.folder}/{path.removeprefix('./')}?")
    file = await (bench.documents.locate if command == "view" else bench.documents.locate_to_change)(path)

    def required(name: str, value: T | None) -> T:
        if value is None:
            raise ToolError(f"{command} needs the argument {name}.")
        return value

    match command:
        case "view" if file.kind == "file" and path.lower().endswith(images.SUFFIXES):
            return await _view_image(bench, file)
        case "view":
            return ToolOutput(await _view(bench, file, view_range))
        case "create":
            await write_whole(bench, file, required("file_text", file_text))
            return ToolOutput(f"{'Created' if file.kind == 'missing' else 'Overwrote'} {path}.")
        case "undo_edit":
            await bench.documents.undo(file)
            return ToolOutput(f"Undid the last edit of {path}.")
        case "str_replace":
            raw = await bench.documents.read(file)
            edited, line = text_edits.replace_once(raw, required("old_str", old_str), new_str or "", path)
        case "insert":
            raw = await bench.documents.read(file)
            after, total = required("insert_line", insert_line), len(text_edits.split_lines(raw))
            if not 0 <= after <= total:
                raise ToolError(f"insert_line must be from 0 to {total}, as {path} has {pluralize(total, 'line')}.")
            edited, line = text_edits.replace_lines(raw, after, after, required("new_str", new_str) or "\n"), after + 1
    await bench.documents.save(file, edited, raw)
    first, last = max(line - _CONTEXT_LINES, 1), line + (new_str or "").count("\n") + _CONTEXT_LINES
    return ToolOutput(f"Edited {path}:\n{text_edits.show(edited, _SNIPPET_BYTES, first, last)}")


async def _view_image(bench: ToolContext, file: PathInfo) -> ToolOutput:
    content = await bench.sandbox.read(file.real_path, images.FILE_BYTES + 1)
    image, description = await run_in_thread(images.prepare, file.real_path, content)
    return ToolOutput(description, images=(image,))


async def _view(bench: ToolContext, file: PathInfo, view_range: list[int] | None) -> str:
    if file.kind == "folder":
        listing = await bench.documents.listing(file, bench.output_bytes)
        return f"{file.real_path}, two levels deep, without hidden entries:\n{listing}"
    first, last = view_range or (1, -1)
    return text_edits.show(await bench.documents.read(file), bench.output_bytes, first, None if last == -1 else last)
