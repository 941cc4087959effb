"""Several attempts at one objective, side by side. Each is a run of its own, and they end together, ranked."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.errors import AutoDevError, UsageError
from autodev.core.events import Event, Ranked, RunFinished
from autodev.core.results import AttemptRank, StopReason, exit_code
from autodev.core.usage import UsageTracker
from autodev.runs.examiner import Examination
from autodev.runs.ranking import find_ties, rank
from autodev.runs.request import Observer, RunRequest
from autodev.runs.runner import RunCoordinator
from autodev.runs.start import run
from autodev.store.record import RunRecord
from autodev.verification.cross_check import collect_attempt_tests, count_failures
from autodev.verification.verifier import Verifier

MAX_ATTEMPTS = 16


@dataclass(frozen=True)
class _FinishedAttempt:
    """An attempt that has its verdict, and waits to be ranked."""

    record: RunRecord
    verifier: Verifier
    ending: RunFinished


class AttemptSlot(RunCoordinator):
    """Holds one attempt back until all can start, and again at its end until all have been ranked."""

    stores_failed_start = False

    def __init__(self, number: int, shared_usage: UsageTracker, start: asyncio.Barrier) -> None:
        self.number = number
        self.usage = shared_usage
        self.finished = asyncio.Future[_FinishedAttempt]()
        self.last_events = asyncio.Future[Sequence[Event]]()
        self._start = start

    async def wait_to_start(self) -> None:
        await self._start.wait()

    async def finish(self, record: RunRecord, verifier: Verifier, ending: RunFinished) -> Sequence[Event]:
        self.finished.set_result(_FinishedAttempt(record, verifier, ending))
        return await self.last_events


_Attempts = dict[AttemptSlot, asyncio.Task[RunRecord]]


async def run_attempts(
    folder: Path, request: RunRequest, count: int, models: Sequence[str], observer: Observer
) -> RunRecord:
    """Return the best attempt, which becomes the repository's latest run. The attempts take `models` in turn."""
    if not len(models) <= count <= MAX_ATTEMPTS:
        raise UsageError(f"--attempts must be at most {MAX_ATTEMPTS}, and no fewer than the models ({len(models)}).")
    shared_usage = UsageTracker()
    start = asyncio.Barrier(count)
    examination = Examination()
    attempts: _Attempts = {}
    for number in range(1, count + 1):
        overrides = dict(request.overrides)
        if models:
            overrides["model"] = models[(number - 1) % len(models)]
        slot = AttemptSlot(number, shared_usage, start)
        attempt_request = replace(request, overrides=overrides, sample=number)
        work = run(folder, attempt_request, observer.of_attempt(number), slot, examination)
        attempts[slot] = asyncio.create_task(work)

    failures: dict[int, int] = {}
    interrupted = False
    try:
        await _wait_for_verdicts(attempts, stop_at_error=True)
        if all(slot.finished.done() for slot in attempts):
            failures = await _cross_check({slot.number: slot.finished.result() for slot in attempts})
    except asyncio.CancelledError:
        interrupted = True
    finally:
        ending = asyncio.create_task(_rank_and_end(attempts, failures, interrupted))
        with suppress(asyncio.CancelledError):
            await shielded(ending)
    return ending.result()


async def _wait_for_verdicts(attempts: _Attempts, stop_at_error: bool) -> None:
    """Wait until each attempt has its verdict, or has ended without one because it could not begin."""
    while working := [slot for slot, task in attempts.items() if not (slot.finished.done() or task.done())]:
        if stop_at_error and any(task.done() for task in attempts.values()):
            return
        futures = [future for slot in working for future in (slot.finished, attempts[slot])]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)


async def _rank_and_end(attempts: _Attempts, failures: dict[int, int], interrupted: bool) -> RunRecord:
    """Stop any attempt that is still working, give each its last events, and return the best."""
    for slot, task in attempts.items():
        if not slot.finished.done():
            task.cancel()
    await _wait_for_verdicts(attempts, stop_at_error=False)
    finished = {slot: slot.finished.result() for slot in attempts if slot.finished.done()}
    ranking = rank([_figures(slot.number, attempt, failures.get(slot.number)) for slot, attempt in finished.items()])

    for slot, attempt in finished.items():
        others = [other for other in finished.values() if other is not attempt]
        spent = UsageTracker(event for other in others for event in other.record.events)
        ranked = Ranked(slot.number, ranking, spent.usage, spent.unpriced, spent.priced_usd)
        ending = replace(attempt.ending, time=ranked.time)
        if interrupted and slot.number == ranking[0].attempt:
            # The best stands for the whole command, and nothing may be applied after Ctrl-C.
            ending = replace(ending, stop_reason=StopReason.INTERRUPTED)
        slot.last_events.set_result([ranked, ending])

    for result in await asyncio.gather(*attempts.values(), return_exceptions=True):
        if isinstance(result, Exception):
            raise result
    if not ranking:
        raise asyncio.CancelledError
    best = next(task.result() for slot, task in attempts.items() if slot.number == ranking[0].attempt)
    with suppress(OSError):
        best.directory.mark_resumed()
        await run_in_thread(best.directory.sync)  # or `apply` could take another attempt after a power cut
    return best


async def _cross_check(attempts: dict[int, _FinishedAttempt]) -> dict[int, int]:
    """Return how many of the others' new tests each attempt fails. That takes time, so only tied ones are tried."""
    checked = {
        number: attempt
        for number, attempt in attempts.items()
        if attempt.ending.judgement.evidence.checks and attempt.record.tree_range
    }
    tied = find_ties([_figures(number, attempt, None) for number, attempt in checked.items()])
    if not tied:
        return {}
    failures = {figures.attempt: 0 for figures in tied}
    try:
        tests_of = {}
        for number, attempt in checked.items():
            tests_of[number] = await collect_attempt_tests(attempt.verifier, attempt.record.tree)
        for number in failures:
            attempt = checked[number]
            for other, tests in tests_of.items():
                if other != number and tests.tests:
                    label = f"attempt {other}"
                    failures[number] += await count_failures(attempt.verifier, attempt.record.tree, tests, label)
    except (AutoDevError, OSError):
        return {}  # the other criteria still give an order
    return failures


def _figures(number: int, attempt: _FinishedAttempt, others_tests_failed: int | None) -> AttemptRank:
    record = attempt.record
    verdict = attempt.ending.judgement.verdict
    evidence = attempt.ending.judgement.evidence
    return AttemptRank(
        attempt=number,
        run_id=record.id,
        model=record.settings.model,
        verdict=verdict,
        exit_code=exit_code(attempt.ending.stop_reason, verdict),
        broken=len(evidence.broken),
        fixed=len(set(evidence.fixed) - set(evidence.new_tests)),
        new_tests=len(set(evidence.fixed) & set(evidence.new_tests)),
        rival_tests_failed=others_tests_failed,
        changed_lines=record.changed_lines(),
        steps=len(record.replies),
        acceptance_failed=len(evidence.acceptance.failed) if evidence.acceptance else 0,
    )
