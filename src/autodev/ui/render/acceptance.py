"""What the examiner's tests showed, with the code of each that fails, so that a person can decide who is right."""

from collections.abc import Iterator

from autodev.core.escaping import markdown_block, markdown_code, markdown_text
from autodev.core.results import Acceptance
from autodev.core.text import truncate_end
from autodev.ui.render.terminal import Line, labelled
from autodev.verification.failure_text import cause_lines

_MAX_FAILURES_IN_TERMINAL = 3
_MAX_FAILURES_IN_MARKDOWN = 10
_MAX_MESSAGE_LINES = 4
_MAX_SOURCE_LINES = 25
_MAX_LINE_LENGTH = 300


def acceptance_lines(acceptance: Acceptance) -> Iterator[Line]:
    """Describe the examiner's tests for a terminal."""
    if counts := _counts(acceptance):
        yield labelled("examiner", f"{counts}. Read its work: autodev show {acceptance.run_id}")
    for name in acceptance.failed[:_MAX_FAILURES_IN_TERMINAL]:
        yield labelled("unmet", _shorten(name), "yellow")
        for line in cause_lines(acceptance.messages.get(name, ""))[:_MAX_MESSAGE_LINES]:
            yield labelled("", f"| {_shorten(line)}", "dim")
        source = acceptance.sources.get(name, "").expandtabs(4).splitlines()
        for line in source[:_MAX_SOURCE_LINES]:
            yield labelled("", _shorten(line))
        if len(source) > _MAX_SOURCE_LINES:
            yield labelled("", f"... and {len(source) - _MAX_SOURCE_LINES:,} more lines")
    if len(acceptance.failed) > _MAX_FAILURES_IN_TERMINAL:
        yield labelled("unmet", f"and {len(acceptance.failed) - _MAX_FAILURES_IN_TERMINAL:,} more", "yellow")


def acceptance_blocks(acceptance: Acceptance) -> Iterator[str]:
    """Describe the examiner's tests as blocks of Markdown."""
    counts = _counts(acceptance)
    if not counts:
        return
    yield "### Acceptance tests"
    yield f"A model wrote these from the objective, without seeing the change: {counts}."
    for name in acceptance.failed[:_MAX_FAILURES_IN_MARKDOWN]:
        yield f"Not met: {markdown_code(name[:_MAX_LINE_LENGTH])}"
        if name in acceptance.sources:
            yield markdown_block(acceptance.sources[name])
        yield markdown_block(acceptance.messages.get(name, ""))
    for name, reason in acceptance.contradicted.items():
        if name not in acceptance.failed:
            test = markdown_code(name[:_MAX_LINE_LENGTH])
            yield f"The examiner says that the objective contradicts {test}: {markdown_text(reason)}"


def _counts(acceptance: Acceptance) -> str:
    """Return a text such as "1 failed, 4 passed", which is empty if there are no tests."""
    lists = {"failed": acceptance.failed, "passed": acceptance.passed, "discarded": acceptance.discarded}
    return ", ".join(f"{len(names):,} {word}" for word, names in lists.items() if names)


def _shorten(text: str) -> str:
    return truncate_end(text, _MAX_LINE_LENGTH)
