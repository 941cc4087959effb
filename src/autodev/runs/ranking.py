"""Putting attempts in order, by what running them showed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from autodev.core.outcome import Standing, StopReason, Verdict, exit_code
from autodev.core.text import counted

_VERDICTS = (Verdict.VERIFIED, Verdict.PASSING, Verdict.UNVERIFIED, Verdict.FAILED)
# The lower comes first. With each, how an attempt falls short by it.
_Criterion = tuple[Callable[[Standing], float], Callable[[Standing], str]]
_BY_OWN_CHECKS: tuple[_Criterion, ...] = (
    (lambda s: _VERDICTS.index(s.verdict), lambda s: f"a worse verdict: {s.verdict}"),
    (lambda s: s.exit_code != exit_code(StopReason.FINISHED, s.verdict), lambda s: "it was stopped before it finished"),
    (lambda s: s.broken, lambda s: f"more tests broken: {s.broken}"),
    (lambda s: -s.fixed, lambda s: f"fewer tests fixed: {s.fixed}"),
)
_CRITERIA: tuple[_Criterion, ...] = (
    *_BY_OWN_CHECKS,
    (lambda s: s.rival_tests_failed or 0, lambda s: f"fails {s.rival_tests_failed} of the other attempts' new tests"),
    (lambda s: -s.new_tests, lambda s: f"fewer new tests that show the change: {s.new_tests}"),
    (lambda s: not s.changed_lines, lambda s: "its patch is empty"),
    (lambda s: s.changed_lines, lambda s: f"a larger patch: {counted(s.changed_lines, 'line')}"),
    (lambda s: s.attempt, lambda s: "it ties, and is the later"),
)


def tied(standings: Sequence[Standing]) -> list[Standing]:
    """Those whose own checks do not tell them from some other."""
    marks = [[key(standing) for key, _ in _BY_OWN_CHECKS] for standing in standings]
    return [standing for standing, mark in zip(standings, marks, strict=True) if marks.count(mark) > 1]


def ranked(standings: Sequence[Standing]) -> tuple[Standing, ...]:
    """The best first, each of the others with why it is behind the one before."""
    best, *_ = ordered = sorted(standings, key=lambda standing: [key(standing) for key, _ in _CRITERIA])
    behind = (
        replace(worse, reason=next(words(worse) for key, words in _CRITERIA if key(better) != key(worse)))
        for better, worse in pairwise(ordered)
    )
    return (replace(best, reason="the best"), *behind)
