"""`autodev chat`: reading what the user types, and acting on it."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from autodev.conversation.controls import UserControls
from autodev.conversation.toolset import Command
from autodev.core.concurrency import cancel_once, run_in_thread, shielded
from autodev.core.errors import AutoDevError, UsageError, to_user_error
from autodev.core.results import StopReason
from autodev.core.text import pluralize
from autodev.runs.chat import ChatSession
from autodev.runs.request import RunRequest
from autodev.runs.settings import layered_settings, with_model
from autodev.store.apply import changed_since_verdict, describe_later_edits
from autodev.store.record import RunRecord
from autodev.ui.chat.commands import SlashCommands
from autodev.ui.chat.completion import ChatCompleter
from autodev.ui.chat.markdown import render_reply
from autodev.ui.chat.screen import Screen
from autodev.ui.chat.transcript import Transcript, diff_lines, limit_lines, verdict_and_evidence
from autodev.ui.cli.launch import request_from_flags, run_until_signal
from autodev.ui.render.events import INDENT, report_not_yet_shown
from autodev.ui.render.terminal import Line, print_line, quoted
from autodev.verification.accept_flags import patterns_to_accept
from autodev.workspace.git.repository import find_project

_YES = ("y", "yes")
_NO = ("n", "no")
_ALWAYS = ("a", "always")
_PLAN_AGREED = "I agree to the plan. You can change the files now. Carry it out."
_TESTS_MUST_STAY = "I do not want those tests to change. Restore them, and make the source pass them."
_MAX_DIFF_LINES = 200
_Work = Callable[[Transcript], Awaitable[RunRecord]]


def chat(directory: Path, plan: bool, confirm: bool, flags: dict[str, Any]) -> None:
    """Chat in this terminal until the user leaves."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError('A conversation needs a terminal. From a script, use: autodev run "OBJECTIVE"')
    request = request_from_flags(flags)
    repository = find_project(directory)
    # A missing key or a wrong rule shows now, and not after the user has typed an objective. The run gives the notices.
    settings = layered_settings(repository, request, notice=lambda _: None)
    settings = with_model(settings, notice=lambda _: None)
    print_line(f"AutoDev in {repository}, with {settings.model}", "bold")
    print_line("It works on a private copy. Your files change only at /apply.", "dim")

    async def run_session() -> None:
        await TerminalSession(directory, request, plan, confirm).run()

    run_until_signal(run_session())


@dataclass(frozen=True)
class _PendingQuestion:
    """A question that the next line from the user will answer."""

    hint: str  # shown above the prompt
    answer: asyncio.Future[str]


