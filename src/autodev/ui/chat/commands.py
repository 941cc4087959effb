"""The chat's slash commands."""

from collections.abc import Callable
from itertools import islice

from autodev.core.errors import UsageError
from autodev.core.escaping import one_line
from autodev.core.text import join_limited, suggestion
from autodev.core.titles import title_of
from autodev.runs.chat import ChatSession
from autodev.store.apply import RebaseNeededError
from autodev.store.record import RunRecord
from autodev.ui.chat.screen import Screen
from autodev.ui.chat.transcript import diff_lines, recap_lines, verdict_and_evidence
from autodev.ui.cli import stored
from autodev.ui.cli.listing import run_as_row
from autodev.ui.render.terminal import Line

_HELP = """\
/diff          Show the patch
/evidence      Show the verdict and the checks
/apply         Merge the patch into your files
/undo          Take an applied patch out again
/rebase        Move the patch onto your files as they are, and check it again
/discard       Drop the patch, and start afresh
/model [NAME]  Show the model, or change it
/resume [RUN]  List the earlier runs, or go on with one
/quit          Leave; so does Ctrl-D
@ completes a file's name. Tab takes the next match.
Escape interrupts the running command, and Ctrl-C stops the run.
Alt-Enter adds a line. Up recalls what you typed."""
_MAX_RUNS_LISTED = 9


class SlashCommands:
    """Carries out the commands. Two of them end with an offer, which the user's next line may take up."""

    def __init__(
        self,
        chat: ChatSession,
        screen: Screen,
        *,
        is_busy: Callable[[], bool],
        start_rebase: Callable[[], None],
        leave: Callable[[], None],
    ) -> None:
        self.offers_rebase = False
        self.offered_runs: dict[str, str] = {}  # each id, by its number in the list
        self._chat = chat
        self._screen = screen
        self._is_busy = is_busy
        self._start_rebase = start_rebase
        self._without_argument: dict[str, Callable[[], None]] = {
            "diff": self._show_diff,
            "evidence": self._show_evidence,
            "apply": self._apply,
            "undo": self._undo,
            "rebase": self._rebase,
            "discard": self._discard,
            "model": self._show_model,
            "resume": self._list_runs,
            "help": lambda: screen.show(*map(Line, _HELP.split("\n"))),
            "quit": leave,
        }
        self._with_argument: dict[str, Callable[[str], None]] = {"model": self._set_model, "resume": self._resume}

    @property
    def names(self) -> list[str]:
        return list(self._without_argument)

    def run(self, name: str, argument: str = "") -> None:
        """Carry out a command, or raise a `UsageError` that says what is wrong with it."""
        if name not in self._without_argument:
            raise UsageError(f"There is no command /{name}.{suggestion(name, self.names)} /help lists them.")
        if not argument:
            self._without_argument[name]()
        elif name not in self._with_argument:
            raise UsageError(f"/{name} takes nothing after it.")
        elif len(argument.split()) > 1:
            raise UsageError(f"/{name} takes one word after it. /help shows which.")
        else:
            self._with_argument[name](argument)

    def withdraw_offers(self) -> None:
        self.offers_rebase = False
        self.offered_runs = {}

    def _show_diff(self) -> None:
        self._screen.show(*diff_lines(self._latest_with_patch().patch()))

    def _show_evidence(self) -> None:
        self._screen.show(*verdict_and_evidence(self._latest_with_patch(), self._screen.width))

    def _apply(self) -> None:
        try:
            with self._screen.prompt_hidden():
                stored.apply(self._require_work_to_apply())
        except RebaseNeededError as error:
            self._screen.show(Line(error.problem, "red"))
            self.offers_rebase = True

    def _undo(self) -> None:
        record = self._latest(lambda record: record.directory.journal.exists(), error="No patch is applied.")
        with self._screen.prompt_hidden():
            stored.undo(record)

    def _rebase(self) -> None:
        self._require_undecided()
        self._start_rebase()

    def _discard(self) -> None:
        self._require_undecided()
        self._chat.discard()
        self._screen.show(Line("Discarded. Your files are as they were."))

    def _show_model(self) -> None:
        models = join_limited(self._chat.next_settings().models)
        self._screen.show(Line(f"The model is {models}. To change it: /model PROVIDER:NAME"))

    def _set_model(self, name: str) -> None:
        self._require_idle()
        self._chat.set_model(name)
        self._screen.show(Line(f"From your next message on, the model is {name}."))
        if others := [model for model in self._chat.next_settings().models if model != name]:
            self._screen.show(Line(f"The rules also name {join_limited(others)}, and that stays."))

    def _list_runs(self) -> None:
        self._require_idle()
        runs = self._chat.request.store.runs(self._chat.repository)
        with_agents = ((run, started) for run, started in runs if started.get("kind", "run") == "run")
        for number, (run, started) in enumerate(islice(with_agents, _MAX_RUNS_LISTED), 1):
            verdict = run_as_row(run, started)["verdict"]
            self._screen.show(Line(f"{number}  {run.id}  {verdict:11}{title_of(started['objective'])}", clip=True))
            self.offered_runs[str(number)] = run.id
        if not self.offered_runs:
            raise UsageError("This repository has no runs yet. Say what to do.")

    def _resume(self, name: str) -> None:
        self._require_idle()
        waiting = self._chat.undecided
        record = self._chat.switch_to(name)
        if waiting and waiting.id != record.id:
            self._screen.show(Line(f"The patch that was waiting is kept. To go back to it: /resume {waiting.id}"))
        self._screen.show(Line(f"Run {record.id}: {one_line(title_of(record.started.objective))}", "bold"))
        self._screen.show(*recap_lines(record, self._screen.width))

    def _latest_with_patch(self) -> RunRecord:
        return self._latest(lambda record: bool(record.tree_range), error="There is no patch yet. Say what to do.")

    def _require_undecided(self) -> RunRecord:
        """Return the run whose patch is neither applied nor discarded, or raise an error."""
        error = "No patch is waiting. /resume lists the earlier runs."
        return self._latest(lambda record: record is self._chat.undecided, error)

    def _require_work_to_apply(self) -> RunRecord:
        """Return the latest run if it has gone on since it was applied, and otherwise the undecided one."""
        self._require_idle()
        records = self._chat.records
        if records and records[-1].has_changed_since_apply:
            return records[-1]
        return self._require_undecided()

    def _latest(self, matches: Callable[[RunRecord], bool], error: str) -> RunRecord:
        """Return the chat's latest run that matches. If none does, raise a `UsageError` with the message `error`."""
        self._require_idle()
        for record in reversed(self._chat.records):
            if matches(record):
                return record
        raise UsageError(error)

    def _require_idle(self) -> None:
        if self._is_busy():
            raise UsageError("The run is still going. Wait for it, or stop it with Ctrl-C.")
