"""`test`."""

import re
from shlex import quote

from autodev.core.errors import ToolError
from autodev.tools.tool import Outcome, Workbench, tool
from autodev.verify.checks import Check, describe

_PYTEST_WITH_ONLY_OPTIONS = re.compile(r"(python[\d.]* -m )?pytest( -[\w=-]+)*")


@tool()
async def test(bench: Workbench, target: str | None = None) -> Outcome:
    """Run the tests."""
    checks = bench.verifier.checks(await bench.verifier.changes(await bench.snapshot()))
    if not checks:
        raise ToolError("This repository has no tests that can be run. Write a pytest file, or stop.")
    for check in checks:
        # Where it is not clear how to narrow a command, all of it runs.
        if target and _PYTEST_WITH_ONLY_OPTIONS.fullmatch(check.command) and "\0" not in target:
            check = Check(f"{check.command} -- {quote(target)}", check.named)
        run = await check.run(bench.sandbox, bench.verifier.timeout, bench.output_bytes)
        if not run.passed:
            return Outcome(f"`{check.command}` {describe(run)}:\n{run.output.rstrip()}", failed=True)
    return Outcome("The tests pass.")
