"""Several attempts at one objective, side by side. Each is a run of its own, and they end together, ranked.

Putting attempts in order, by what running them showed.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from autodev.core.concurrency import shielded
from autodev.core.errors import AutoDevError, UsageError
from autodev.core.events import Event, Ranked, RunFinished
from autodev.core.results import AttemptRank, StopReason, Verdict, exit_code
from autodev.core.text import pluralize
from autodev.core.usage import UsageTracker
from autodev.runs.request import Observer, RunRequest
from autodev.runs.start import run
from autodev.store.record import RunRecord
from autodev.verification.cross_check import collect_attempt_tests, count_failures
from autodev.verification.verifier import Verifier

MAX_ATTEMPTS = 16
_VERDICTS = (Verdict.VERIFIED, Verdict.PASSING, Verdict.UNVERIFIED, Verdict.FAILED)
# The lower comes first. With each, how an attempt falls short by it.
_Criterion = tuple[Callable[[AttemptRank], float], Callable[[AttemptRank], str]]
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
    (lambda s: s.changed_lines, lambda s: f"a larger patch: {pluralize(s.changed_lines, 'line')}"),
    (lambda s: s.attempt, lambda s: "it ties, and is the later"),
)


@dataclass(frozen=True)
class _Entry:
    record: RunRecord
    verifier: Verifier
    ending: RunFinished


class AttemptSlot:
    def __init__(self, number: int, spending: UsageTracker, start: asyncio.Barrier) -> None:
        self.number, self.spending, self.start = number, spending, start
        self.entry = asyncio.Future[_Entry]()
        self.outcome = asyncio.Future[Sequence[Event]]()

    async def hand_in(self, record: RunRecord, verifier: Verifier, ending: RunFinished) -> Sequence[Event]:
        self.entry.set_result(_Entry(record, verifier, ending))
        return await self.outcome


async def run_attempts(
    directory: Path, options: RunRequest, count: int, models: Sequence[str], observer: Observer
) -> RunRecord:
    """Returns the best, which becomes the repository's latest run. The attempts take `models` in turn."""
    if not len(models) <= count <= MAX_ATTEMPTS:
        raise UsageError(f"--attempts must be at most {MAX_ATTEMPTS}, and no fewer than the models ({len(models)}).")
    spending, start = UsageTracker(), asyncio.Barrier(count)
    runs: dict[AttemptSlot, asyncio.Task[RunRecord]] = {}
    for number in range(1, count + 1):
        model = {"model": models[(number - 1) % len(models)]} if models else {}
        seat, own = (
            AttemptSlot(number, spending, start),
            replace(options, given={**options.given, **model}, sample=number),
        )
        runs[seat] = asyncio.create_task(run(directory, own, observer.of_attempt(number), seat))

    failures: dict[int, int] = {}
    was_interrupted = False
    try:
        if await _gather(runs, all_or_none=True):
            failures = await _cross_examine({seat.number: seat.entry.result() for seat in runs})
    except asyncio.CancelledError:
        was_interrupted = True
    finally:
        with suppress(asyncio.CancelledError):
            await shielded(finish := asyncio.create_task(_finish(runs, failures, was_interrupted)))
    return finish.result()


async def _gather(runs: dict[AttemptSlot, asyncio.Task[RunRecord]], all_or_none: bool) -> bool:
    """Wait for each to hand in its work. False if one could not begin."""
    while waiting := [seat for seat, task in runs.items() if not (seat.entry.done() or task.done())]:
        if all_or_none and any(task.done() for task in runs.values()):
            break
        events = [event for seat in waiting for event in (seat.entry, runs[seat])]
        await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
    return all(seat.entry.done() for seat in runs)


async def _finish(
    runs: dict[AttemptSlot, asyncio.Task[RunRecord]], failures: dict[int, int], was_interrupted: bool
) -> RunRecord:
    for seat, task in runs.items():
        if not seat.entry.done():
            task.cancel()
    await _gather(runs, all_or_none=False)
    entries = {seat: seat.entry.result() for seat in runs if seat.entry.done()}
    standings = [_standing(seat.number, entry, failures.get(seat.number)) for seat, entry in entries.items()]
    order = ranked(standings) if standings else ()
    for seat in entries:
        others = [event for other, entry in entries.items() if other is not seat for event in entry.record.events]
        spent = UsageTracker(others)
        ranking = Ranked(seat.number, order, spent.usage, spent.unpriced, spent.priced_usd)
        ending = replace(entries[seat].ending, time=ranking.time)
        if was_interrupted and seat.number == order[0].attempt:
            # The best stands for the whole command, and nothing may be applied after Ctrl-C.
            ending = replace(ending, stop_reason=StopReason.INTERRUPTED)
        seat.outcome.set_result([ranking, ending])
    results = await asyncio.gather(*runs.values(), return_exceptions=True)
    if error := next((result for result in results if isinstance(result, Exception)), None):
        raise error
    if not order:
        raise asyncio.CancelledError
    best = next(task.result() for seat, task in runs.items() if seat.number == order[0].attempt)
    with suppress(OSError):
        best.stored.mark_resumed()
    return best


async def _cross_examine(entries: dict[int, _Entry]) -> dict[int, int]:
    """How many of the others' new tests each attempt fails. It takes time, so only ties are put to it."""
    judged = {n: entry for n, entry in entries.items() if entry.ending.judgement.evidence.checks and entry.record.span}
    contenders = [s.attempt for s in tied([_standing(n, entry, None) for n, entry in judged.items()])]
    with suppress(AutoDevError, OSError):  # the other criteria still give an order
        challenges = {
            n: await collect_attempt_tests(e.verifier, e.record.tree) for n, e in judged.items() if contenders
        }
        failures = dict.fromkeys(contenders, 0)
        for number in contenders:
            for rival, challenge in challenges.items():
                if rival != number and challenge.tests:
                    verifier, tree = judged[number].verifier, judged[number].record.tree
                    failures[number] += await count_failures(verifier, tree, challenge, f"attempt {rival}")
        return failures
    return {}


def _standing(number: int, entry: _Entry, rival_tests_failed: int | None) -> AttemptRank:
    record, judgement = entry.record, entry.ending.judgement
    return AttemptRank(
        attempt=number,
        run_id=record.stored.id,
        model=record.settings.model,
        verdict=judgement.verdict,
        exit_code=exit_code(entry.ending.stop_reason, judgement.verdict),
        broken=len(judgement.evidence.broken),
        fixed=len(set(judgement.evidence.fixed) - set(judgement.evidence.new_tests)),
        new_tests=len(set(judgement.evidence.fixed) & set(judgement.evidence.new_tests)),
        rival_tests_failed=rival_tests_failed,
        changed_lines=record.changed_lines(),
        steps=len(record.replies),
    )


def tied(standings: Sequence[AttemptRank]) -> list[AttemptRank]:
    """Those whose own checks do not tell them from some other."""
    marks = [[key(standing) for key, _ in _BY_OWN_CHECKS] for standing in standings]
    return [standing for standing, mark in zip(standings, marks, strict=True) if marks.count(mark) > 1]


def ranked(standings: Sequence[AttemptRank]) -> tuple[AttemptRank, ...]:
    """The best first, each of the others with why it is behind the one before."""
    best, *_ = ordered = sorted(standings, key=lambda standing: [key(standing) for key, _ in _CRITERIA])
    behind = (
        replace(worse, reason=next(words(worse) for key, words in _CRITERIA if key(better) != key(worse)))
        for better, worse in pairwise(ordered)
    )
    return (replace(best, reason="the best"), *behind)
