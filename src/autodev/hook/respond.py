"""Answering one event of an agent's program. Whatever goes wrong, the answer lets the agent stop."""

from pathlib import Path

from autodev.core.errors import UsageError, to_user_error
from autodev.hook.protocol import PROMPT_EVENTS, STOP_EVENTS, HookAnswer, HookEvent
from autodev.hook.turn import Turn, TurnFolder
from autodev.store.store import Store
from autodev.workspace.git.repository import NoRepositoryError, find_repository

# Each message to the agent starts with this.
MESSAGE_PREFIX = "AutoDev ran the project's checks on a clean copy, with and without your changes."


def respond(content: bytes) -> str:
    """Return the answer to an event, both as JSON."""
    try:
        event = HookEvent.parse(content)
        return _answer(event, Store.from_environment()).as_json(event.name)
    except KeyboardInterrupt:
        return HookAnswer.nothing_verified("It was interrupted.").as_json()
    except Exception as error:
        return HookAnswer.nothing_verified(str(to_user_error(error))).as_json()


def _answer(event: HookEvent, store: Store) -> HookAnswer:
    saved = TurnFolder(store.hooks, event.session)
    if event.name in PROMPT_EVENTS:
        # Gemini CLI passes the hook's own message on as a prompt. A new turn would take the broken files as its base.
        turn = saved.load()
        if not (turn and turn.times_sent_back and MESSAGE_PREFIX in event.prompt):
            saved.forget()
            saved.record(Turn.of(_repository_of(event.folder), event.folder))
        return HookAnswer()
    if event.name not in STOP_EVENTS:
        return HookAnswer()

    turn = saved.load()
    if not turn:
        _repository_of(event.folder)  # outside a repository, its error is the better explanation
        return HookAnswer.nothing_verified("It has no record of the files at your prompt. Run `autodev verify`.")
    if turn.has_changed():
        from autodev.hook.stop import judge_turn  # slow to import, and most stops do not need it

        return judge_turn(turn, saved, store)
    if str(event.folder) != turn.folder:
        repository = _repository_of(event.folder)
        if str(repository) != turn.repository:
            return HookAnswer.nothing_verified(f"The agent moved to {repository}. Run `autodev verify` there.")
    return HookAnswer()


def _repository_of(folder: Path) -> Path:
    try:
        return find_repository(folder)
    except NoRepositoryError:
        raise UsageError(f"{folder} is not in a git working tree. Start the agent in one.") from None
