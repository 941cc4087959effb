"""Showing a batch as it goes, on standard error: each result, the pass rate, the cost and the time left."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from autodev.batch.dispatch import BatchOptions
from autodev.batch.folder import ResultsFolder
from autodev.batch.results import JobResult, Variant
from autodev.core.text import dollars, pluralize, truncate_end
from autodev.core.usage import UsageTracker
from autodev.ui.render.events import format_duration
from autodev.ui.render.terminal import Line, print_lines

_STATUS_STYLES = {"passed": "green", "failed": "", "stopped": "dim"}


def first_line(text: str, limit: int) -> str:
    """Return the text's first line, with single spaces, in at most `limit` characters."""
    line = text.strip().partition("\n")[0][: 2 * limit]
    return truncate_end(" ".join(line.split()), limit)


class BatchProgress:
    """Prints a line for each job that ends, with the totals so far. It suits a log file or a pipe."""

    def __init__(self, options: BatchOptions) -> None:
        self._options = options
        self._spent = UsageTracker()
        self._main_variant: Variant = "agent"  # the pass rate is that of its jobs
        self._total = 0
        self._done = 0
        self._done_at_start = 0
        self._main_done = 0
        self._main_passed = 0
        self._started = time.monotonic()
        self._printed_notes: set[str] = set()

    def note(self, text: str) -> None:
        """Print a note, unless another job has already given the same one."""
        if text not in self._printed_notes:
            self._printed_notes.add(text)
            self._print(Line(text))

    def begin(self, folder: ResultsFolder, main_variant: Variant, results: Iterable[JobResult], /) -> None:
        """Announce the batch. `results` has one entry for each job, whether it is done or not."""
        self._spent = folder.spending
        self._main_variant = main_variant
        for result in results:
            self._total += 1
            if result.is_final:
                self._count(result)
        self._started = time.monotonic()
        self._done_at_start = self._done

        text = f"{pluralize(self._total, 'job')}, with results in {folder.folder}."
        if self._done:
            text += f" {self._done:,} are done already; another --out would start afresh."
        self.note(text)
        has_budget = self._options.max_cost or self._options.max_tokens
        if main_variant == "agent" and not has_budget and self._done < self._total:
            self.note("There is no budget for the whole, only each task's own. --max-cost or --max-tokens sets one.")

    def finished(self, result: JobResult) -> None:
        self._count(result)
        self._total = max(self._total, self._done)  # an evaluation may add jobs as its results come in
        text = first_line(result.task, 60)
        if result.arm not in ("agent", "patch"):
            text += f" ({result.arm.replace('_', '-')})"
        text += f" {result.status}"
        if not result.is_final:
            text += f": {first_line(result.reason, 100)}"
        self._print_result(Line(text, _STATUS_STYLES.get(result.status, "yellow")))

    def _count(self, result: JobResult) -> None:
        if result.status == "stopped":
            return
        self._done += 1
        if result.arm == self._main_variant:
            self._main_done += 1
            if result.status == "passed":
                self._main_passed += 1

    def _totals(self) -> str:
        """Return a text such as "12/40, 75% pass, $1.20, 3m 10s left"."""
        parts = [f"{self._done:,}/{self._total:,}"]
        if self._main_done:
            parts.append(f"{self._main_passed / self._main_done:.0%} pass")
        if self._spent.cost_usd is not None:
            parts.append(dollars(self._spent.cost_usd))
        elif self._main_variant != "patch":  # given patches need no model
            parts.append(f"{self._spent.usage.tokens:,} tokens")
        done_since_start = self._done - self._done_at_start
        remaining = self._total - self._done
        if done_since_start and remaining:
            seconds_per_job = (time.monotonic() - self._started) / done_since_start
            parts.append(f"{format_duration(seconds_per_job * remaining)} left")
        return ", ".join(parts)

    def _print_result(self, line: Line) -> None:
        self._print(line._replace(text=f"[{self._totals()}] {line.text}"))

    def _print(self, line: Line) -> None:
        print_lines([line], err=True)


class _TerminalBatchProgress(BatchProgress):
    """Shows the totals in a status line, under the results."""

    def __init__(self, options: BatchOptions) -> None:
        from autodev.ui.render.status_line import StatusLine

        super().__init__(options)
        self.status_line = StatusLine(lambda: [Line(self._totals() if self._total else "Reading the tasks")])

    def _print_result(self, line: Line) -> None:
        self._print(line)

    def _print(self, line: Line) -> None:
        with suppress(OSError):  # the terminal may be gone
            self.status_line.print(line)


@contextmanager
def open_batch_progress(options: BatchOptions) -> Iterator[BatchProgress]:
    """Start the display that suits standard error."""
    if sys.stderr.isatty():
        progress = _TerminalBatchProgress(options)
        with progress.status_line:
            yield progress
    else:
        yield BatchProgress(options)
