"""The Python interface, which `autodev` exports. docs/python.md describes it."""

import asyncio
import inspect
import json
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial, update_wrapper, wraps
from pathlib import Path
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, overload

from pydantic import ConfigDict, Field, NonNegativeFloat, TypeAdapter, ValidationError

from autodev.config.schema import Count, number_type
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import UsageError, to_user_error
from autodev.core.events import Event
from autodev.core.messages import Usage
from autodev.core.results import AttemptRank, Evidence, StopReason, Verdict, exit_code
from autodev.core.settings import OPTIONS, TokenPrices
from autodev.github.issues import expand_issue_url
from autodev.runs.attempts import run_attempts
from autodev.runs.request import CustomTool, Observer, RunRequest, clean_message
from autodev.runs.resume import resume as resume_run
from autodev.runs.start import run as start_run
from autodev.runs.verify import PatchFile, find_change, verify_change
from autodev.store.apply import apply_run, with_acceptance_tests
from autodev.store.log_file import as_line
from autodev.store.record import RunRecord
from autodev.store.store import Store
from autodev.tools.python_tool import tool_from

P = ParamSpec("P")
T = TypeVar("T")
OnEvent = Callable[[dict[str, Any]], object]


@dataclass(frozen=True)
class Result:
    """The result of a run. Its fields are the keys of `autodev run --json`."""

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

    def apply(self, *, with_acceptance: bool = False) -> list[str]:
        """Merge the patch into the repository's files, whatever the verdict. Return the paths that changed."""
        record = RunRecord.load(Store.from_environment().find(self.run_id))
        return list(apply_run(with_acceptance_tests(record) if with_acceptance else record))


class Tool(Generic[P, T]):
    """A function that agents can call. It can still be called as before."""

    def __init__(self, function: Callable[P, T], agents: Sequence[str] | None = None) -> None:
        update_wrapper(self, function)
        self._function = function
        self._custom_tool = CustomTool(tool_from(function), _validate("agents", agents, tuple[str, ...] | None))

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
    expect_change: Sequence[str] = (),
    check_budget: int | None = None,
    acceptance: bool | None = None,
    acceptance_model: str | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    sandbox: str | None = None,
    image: str | None = None,
    attempts: int = 1,
    price: tuple[float, float] | None = None,
    tools: Sequence[Tool[..., Any]] = (),
    on_event: OnEvent | None = None,
    **limits: float | None,
) -> Result:
    """Work on `objective` in a private copy of `repo`. It raises `AutoDevError` only if the run cannot begin.

    `limits` are named as their flags are: `max_steps`, `max_minutes`, `max_tokens` and `max_cost`.
    """
    texts = {
        "model": model,
        "acceptance_model": acceptance_model,
        "base_url": base_url,
        "preset": preset,
        "sandbox": sandbox,
        "image": image,
    }
    lists = {"checks": checks, "expect_change": expect_change}
    overrides = _overrides(texts, lists, limits | {"check_budget": check_budget}, price=price, acceptance=acceptance)
    folder = _validate("repo", repo, Path)
    rules = _validate("config", config, Path | None)
    attempts = _validate("attempts", attempts, Count)
    objective = clean_message(_validate("objective", objective, str), "objective")
    if not objective:
        raise UsageError("The objective is empty. Say what to do.")
    custom_tools = _custom_tools(tools)
    observer = _observer_for(on_event)

    objective = await run_in_thread(expand_issue_url, objective, folder)
    request = RunRequest(objective, overrides=overrides, config=rules, custom_tools=custom_tools)
    if attempts > 1:
        work = run_attempts(folder, request, attempts, (), observer)
    else:
        work = start_run(folder, request, observer)
    return await _result_of(work, observer)


async def averify(
    base: str | None = None,
    *,
    repo: str | Path = ".",
    patch: str | Path | None = None,
    run: str | None = None,
    objective: str = "",
    checks: Sequence[str] = (),
    expect_change: Sequence[str] = (),
    check_budget: int | None = None,
    acceptance: bool | None = None,
    acceptance_model: str | None = None,
    base_url: str | None = None,
    config: str | Path | None = None,
    sandbox: str | None = None,
    image: str | None = None,
    on_event: OnEvent | None = None,
) -> Result:
    """Judge the changes in `repo` since `base`, or the file `patch`, or a stored `run`.

    A model is called only with `acceptance`. It raises `AutoDevError` only if there is nothing that it could
    judge, as for a patch that does not apply.
    """
    lists = {"checks": checks, "expect_change": expect_change}
    texts = {"acceptance_model": acceptance_model, "base_url": base_url, "sandbox": sandbox, "image": image}
    overrides = _overrides(texts, lists, limits={"check_budget": check_budget}, acceptance=acceptance)
    objective = clean_message(_validate("objective", objective, str), "objective")
    request = RunRequest(objective, overrides=overrides, config=_validate("config", config, Path | None))
    observer = _observer_for(on_event)
    patch_path = _validate("patch", patch, Path | None)
    find = partial(
        find_change,
        _validate("repo", repo, Path),
        request.store,
        base=_validate("base", base, str | None),
        patch=await run_in_thread(PatchFile.read, patch_path) if patch_path else None,
        run=_validate("run", run, str | None),
    )

    async def work() -> RunRecord:
        return await verify_change(await run_in_thread(find), request, observer, someone_waits=False)

    return await _result_of(work(), observer)


