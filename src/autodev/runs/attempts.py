"""Several attempts at one objective, side by side. Each is a run of its own, and they end together, ranked."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.core.errors import AutoDevError, UsageError
from autodev.core.events import Event, Ranked, RunFinished
from autodev.core.outcome import Standing, StopReason, exit_code
from autodev.core.spending import Spending
from autodev.core.threads import to_the_end
from autodev.runs.observer import Observer
from autodev.runs.options import Options
from autodev.runs.ranking import ranked, tied
from autodev.runs.record import Record
from autodev.runs.run import run
from autodev.verify.rivals import challenge_from, count_failures
from autodev.verify.verifier import Verifier

MOST_ATTEMPTS = 16


@dataclass(frozen=True)
class _Entry:
    record: Record
    verifier: Verifier
    ending: RunFinished


class _Seat:
    def __init__(self, number: int, spending: Spending, start: asyncio.Barrier) -> None:
        self.number, self.spending, self.start = number, spending, start
        self.entry = asyncio.Future[_Entry]()
        self.outcome = asyncio.Future[Sequence[Event]]()

    async def hand_in(self, record: Record, verifier: Verifier, ending: RunFinished) -> Sequence[Event]:
        self.entry.set_result(_Entry(record, verifier, ending))
        return await self.outcome


async def run_attempts(
    directory: Path, options: Options, count: int, models: Sequence[str], observer: Observer
) -> Record:
    """Returns the best, which becomes the repository's latest run. The attempts take `models` in turn."""
    if not len(models) <= count <= MOST_ATTEMPTS:
        raise UsageError(f"--attempts must be at most {MOST_ATTEMPTS}, and no fewer than the models ({len(models)}).")
    spending, start = Spending(), asyncio.Barrier(count)
    runs: dict[_Seat, asyncio.Task[Record]] = {}
    for number in range(1, count + 1):
        model = {"model": models[(number - 1) % len(models)]} if models else {}
        seat, own = _Seat(number, spending, start), replace(options, given={**options.given, **model}, sample=number)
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
            await to_the_end(finish := asyncio.create_task(_finish(runs, failures, was_interrupted)))
    return finish.result()


async def _gather(runs: dict[_Seat, asyncio.Task[Record]], all_or_none: bool) -> bool:
    """Wait for each to hand in its work. False if one could not begin."""
    while waiting := [seat for seat, task in runs.items() if not (seat.entry.done() or task.done())]:
        if all_or_none and any(task.done() for task in runs.values()):
            break
        events = [event for seat in waiting for event in (seat.entry, runs[seat])]
        await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
    return all(seat.entry.done() for seat in runs)


async def _finish(runs: dict[_Seat, asyncio.Task[Record]], failures: dict[int, int], was_interrupted: bool) -> Record:
    for seat, task in runs.items():
        if not seat.entry.done():
            task.cancel()
    await _gather(runs, all_or_none=False)
    entries = {seat: seat.entry.result() for seat in runs if seat.entry.done()}
    standings = [_standing(seat.number, entry, failures.get(seat.number)) for seat, entry in entries.items()]
    order = ranked(standings) if standings else ()
    for seat in entries:
        others = [event for other, entry in entries.items() if other is not seat for event in entry.record.events]
        spent = Spending(others)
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
        challenges = {n: await challenge_from(e.verifier, e.record.tree) for n, e in judged.items() if contenders}
        failures = dict.fromkeys(contenders, 0)
        for number in contenders:
            for rival, challenge in challenges.items():
                if rival != number and challenge.tests:
                    verifier, tree = judged[number].verifier, judged[number].record.tree
                    failures[number] += await count_failures(verifier, tree, challenge, f"attempt {rival}")
        return failures
    return {}


def _standing(number: int, entry: _Entry, rival_tests_failed: int | None) -> Standing:
    record, judgement = entry.record, entry.ending.judgement
    return Standing(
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
