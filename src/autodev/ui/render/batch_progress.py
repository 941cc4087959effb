"""Showing a batch as it goes, on standard error: each result, the pass rate, the cost and the time left."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from autodev.batch.dispatch import BatchOptions
from autodev.batch.folder import ResultsFolder
from autodev.batch.results import JobResult, Variant
from autodev.core.text import dollars, pluralize
from autodev.core.usage import UsageTracker
from autodev.ui.render.events import clock
from autodev.ui.render.terminal import Line, escape_controls, print_lines

_COLOURS = {"passed": "green", "failed": "", "stopped": "dim"}


def first_line(text: str, most: int) -> str:
    line = " ".join(text.strip().partition("\n")[0][: 2 * most].split())
    return line if len(line) <= most else f"{line[: most - 3]}..."


class BatchProgress:
    def __init__(self, scale: BatchOptions) -> None:
        self._scale = scale
        self._spending = UsageTracker()
        self._main: Variant = "agent"
        self._total = self._done = self._done_before = self._tried = self._passed = 0
        self._started = time.monotonic()
        self._notes: set[str] = set()

    def note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            self._print(Line(text))

    def begin(self, ledger: ResultsFolder, main: Variant, results: Iterable[JobResult]) -> None:
        self._spending, self._main = ledger.spending, main
        for result in results:
            self._total += 1
            if result.is_final:
                self._count(result)
        self._started, self._done_before = time.monotonic(), self._done
        earlier = f" {self._done:,} are done already; another --out would start afresh." * bool(self._done)
        self.note(f"{pluralize(self._total, 'job')}, with results in {ledger.folder}.{earlier}")
        if main == "agent" and not (self._scale.max_cost or self._scale.max_tokens) and self._done < self._total:
            self.note("There is no budget for the whole, only each task's own. --max-cost or --max-tokens sets one.")

    def finished(self, result: JobResult) -> None:
        self._count(result)
        arm = "" if result.arm == "agent" else f" ({result.arm.replace('_', '-')})"
        why = "" if result.is_final else f": {first_line(result.reason, 100)}"
        text = f"{first_line(result.task, 60)}{arm} {result.status}{why}"
        self._show_result(Line(text, _COLOURS.get(result.status, "yellow")))

    def _count(self, result: JobResult) -> None:
        self._done += result.status != "stopped"
        if result.arm == self._main and result.status != "stopped":
            self._tried += 1
            self._passed += result.status == "passed"

    def meter(self) -> str:
        spending, parts = self._spending, [f"{self._done:,}/{self._total:,}"]
        parts += [f"{self._passed / self._tried:.0%} pass"] if self._tried else []
        parts += [f"{spending.usage.tokens:,} tokens" if spending.cost_usd is None else dollars(spending.cost_usd)]
        if (fresh := self._done - self._done_before) and (left := self._total - self._done):
            parts.append(f"{clock((time.monotonic() - self._started) / fresh * left)} left")
        return ", ".join(parts)

    def _show_result(self, line: Line) -> None:
        self._print(line._replace(text=f"[{self.meter()}] {line.text}"))

    def _print(self, line: Line) -> None:
        print_lines([line], err=True)


class _OnTerminal(BatchProgress):
    """The meter has a line of its own, at the bottom."""

    def __init__(self, scale: BatchOptions) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        super().__init__(scale)
        spinner = Spinner("line")

        def status() -> Spinner:
            spinner.update(text=self.meter() if self._total else "Reading the tasks")
            return spinner

        self.display = Live(console=Console(stderr=True), get_renderable=status, transient=True, redirect_stdout=False)

    def _show_result(self, line: Line) -> None:
        self._print(line)

    def _print(self, line: Line) -> None:
        with suppress(OSError):  # the terminal may be gone
            self.display.console.print(
                escape_controls(line.text), style=line.style, markup=False, emoji=False, highlight=False
            )


@contextmanager
def open_batch_progress(scale: BatchOptions) -> Iterator[BatchProgress]:
    with ExitStack() as stack:
        if not sys.stderr.isatty():
            yield BatchProgress(scale)
        else:
            stack.enter_context((progress := _OnTerminal(scale)).display)
            yield progress