class TerminalSession:
    """A chat in a terminal. A turn is the agent's work on one message, and the prompt stays open during it."""

    def __init__(self, directory: Path, request: RunRequest, plan: bool, confirm: bool) -> None:
        self._wants_plans = plan
        self._controls = UserControls(is_conversation=True, confirm=self._confirm if confirm else None)
        self._chat = ChatSession(directory, replace(request, controls=self._controls))
        self._store = request.store
        self._quit = asyncio.Event()
        self._turn: asyncio.Task[None] | None = None
        self._transcript: Transcript | None = None
        self._question: _PendingQuestion | None = None
        self._run_with_plan: RunRecord | None = None
        self._store.home.mkdir(0o700, parents=True, exist_ok=True)
        self._screen: Screen = Screen(
            history=self._store.home / "history",
            keys={"escape": self._controls.interrupt, "c-c": self._on_control_c},
            status=self._status_lines,
        )
        self._commands = SlashCommands(
            self._chat,
            self._screen,
            is_busy=lambda: self._turn is not None,
            start_rebase=lambda: self._start_turn(self._chat.rebase),
            leave=self._quit.set,
        )
        self._completer = ChatCompleter((f"/{name}" for name in self._commands.names), self._chat.files)
        self._screen.complete_with(self._completer)

    async def run(self) -> None:
        """Serve the user until they leave. A turn that is under way is then stopped and saved."""
        tasks: list[asyncio.Task[Any]] = [
            asyncio.create_task(self._screen.serve()),
            asyncio.create_task(self._read_input()),
            asyncio.create_task(self._quit.wait()),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            if self._turn:
                cancel_once(self._turn)
                tasks.append(self._turn)
            await shielded(asyncio.gather(*tasks, return_exceptions=True))
            if record := self._chat.undecided:
                self._screen.show(Line(f"The patch is kept. Take it: autodev apply {record.id}"))
            self._screen.flush()

    # What the user types.

    async def _read_input(self) -> None:
        while True:
            text = await self._screen.entered.get()
            self._completer.forget_files()
            if text:
                self._screen.show(Line(f"> {text}", "bold"))
            try:
                self._handle_input(text)
            except (AutoDevError, OSError) as error:
                self._screen.show(Line(str(to_user_error(error)), "red"))

    def _handle_input(self, text: str) -> None:
        """Take a line as a slash command, an answer, a message for the running turn, or the start of a new turn."""
        first_word, *rest = text.split(maxsplit=1) or [""]
        name = first_word.lower().removeprefix("/")
        offers_rebase = self._commands.offers_rebase
        offered_runs = self._commands.offered_runs
        self._commands.withdraw_offers()
        if first_word.startswith("/") and name.isalpha():
            self._commands.run(name, *rest)
        elif self._question and not self._question.answer.done():
            self._question.answer.set_result(text)
        elif not text:
            return
        elif self._turn:
            self._controls.messages.append(text)
        elif name in self._commands.names and not rest:
            self._commands.run(name)
        elif offered_runs and text.isdecimal():
            if text not in offered_runs:
                raise UsageError(f"The list has no number {text}. /resume shows it again.")
            self._commands.run("resume", offered_runs[text])
        elif offers_rebase and text.lower() in _YES:
            self._commands.run("rebase")
        elif offers_rebase and text.lower() in _NO:
            self._screen.show(Line("The patch is kept as it is."))
        else:
            self._handle_message(text)

    def _handle_message(self, text: str) -> None:
        """Start a turn. A yes or a no may answer the question with which the last turn ended."""
        tests = self._tests_to_accept()
        if self._plan_is_waiting and text.lower() in _NO:
            self._screen.show(Line("Nothing was changed. Say what the plan should be instead."))
        elif tests and text.lower() in _YES:
            self._start_turn(partial(self._chat.accept_changed_tests, tests), shows_patch=False)
        elif tests and text.lower() in _NO:
            self._start_turn(partial(self._chat.send, _TESTS_MUST_STAY))
        elif self._plan_is_waiting and text.lower() in _YES:
            self._start_turn(partial(self._chat.send, _PLAN_AGREED, agrees_to_plan=True), agrees_to_plan=True)
        else:
            self._start_turn(partial(self._chat.send, text))

    def _on_control_c(self) -> None:
        if self._turn:
            cancel_once(self._turn)
        elif self._screen.draft:
            self._screen.draft = ""
        else:
            self._quit.set()

    # A turn.

    def _start_turn(self, work: _Work, *, agrees_to_plan: bool = False, shows_patch: bool = True) -> None:
        self._controls.planning = self._wants_plans and not agrees_to_plan and not self._chat.undecided
        self._turn = asyncio.create_task(self._run_turn(work, shows_patch))

    async def _run_turn(self, work: _Work, shows_patch: bool) -> None:
        self._transcript = Transcript(self._screen, self._store, self._ask)
        self._run_with_plan = None
        try:
            record = await work(self._transcript)
            later_edits = await self._later_edits()
            if shows_patch:
                self._show_result(record)
            else:
                self._screen.show(Line(""), *verdict_and_evidence(record, self._screen.width))
            if self._controls.planning and record.ending.stop_reason is StopReason.FINISHED:
                self._run_with_plan = record
            if later_edits:
                self._screen.show(Line(f"{describe_later_edits(later_edits)} /rebase brings them in.", "yellow"))
        except asyncio.CancelledError:
            self._screen.show(Line("Stopped before it began.", "yellow"))
        except Exception as error:
            self._screen.show(Line(f"Error: {to_user_error(error)}", "red"))
        finally:
            self._transcript.end_reply()
            self._turn = None
            self._question = None
            # Messages that came too late for the last step go back into the prompt.
            if unsent := self._controls.take_messages():
                self._screen.draft = "\n".join([*unsent, self._screen.draft]).strip()

    def _show_result(self, record: RunRecord) -> None:
        ending = record.ending
        show = self._screen.show
        if report := report_not_yet_shown(record):
            show(*render_reply(report, self._screen.width))
        if record.tree_range:
            show(Line(""), *limit_lines(diff_lines(record.patch()), _MAX_DIFF_LINES))
            show(Line(""), *verdict_and_evidence(record, self._screen.width))
        elif ending.stop_reason is StopReason.INTERRUPTED:
            show(Line("Stopped. A message makes it go on.", "yellow"))
        elif record.rebases:
            step = record.rebases[-1].step
            text = f"Nothing is left of the patch. To get it as it was before the rebase: autodev rewind {record.id}"
            show(Line(f"{text} --to {step}", "yellow"))
        elif not self._controls.planning:
            show(Line("No file was changed.", "dim"))
        if ending.error:
            show(Line(f"Error: {ending.error}", "red"))
        if ending.stop_reason in (StopReason.COST_LIMIT, StopReason.TOKEN_LIMIT):
            show(Line(f"To raise it, leave and use `autodev resume {record.id}`. A new run has a new budget."))

    async def _later_edits(self) -> list[str]:
        """Return the files that the user has changed since the waiting patch's run copied them."""
        if record := self._chat.undecided:
            with suppress(asyncio.CancelledError):  # the turn's work is done, so Ctrl-C has nothing left to stop
                return await run_in_thread(changed_since_verdict, record)
        return []

    def _status_lines(self) -> list[Line]:
        """Return the lines above the prompt: what the turn is doing, and what the user can do."""
        if self._turn and self._transcript:
            return [Line(self._transcript.status(), "reverse"), self._hint()]
        return [self._hint()]

    def _hint(self) -> Line:
        if self._question:
            return Line(self._question.hint, "bold")
        if self._turn:
            keys = "Esc kills a command, Ctrl-C stops"
            if waiting := len(self._controls.messages):
                return Line(f"{pluralize(waiting, 'message')} for the next step. {keys}")
            return Line(keys)
        if self._commands.offered_runs:
            return Line("Which run? Its number, or Enter for none", "bold")
        if self._commands.offers_rebase:
            return Line("Have the agent merge it with your changes? y or n", "bold")
        if self._plan_is_waiting:
            return Line("Carry out this plan? y, or say what to change", "bold")
        if self._tests_to_accept():
            return Line("Are the changed tests right? y, n, or follow up", "bold")
        if self._chat.undecided:
            return Line("/apply, /discard, /diff, or follow up", "bold")
        return Line("Say what to do. /help, or Ctrl-D to leave", "bold")

    # Questions to the user.

    @property
    def _plan_is_waiting(self) -> bool:
        """Whether the latest run ended with a plan. After `/resume`, the latest run is another."""
        return bool(self._chat.records) and self._chat.records[-1] is self._run_with_plan

    def _tests_to_accept(self) -> list[str]:
        """Return the patterns for the tests that the waiting patch rewrites, and that the user could accept."""
        record = self._chat.undecided
        if not record or record.ending.stop_reason is not StopReason.FINISHED:
            return []
        return patterns_to_accept(record.ending.judgement.evidence)

    async def _ask(self, question: str, hint: str) -> str:
        self._screen.show(quoted(question, "blue"))
        return await self._wait_for_answer(hint)

    async def _confirm(self, command: Command) -> bool:
        """Ask whether a command may run. Any answer but yes, no or always declines it, and goes to the agent."""
        # Every argument is shown whole, as a line that is cut to fit could hide what the command does.
        for name, value in command.arguments.items():
            text = value if isinstance(value, str) else json.dumps(value)
            self._screen.show(Line(f"{INDENT}{name}: {text}", "yellow"))
        answer = ""
        while not answer:
            answer = await self._wait_for_answer("Run it? y, n, a for always, or say what to do instead")
        if answer.lower() in _ALWAYS:
            self._controls.confirm = None
            return True
        if answer.lower() in _YES:
            return True
        if answer.lower() not in _NO:
            self._controls.messages.append(answer)
        return False

    async def _wait_for_answer(self, hint: str) -> str:
        """Return the next line that the user enters. A half-typed message is no answer, so it is put aside."""
        self._question = _PendingQuestion(hint, asyncio.Future())
        draft = self._screen.draft
        self._screen.draft = ""
        try:
            return await self._question.answer
        finally:
            self._question = None
            self._screen.draft = draft + self._screen.draft
