"""From a back end's way of starting a bash to a whole sandbox, with its variables, its limits and its network."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

from autodev.core.text import listed
from autodev.core.threads import in_thread
from autodev.sandbox.environment import OFFLINE, UNATTENDED, activation, exporting
from autodev.sandbox.lending import Lender
from autodev.sandbox.network.allowlist import Allowlist
from autodev.sandbox.network.gateway import open_gateway
from autodev.sandbox.network.proxy import Proxy
from autodev.sandbox.protocol import Policy, Sandbox
from autodev.sandbox.supervisor import Launch, Supervisor, memory_mb, supervise
from autodev.sandbox.verbs import ShellSandbox

PIPES = "/run/autodev"
SAVED_VARIABLES = "/dev/shm/.autodev"  # for a shell that the supervisor does not start
_MOST_REFUSALS = 100


@asynccontextmanager
async def open_confined(
    launch: Launch, policy: Policy, on_start: Callable[[Supervisor], Awaitable[None]] | None = None
) -> AsyncIterator[Sandbox]:
    refused: dict[str, None] = {}

    def refuse(host: str) -> None:
        if len(refused) < _MOST_REFUSALS:
            refused[host] = None
            policy.on_refusal(host)

    proxy = None if policy.hosts is None else Proxy(Allowlist(policy.hosts), refuse)
    variables = {**UNATTENDED, **(proxy.variables if proxy else OFFLINE), **policy.variables}
    script = f"{launch.script}\nexport SHELL=$BASH\n{exporting(variables)}{activation(launch.root, launch.folder)}"
    script += f"export -p >{SAVED_VARIABLES}\n"
    async with AsyncExitStack() as stack:
        supervisor = await stack.enter_async_context(supervise(replace(launch, script=script), policy, True))
        if on_start:
            await on_start(supervisor)
        if proxy:
            pythons = ["python3 -IS"]
            if not supervisor.start_from_outside:
                pythons.insert(0, await in_thread(Lender(launch.pipes, PIPES).python, "relay"))
            await stack.enter_async_context(open_gateway(supervisor.connect, pythons, proxy, launch.pipes, PIPES))
        incidents = partial(_incidents, supervisor, policy, refused)
        yield ShellSandbox(supervisor, incidents, policy.output_mb, launch.root, launch.folder, "/tmp", True)


async def _incidents(supervisor: Supervisor, policy: Policy, refused: dict[str, None], look_now: bool) -> list[str]:
    if look_now:
        await supervisor.look()
    found = []
    if b"memory" in supervisor.limits_hit:
        found.append(
            f"The sandbox hit its memory limit of {memory_mb(policy):,} MB, and its largest process was killed. "
            "Use less, as with fewer jobs at once."
        )
    if b"processes" in supervisor.limits_hit:
        found.append(
            f"The sandbox hit its limit of {policy.processes:,} processes and threads, so background jobs may have "
            "been killed too. Start fewer at once."
        )
    if refused:
        found.append(f"The network refused {listed(refused)}. It allows {listed(policy.hosts or ['no host'])}.")
    supervisor.limits_hit.clear()
    refused.clear()
    return found
