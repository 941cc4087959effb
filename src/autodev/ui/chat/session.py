"""What the user types, and what follows from it."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from autodev.conversation.controls import UserControls
from autodev.conversation.toolset import Command
from autodev.core.concurrency import cancel_once, shielded
from autodev.core.errors import AutoDevError, UsageError, to_user_error
from autodev.core.results import StopReason
from autodev.core.text import pluralize, suggestion
from autodev.runs.chat import ChatSession
from autodev.runs.request import RunRequest
from autodev.store.record import RunRecord
from autodev.store.store import Store
from autodev.ui.chat.results import evidence, whole_diff
from autodev.ui.chat.screen import Screen
from autodev.ui.chat.transcript import Transcript, at_most
from autodev.ui.cli import stored
from autodev.ui.render.terminal import Line

_HELP = """\
/diff      Show the patch
/evidence  Show the verdict and the checks
/apply     Merge the patch into your files
/undo      Take an applied patch out again
/discard   Drop the patch, and start afresh
/quit      Leave; so does Ctrl-D
Escape interrupts the running command, and Ctrl-C stops the run.
Alt-Enter adds a line. Up recalls what you typed."""
_YES, _NO, _ALWAYS = ("y", "yes"), ("n", "no"), ("a", "always")
_AGREED = "I agree to the plan. You can change the files now. Carry it out."
_DIFF_LINES = 200


class TerminalSession:
    def __init__(self, directory: Path, options: RunRequest, plan: bool, confirm: bool) -> None:
        self._plans = plan
        self._steering = UserControls(is_conversation=True, confirm=self._confirm if confirm else None)
        self._dialogue = ChatSession(directory, replace(options, controls=self._steering))
        self._actions: dict[str, Callable[[], None]] = {
            "diff": lambda: self._screen.show(*whole_diff(self._with_patch())),
            "evidence": lambda: self._screen.show(*evidence(self._with_patch(), self._screen.width)),
            "apply": self._apply,
            "undo": self._undo,
            "discard": self._discard,
            "help": lambda: self._screen.show(Line(_HELP)),
            "quit": (leave := asyncio.Event()).set,
        }
        (home := Store.from_environment().home).mkdir(0o700, parents=True, exist_ok=True)
        keys = {"escape": self._steering.interrupt, "c-c": self._control_c}
        self._screen = Screen(home / "history", (f"/{name}" for name in self._actions), keys)
        self._screen.status = self._status
        self._leave = leave
        self._turn: asyncio.Task[None] | None = None
        self._transcript: Transcript | None = None
        self._question: tuple[str, asyncio.Future[str]] | None = None
        self._has_plan = False

    async def converse(self) -> None:
        tasks = [asyncio.create_task(work) for work in (self._screen.serve(), self._listen(), self._leave.wait())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            cancel_once(self._turn)
            for task in tasks:
                task.cancel()
            await shielded(asyncio.gather(*tasks, *filter(None, [self._turn]), return_exceptions=True))
            if record := self._dialogue.undecided:
                self._screen.show(Line(f"The patch is kept. Take it: autodev apply {record.id}"))
            self._screen.flush()

    async def _listen(self) -> None:
        while True:
            text = await self._screen.entered.get()
            if text:
                self._screen.show(Line("> " + text.replace("\n", "\n  "), "bold"))
            try:
                self._take(text)
            except (AutoDevError, OSError) as error:
                self._screen.show(Line(str(to_user_error(error)), "red"))

    def _take(self, text: str) -> None:
        first, *more = text.lower().split() or [""]
        word = first.removeprefix("/")
        if first.startswith("/") and word.isalpha():
            if word not in self._actions:
                raise UsageError(f"There is no command {first}.{suggestion(word, self._actions)} /help lists them.")
            if more:
                raise UsageError(f"{first} takes nothing after it.")
            self._actions[word]()
        elif self._question and not self._question[1].done():
            self._question[1].set_result(text)
        elif self._turn:
            self._steering.messages += [text] * bool(text)
        elif word in self._actions and not more:
            self._actions[word]()
        elif self._has_plan and text.lower() in _NO:
            self._screen.show(Line("Nothing was changed. Say what the plan should be instead."))
        elif text:
            self._turn = asyncio.create_task(self._work(text, agrees=self._has_plan and text.lower() in _YES))

    async def _work(self, message: str, agrees: bool) -> None:
        self._steering.planning = self._plans and not (agrees or self._dialogue.undecided)
        self._transcript, self._has_plan = Transcript(self._screen, self._ask), False
        try:
            self._conclude(
                await self._dialogue.send(_AGREED if agrees else message, self._transcript, agrees_to_plan=agrees)
            )
        except asyncio.CancelledError:
            self._screen.show(Line("Stopped before it began.", "yellow"))
        except Exception as error:
            self._screen.show(Line(f"Error: {to_user_error(error)}", "red"))
        finally:
            self._turn = self._question = None
            if unsent := self._steering.take_messages():
                self._screen.draft = "\n".join([*unsent, self._screen.draft]).strip()

    def _conclude(self, record: RunRecord) -> None:
        ending, show = record.ending, self._screen.show
        if ending.report and ending.report != record.replies[-1].prose.strip():
            show(Line(ending.report))
        if record.tree_range:
            show(Line(""), *at_most(_DIFF_LINES, whole_diff(record)), Line(""), *evidence(record, self._screen.width))
        elif ending.stop_reason is StopReason.INTERRUPTED:
            show(Line("Stopped. A message makes it go on.", "yellow"))
        elif not self._steering.planning:
            show(Line("No file was changed.", "dim"))
        if ending.error:
            show(Line(f"Error: {ending.error}", "red"))
        if ending.stop_reason in (StopReason.COST_LIMIT, StopReason.TOKEN_LIMIT):
            show(Line(f"To raise it, leave and use `autodev resume {record.id}`. A new run has a new budget."))
        self._has_plan = self._steering.planning and ending.stop_reason is StopReason.FINISHED

    def _status(self) -> list[Line]:
        if self._question:
            hint = self._question[0]
        elif self._turn:
            waiting = len(self._steering.messages)
            hint = (
                f"{pluralize(waiting, 'message')} for the next step. " * bool(waiting)
                + "Esc kills a command, Ctrl-C stops"
            )
        elif self._has_plan:
            hint = "Carry out this plan? y, or say what to change"
        elif self._dialogue.undecided:
            hint = "/apply, /discard, /diff, or follow up"
        else:
            hint = "Say what to do. /help, or Ctrl-D to leave"
        meter = [Line(self._transcript.status(), "reverse")] if self._turn and self._transcript else []
        return [*meter, Line(hint, "" if self._turn and not self._question else "bold")]

    async def _answer(self, hint: str) -> str:
        self._question = (hint, answer := asyncio.Future[str]())
        draft, self._screen.draft = self._screen.draft, ""  # half a message is no answer
        try:
            return await answer
        finally:
            self._question, self._screen.draft = None, draft + self._screen.draft

    async def _ask(self, question: str) -> str:
        self._screen.show(Line(question, "blue"))
        return await self._answer("Your answer? Enter leaves it to the agent")

    async def _confirm(self, command: Command) -> bool:
        # All of it, as a line that is cut to fit could hide what it does.
        for name, value in command.arguments.items():
            text = value if isinstance(value, str) else json.dumps(value)
            self._screen.show(Line(f"     {name}: " + text.replace("\n", "\n       "), "yellow"))
        while not (answer := await self._answer("Run it? y, n, a for always, or say what to do instead")):
            pass
        if answer.lower() in _ALWAYS:
            self._steering.confirm = None
        elif answer.lower() not in (*_YES, *_NO):
            self._steering.messages.append(answer)
        return answer.lower() in (*_YES, *_ALWAYS)

    def _latest(self, fits: Callable[[RunRecord], object], otherwise: str) -> RunRecord:
        if self._turn:
            raise UsageError("The run is still going. Wait for it, or stop it with Ctrl-C.")
        if not (record := next(filter(fits, reversed(self._dialogue.records)), None)):
            raise UsageError(otherwise)
        return record

    def _with_patch(self) -> RunRecord:
        return self._latest(lambda record: record.tree_range, "There is no patch yet. Say what to do.")

    def _undecided(self) -> RunRecord:
        otherwise = "No patch is waiting. `autodev runs` lists the earlier ones, for `autodev apply`."
        return self._latest(lambda record: record is self._dialogue.undecided, otherwise)

    def _apply(self) -> None:
        with self._screen.aside():
            stored.apply(self._undecided())

    def _undo(self) -> None:
        with self._screen.aside():
            stored.undo(self._latest(lambda record: record.directory.journal.exists(), "No patch is applied."))

    def _discard(self) -> None:
        self._undecided()
        self._dialogue.discard()
        self._screen.show(Line("Discarded. Your files are as they were."))

    def _control_c(self) -> None:
        if self._turn:
            cancel_once(self._turn)
        elif self._screen.draft:
            self._screen.draft = ""
        else:
            self._leave.set()
