"""What a program printed, as the result of a command."""

import hashlib
from dataclasses import replace

from autodev.core.concurrency import run_in_thread
from autodev.core.results import CheckRun
from autodev.sandbox.output import Output, organize, readable_text
from autodev.tools.base import ToolContext, ToolOutput
from autodev.verification.feedback import format_failures, format_test_counts
from autodev.verification.instrument import describe_run, run_instrumented, status_of


async def outcome_of(
    bench: ToolContext, status: str, output: Output, failed: bool, verbatim: bool = False
) -> ToolOutput:
    """`status` comes first. Long output is also saved whole."""
    hint = await _save(bench, output) if output.size > bench.output_bytes else ""
    text = organize(output, bench.output_bytes, hint, failed, verbatim).removesuffix("\n")
    uncut = f"{readable_text(output)}\n[{hint}]" if hint and "bytes omitted" in text else ""
    return ToolOutput(f"{status}\n{text}" if text else status, failed, uncut=uncut)


async def outcome_of_text(bench: ToolContext, text: str, failed: bool) -> ToolOutput:
    """For a tool that runs no program."""
    # Masked first, as long output is saved where the agent can read it.
    (output := Output()).add(bench.outside.mask(text).encode(errors="replace") or b"[No output]")
    outcome = await outcome_of(bench, "", output, failed, verbatim=True)
    return replace(outcome, text=outcome.text.removeprefix("\n"))


async def execute(bench: ToolContext, command: str, label: str = "") -> tuple[CheckRun, ToolOutput]:
    """In a shell of its own, from the starting folder."""
    result = await bench.sandbox.execute(command, bench.verifier.timeout)
    run = CheckRun(status_of(command, result), result.exit_code, 0, "")
    status = f"{label or f'`{command}`'} {describe_run(run)}{':' if result.output.size else '.'}"
    return run, await outcome_of(bench, status, result.output, not run.passed)


async def run_tests(bench: ToolContext, command: str) -> tuple[CheckRun, ToolOutput]:
    report, output = await run_instrumented(bench.sandbox, command, bench.verifier.timeout, bench.output_bytes)
    run, status = report.run, f"`{command}` {describe_run(report.run)}"
    if not report.cases or run.passed:
        return run, await outcome_of(bench, status + (":" if output.size else "."), output, not run.passed)
    hint = f"\n[{await _save(bench, output)}]" if output.size > bench.output_bytes else ""
    return run, ToolOutput(
        f"{status}: {format_test_counts(run)}.\n{format_failures(report, report.failing, bench.output_bytes)}{hint}",
        True,
    )


async def with_problems(bench: ToolContext, outcome: ToolOutput) -> ToolOutput:
    """Adds the errors that the command's edits brought."""
    while bench.documents.edits:
        file, earlier, text = bench.documents.edits.pop()
        if path := bench.documents.in_repository(file):
            files = await run_in_thread(bench.verifier.files, bench.workspace.base)
            if problems := await bench.problems.brought(path, earlier, text, files):
                outcome = replace(outcome, text=f"{outcome.text}\n{problems}")
    return outcome


async def _save(bench: ToolContext, output: Output) -> str:
    # Named by its content, so that the same output gives the same result, and a loop shows.
    path = f"{bench.sandbox.tmp}/output-{hashlib.sha256(output.head).hexdigest()[:8]}.txt"
    try:
        await bench.sandbox.write(path, bytes(output.head))
    except OSError as error:
        return f"It could not be saved: {error}."
    extent = "The whole output is" if len(output.head) == output.size else f"The first {len(output.head) >> 20} MB are"
    return f"{extent} in {path}"
