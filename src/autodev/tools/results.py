"""What a program printed, as the result of a command."""

import hashlib

from autodev.core.outcome import CheckRun
from autodev.sandbox.output import Output
from autodev.tools.tool import Outcome, Workbench
from autodev.verify.checks import describe, status_of
from autodev.verify.organizer import organize, readable


async def outcome_of(bench: Workbench, status: str, output: Output, failed: bool, verbatim: bool = False) -> Outcome:
    """`status` comes first. Long output is also saved whole."""
    hint = await _save(bench, output) if output.size > bench.output_bytes else ""
    text = organize(output, bench.output_bytes, hint, failed, verbatim).removesuffix("\n")
    uncut = f"{readable(output)}\n[{hint}]" if hint and "bytes omitted" in text else ""
    return Outcome(f"{status}\n{text}" if text else status, failed, uncut=uncut)


async def execute(bench: Workbench, command: str, label: str = "") -> tuple[CheckRun, Outcome]:
    """In a shell of its own, from the starting folder."""
    result = await bench.sandbox.execute(command, bench.verifier.timeout)
    run = CheckRun(status_of(command, result), result.exit_code, 0, "")
    status = f"{label or f'`{command}`'} {describe(run)}{':' if result.output.size else '.'}"
    return run, await outcome_of(bench, status, result.output, not run.passed)


async def _save(bench: Workbench, output: Output) -> str:
    # Named by its content, so that the same output gives the same result, and a loop shows.
    path = f"{bench.sandbox.tmp}/output-{hashlib.sha256(output.head).hexdigest()[:8]}.txt"
    try:
        await bench.sandbox.write(path, bytes(output.head))
    except OSError as error:
        return f"It could not be saved: {error}."
    extent = "The whole output is" if len(output.head) == output.size else f"The first {len(output.head) >> 20} MB are"
    return f"{extent} in {path}"