async def aresume(
    run: str,
    message: str = "",
    *,
    rebase: bool = False,
    model: str | None = None,
    base_url: str | None = None,
    checks: Sequence[str] = (),
    expect_change: Sequence[str] = (),
    tools: Sequence[Tool[..., Any]] = (),
    on_event: OnEvent | None = None,
    **limits: float | None,
) -> Result:
    """Go on with the stored run whose id is `run`, or follow it up with `message`.

    With `rebase`, it first moves onto the repository's files as they are. It keeps its settings, apart from those that
    are given here. This raises `AutoDevError` only if the run cannot go on.
    """
    texts = {"model": model, "base_url": base_url}
    lists = {"checks": checks, "expect_change": expect_change}
    request = RunRequest(
        clean_message(_validate("message", message, str), "message"),
        overrides=_overrides(texts, lists, limits),
        rebase=_validate("rebase", rebase, bool),
        custom_tools=_custom_tools(tools),
    )
    observer = _observer_for(on_event)
    directory = request.store.find(_validate("run", run, Annotated[str, Field(min_length=1)]))
    return await _result_of(resume_run(directory, request, observer), observer)


def _custom_tools(tools: Sequence[Tool[..., Any]]) -> tuple[CustomTool, ...]:
    if not isinstance(tools, Sequence) or not all(isinstance(each, Tool) for each in tools):
        raise UsageError("tools must be a list of tools. Decorate each function with @autodev.tool.")
    return tuple(each._custom_tool for each in tools)


def _observer_for(on_event: OnEvent | None) -> "_CallbackObserver":
    if on_event and (not callable(on_event) or inspect.iscoroutinefunction(on_event)):
        raise UsageError("on_event must be a plain function. For async code, pass a queue's put_nowait.")
    return _CallbackObserver(on_event, asyncio.Future())


async def _result_of(work: Coroutine[Any, Any, RunRecord], observer: "_CallbackObserver") -> Result:
    try:
        record = await _run_until_callback_fails(work, observer.failure)
    except OSError as error:
        raise to_user_error(error) from None
    return TypeAdapter(Result).validate_python(await run_in_thread(record.as_json))


def _blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Return a plain function that runs an async one, with the same arguments and docstring."""

    @wraps(function, assigned=("__module__", "__doc__"))
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        if _event_loop_is_running():
            raise UsageError(f"An event loop is running, as in a notebook. Use: await autodev.{function.__name__}(...)")
        return asyncio.run(function(*args, **kwargs))

    return run


run = _blocking(arun)
resume = _blocking(aresume)
verify = _blocking(averify)


def _event_loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _overrides(
    texts: Mapping[str, object],
    lists: Mapping[str, object],
    limits: Mapping[str, object],
    *,
    price: object = None,
    acceptance: object = None,
) -> dict[str, Any]:
    """Check the arguments that are settings, and return those that were given."""
    overrides = {name: _validate(name, value, str | None) for name, value in texts.items()}
    overrides |= {name: _validate(name, value, tuple[str, ...]) for name, value in lists.items()}
    overrides["acceptance"] = _validate("acceptance", acceptance, bool | None)
    if prices := _validate("price", price, tuple[NonNegativeFloat, NonNegativeFloat] | None):
        overrides["price"] = TokenPrices(input=prices[0], output=prices[1], cache_read=prices[0], cache_write=prices[0])
    known_limits = {option.field: option for option in OPTIONS if option.is_budget or option.field == "check_budget"}
    for name, value in limits.items():
        if name not in known_limits:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        overrides[name] = _validate(name, value, number_type(known_limits[name]) | None)
    return {name: value for name, value in overrides.items() if value not in (None, ())}


def _validate(name: str, value: object, expected: Any) -> Any:
    """Return an argument converted to the expected type, or raise an error that names it."""
    try:
        return TypeAdapter(expected, config=ConfigDict(allow_inf_nan=False)).validate_python(value)
    except ValidationError as error:
        requirement = error.errors()[0]["msg"].replace("Input", "It").replace("a valid tuple", "a list")
        raise UsageError(f"{name} cannot be {value!r:.100}. {requirement}.") from None


async def _run_until_callback_fails(
    work: Coroutine[Any, Any, RunRecord], failure: asyncio.Future[Exception]
) -> RunRecord:
    """Await a run, but stop it and raise if `on_event` fails or the caller is cancelled.

    The run has a task of its own. It takes a cancellation as a reason to stop and save, and does not pass it on.
    """
    task = asyncio.create_task(work)
    try:
        futures: list[asyncio.Future[Any]] = [task, failure]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
    finally:
        task.cancel()
        await asyncio.wait([task])
    if failure.done():
        raise failure.result()
    return task.result()


@dataclass
class _CallbackObserver(Observer):
    """Gives each event to the user's `on_event` as a dict. The first exception from it goes to `failure`."""

    on_event: OnEvent | None
    failure: asyncio.Future[Exception]
    attempt: int | None = None

    def event(self, event: Event) -> None:
        if not self.on_event or self.failure.done():
            return
        line = as_line(event, attempt=self.attempt) if self.attempt else as_line(event)
        try:
            self.on_event(json.loads(line))
        except Exception as error:
            self.failure.set_result(error)

    def of_attempt(self, number: int) -> Observer:
        return _CallbackObserver(self.on_event, self.failure, number)
