"""The Python interface, which `autodev` exports. docs/python.md describes it."""

import asyncio
import inspect
import json
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial, update_wrapper, wraps
from pathlib import Path
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, overload

from pydantic import ConfigDict, Field, NonNegativeFloat, TypeAdapter, ValidationError

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import UsageError, to_user_error
from autodev.core.events import Event
from autodev.core.messages import Usage
from autodev.core.results import AttemptRank, Evidence, StopReason, Verdict, exit_code
from autodev.core.settings import TokenPrices
from autodev.github.issues import expand_issue_url
from autodev.runs.attempts import run_attempts
from autodev.runs.request import CustomTool, Observer, RunRequest, clean_message
from autodev.runs.start import run as start
from autodev.store.log_file import as_line, read_log
from autodev.store.record import RunRecord
from autodev.store.store import Store
from autodev.tools.python_tool import tool_from

P = ParamSpec("P")
T = TypeVar("T")
OnEvent = Callable[[dict[str, Any]], object]
_Count = Annotated[int, Field(ge=1, le=10**12)]
_Amount = Annotated[float, Field(gt=0, lt=1e12)] | None
_KINDS: dict[str, Any] = {
    **dict.fromkeys(("model", "base_url", "preset", "sandbox", "image"), str | None),
    **dict.fromkeys(("max_steps", "max_tokens"), _Count | None),
    **dict.fromkeys(("max_cost", "max_minutes"), _Amount),
    "objective": str,
    "price": tuple[NonNegativeFloat, NonNegativeFloat] | None,
    "attempts": _Count,
    "checks": tuple[str, ...],
    "repo": Path,
    "config": Path | None,
}


@dataclass(frozen=True)
class Result:
    """The fields of `autodev run --json`."""

    run_id: str
    verdict: Verdict
    summary: str
    stop_reason: StopReason
    error: str | None
    report: str
    patch: str
    files: list[str]
    steps: int
    usage: Usage
    cost_usd: float | None
    attempts: list[AttemptRank]
    evidence: Evidence

    @property
    def exit_code(self) -> int:
        return exit_code(self.stop_reason, self.verdict)

    def as_json(self) -> dict[str, Any]:
        return dict(json.loads(json.dumps(asdict(self))))

    def apply(self) -> list[str]:
        """Merge the patch into the repository's files, whatever the verdict. Returns the paths that changed."""
        stored = Store().find(self.run_id)
        return list(RunRecord(stored, read_log(stored.log)).apply())


class Tool(Generic[P, T]):
    """A function that agents can call. It can still be called as before."""

    def __init__(self, function: Callable[P, T], agents: Sequence[str] | None = None) -> None:
        update_wrapper(self, function)
        self._function = function
        self._grant = CustomTool(
            tool_from(function), agents if agents is None else _checked("checks", agents, "agents")
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._function(*args, **kwargs)


@overload
def tool(function: Callable[P, T], /) -> Tool[P, T]: ...
@overload
def tool(*, agents: Sequence[str]) -> Callable[[Callable[P, T]], Tool[P, T]]: ...
def tool(function: Callable[P, T] | None = None, /, *, agents: Sequence[str] | None = None) -> Any:
    """Make a tool of a function, from its name, docstring and types. It runs outside the sandbox."""
    return Tool(function, agents) if function else partial(Tool, agents=agents)


async def arun(
    objective: str,
    *,
    repo: str | Path = ".",
    model: str | None = None,
    base_url: str | None = None,
    checks: Sequence[str] = (),
    preset: str | None = None,
    config: str | Path | None = None,
    sandbox: str | None = None,
    image: str | None = None,
    attempts: int = 1,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    price: tuple[float, float] | None = None,
    tools: Sequence[Tool[..., Any]] = (),
    on_event: OnEvent | None = None,
) -> Result:
    """Work on `objective` in a private copy of `repo`. It raises `AutoDevError` only if the run cannot begin."""
    checked = {name: _checked(name, value) for name, value in dict(locals()).items() if name in _KINDS}
    directory, text, rules, count = (checked.pop(name) for name in ("repo", "objective", "config", "attempts"))
    if not (text := clean_message(text, "objective")):
        raise UsageError("The objective is empty. Say what to do.")
    if not isinstance(tools, Sequence) or not all(isinstance(each, Tool) for each in tools):
        raise UsageError("tools must be a list of tools. Decorate each function with @autodev.tool.")
    if on_event and (not callable(on_event) or inspect.iscoroutinefunction(on_event)):
        raise UsageError("on_event must be a plain function. For async code, pass a queue's put_nowait.")
    if rates := checked["price"]:
        checked["price"] = TokenPrices(rates[0], rates[1], rates[0], rates[0])
    given = {name: value for name, value in checked.items() if value not in (None, ())}
    text = await run_in_thread(expand_issue_url, text, directory)
    options = RunRequest(text, given=given, config=rules, functions=tuple(each._grant for each in tools))
    listener = _Listener(on_event, asyncio.Future())
    work = run_attempts(directory, options, count, (), listener) if count > 1 else start(directory, options, listener)
    try:
        record = await _unless_failing(work, listener.failure)
    except OSError as error:
        raise to_user_error(error) from None
    return TypeAdapter(Result).validate_python(await run_in_thread(record.as_json))


def _blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(function, assigned=("__module__", "__doc__"))
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with suppress(RuntimeError):
            asyncio.get_running_loop()
            raise UsageError("An event loop is running, as in a notebook. Use: await autodev.arun(...)")
        return asyncio.run(function(*args, **kwargs))

    return run


run = _blocking(arun)


def _checked(kind: str, value: object, name: str = "") -> Any:
    try:
        return TypeAdapter(_KINDS[kind], config=ConfigDict(allow_inf_nan=False)).validate_python(value)
    except ValidationError as error:
        wanted = error.errors()[0]["msg"].replace("Input", "It").replace("a valid tuple", "a list")
        raise UsageError(f"{name or kind} cannot be {value!r:.100}. {wanted}.") from None


async def _unless_failing(work: Coroutine[Any, Any, RunRecord], failure: asyncio.Future[Exception]) -> RunRecord:
    """A run takes cancellation as a reason to stop and save. The caller's own must still reach them."""
    task = asyncio.create_task(work)
    try:
        waits: list[asyncio.Future[Any]] = [task, failure]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        task.cancel()
        await asyncio.wait([task])
    if failure.done():
        raise failure.result()
    return task.result()


@dataclass
class _Listener(Observer):
    on_event: OnEvent | None
    failure: asyncio.Future[Exception]
    attempt: int = 0

    def event(self, event: Event) -> None:
        if self.on_event and not self.failure.done():
            try:
                self.on_event(json.loads(as_line(event, attempt=self.attempt) if self.attempt else as_line(event)))
            except Exception as error:
                self.failure.set_result(error)

    def of_attempt(self, number: int) -> Observer:
        return _Listener(self.on_event, self.failure, number)
