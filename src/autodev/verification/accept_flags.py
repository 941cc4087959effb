"""The values of --expect-change that would accept the tests which a patch rewrites."""

import shlex
from collections.abc import Sequence

from autodev.core.escaping import one_line
from autodev.core.results import Evidence

MAX_TESTS_NAMED_IN_FLAGS = 8


def patterns_to_accept(evidence: Evidence) -> list[str]:
    """Return the values of --expect-change that accept the rewritten tests: their names, or their files if many."""
    tests = [entry for entry in evidence.rewritten if entry.status == "acceptable"]
    if len(tests) <= MAX_TESTS_NAMED_IN_FLAGS:
        return [entry.test for entry in tests]
    return list(dict.fromkeys(entry.test.partition("::")[0] if "::" in entry.test else entry.test for entry in tests))


def accept_command(command: Sequence[str], evidence: Evidence) -> str | None:
    """Return `command` with the flags that accept the rewritten tests, or None if no flag would accept any."""
    flags = [word for pattern in patterns_to_accept(evidence) for word in ("--expect-change", pattern)]
    return one_line(shlex.join([*command, *flags])) if flags else None
