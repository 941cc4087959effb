"""`bash`."""

import hashlib
from typing import Annotated

from pydantic import Field

from autodev.core.errors import ToolError
from autodev.sandbox.output import Output
from autodev.tools.tool import Outcome, Workbench, tool

_BACKGROUND_BYTES = 400


@tool(block="command")
async def bash(
    bench: Workbench,
    command: str,
    timeout: Annotated[float, Field(gt=0, le=3600, description="Seconds")] = 120,
) -> Outcome:
    """Run a command in bash. The directory and variables carry over to the next command.
    There is no network and no input, so use non-interactive options.
    Start a server in the background, with its output sent to a file.
    Long output is cut in the middle, and saved to a file that you can search."""
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character. Write it as an escape, as in printf '\\0'.")
    result = await bench.shell.run(command, timeout)

    parts = [(await _excerpt(bench, result.output)).removesuffix("\n")]
    if result.exit_code is None:
        parts.append(
            f"[Timed out after {timeout:g} seconds, and all that it started was killed. "
            "Pass a longer timeout, or run it in the background.]"
        )
    else:
        parts.append(f"[exit code {result.exit_code}]")
    if result.restarted:
        parts.append("[The shell was restarted, with the directory and exported variables that it had before.]")
    if result.background.size:
        parts.append(f"[Meanwhile, background jobs printed:]\n{result.background.excerpt(_BACKGROUND_BYTES).rstrip()}")
    return Outcome("\n".join(filter(None, parts)), failed=result.exit_code != 0)


async def _excerpt(bench: Workbench, output: Output) -> str:
    if output.size <= bench.output_bytes:
        return output.excerpt(bench.output_bytes)
    # Named by its content, so that the same output gives the same result, and a loop shows.
    path = f"{bench.sandbox.tmp}/output-{hashlib.sha256(output.head).hexdigest()[:8]}.txt"
    extent = "The whole output is" if len(output.head) == output.size else f"The first {len(output.head) >> 20} MB are"
    try:
        await bench.sandbox.write(path, bytes(output.head))
    except OSError as error:
        return output.excerpt(bench.output_bytes, f"It could not be saved: {error}.")
    return output.excerpt(bench.output_bytes, f"{extent} in {path}")
