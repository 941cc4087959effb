"""A command that takes too much is stopped, the agent is told, and the run goes on."""

import asyncio
import tracemalloc

import pytest

from autodev.core.settings import Settings
from autodev.runs.environment import sandbox_on_folder
from support.machine import processes_named
from support.project import BUGGY, FIX
from support.script import bash

GREEDY = "python3 -c 'import time; held = b\"x\" * 600_000_000; time.sleep(30)'"


@pytest.mark.parametrize(
    ("command", "limit", "notice"),
    [
        (GREEDY, {"memory_mb": 200}, "memory limit of 200 MB"),
        ("for _ in {1..300}; do sleep 99 & done; wait", {"processes": 64}, "limit of 64 processes"),
        ("yes", {"output_mb": 20}, "limit of 20 MB of output"),
    ],
    ids=["memory", "processes", "output"],
)
def test_a_limit_stops_the_command_and_the_run_goes_on(project, backend, command, limit, notice):
    story = project.write({"file": ""}).run(bash(command, timeout=60), bash("echo ok"), rules={"limits": limit})
    assert notice in story.results[0]
    assert "Timed out" not in story.results[0]
    assert story.results[1].endswith("[exit code 0]\nok")


def test_long_output_is_not_held_in_memory(project):
    def flood():
        tracemalloc.start()  # only now, so that the imports do not count
        return bash("yes $(seq 100) | head -c 400M")

    try:
        story = project.run(flood)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "bytes omitted" in story.results[0]
    assert peak < 150 * 2**20


def test_memory_that_processes_share_counts_once(project):
    program = "import os, time; held = b'x' * 60_000_000; os.fork(); os.fork(); os.fork(); print(); time.sleep(99)"
    # The limits are polled after a command fails.
    story = project.run(
        bash(f'head -n 8 >/dev/null < <(python3 -c "{program}"); false'),
        bash("pgrep -c -f 'held = [b]'"),
        max_memory_mb=200,
    )
    assert story.results == ["[exit code 1]", "[exit code 0]\n8"]


def test_a_check_that_hits_a_limit_says_so_and_is_no_pass(project):
    story = project.commit(BUGGY).run(bash(FIX), checks=(GREEDY,), max_memory_mb=200)
    assert story.verdict == "unverified"
    assert "memory limit of 200 MB" in story.evidence["checks"][0]["after"]["output"]


def test_a_sandbox_that_is_cancelled_while_it_starts_ends_and_leaves_no_process(project, tmp_path, monkeypatch):
    """Killing bubblewrap as it starts can leave its child waiting for ever, with our pipes open."""
    create_process = asyncio.create_subprocess_exec
    exit_codes = []

    async def cancel_while_starting():
        starting = asyncio.Event()

        async def start_and_tell(*command, **options):
            starting.set()
            process = await create_process(*command, **options)
            exit_codes.append(asyncio.ensure_future(process.wait()))
            return process

        async def use_sandbox():
            async with sandbox_on_folder(project.path, Settings(sandbox="bwrap"), tmp_path):
                await asyncio.Event().wait()

        monkeypatch.setattr(asyncio, "create_subprocess_exec", start_and_tell)
        task = asyncio.create_task(use_sandbox())
        await starting.wait()
        task.cancel()
        await asyncio.wait([task], timeout=30)
        assert task.cancelled()
        assert await asyncio.gather(*exit_codes) == [0]

    asyncio.run(cancel_while_starting())
    assert processes_named(str(project.path)) == []
