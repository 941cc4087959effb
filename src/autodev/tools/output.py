"""Turning what a program printed into a tool's result that fits the model's context."""

import hashlib
from dataclasses import replace

from autodev.sandbox.output import Output, organize, readable_text
from autodev.tools.base import ToolContext, ToolOutput


async def format_output(
    ctx: ToolContext, status: str, printed: Output, *, failed: bool, verbatim: bool = False
) -> ToolOutput:
    """Return `status` and then the output, cut to fit. With `verbatim`, output that fits keeps every line."""
    hint = await save_if_long(ctx, printed)
    text = organize(printed, ctx.output.max_bytes, hint, failed, verbatim).removesuffix("\n")
    was_cut = hint and "bytes omitted" in text
    full_output = f"{readable_text(printed)}\n[{hint}]" if was_cut else ""
    return ToolOutput(f"{status}\n{text}" if text else status, failed=failed, full_output=full_output)


async def format_external_output(ctx: ToolContext, text: str, *, failed: bool) -> ToolOutput:
    """Return the text of a tool that ran outside the sandbox, cut to fit."""
    printed = Output()
    # It is masked first, as long output is saved where the agent can read it.
    printed.add(ctx.host.mask(text).encode(errors="replace") or b"[No output]")
    output = await format_output(ctx, "", printed, failed=failed, verbatim=True)
    return replace(output, text=output.text.removeprefix("\n"))


async def save_if_long(ctx: ToolContext, printed: Output) -> str:
    """Save output that does not fit to a file in the sandbox. Return a sentence that names it, or "" if it fits."""
    if printed.size <= ctx.output.max_bytes:
        return ""
    # The same output gets the same name, and so gives the same result. That lets repeated steps be detected.
    path = f"{ctx.sandbox.tmp}/output-{hashlib.sha256(printed.head).hexdigest()[:8]}.txt"
    try:
        await ctx.sandbox.write(path, bytes(printed.head))
    except OSError as error:
        return f"It could not be saved: {error}."
    if len(printed.head) == printed.size:
        return f"The whole output is in {path}"
    return f"The first {len(printed.head) >> 20} MB are in {path}"
