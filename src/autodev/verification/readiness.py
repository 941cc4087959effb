"""Finds out, without running a test, whether the checks can start and would test the repository's own source."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from autodev.core.concurrency import run_in_thread
from autodev.languages.base import Files
from autodev.languages.stages import Requirement
from autodev.sandbox.protocol import Sandbox
from autodev.verification.checks import Check

_PROBE_SECONDS = 20
_MAX_OUTPUT_BYTES = 500


class Obstacle(NamedTuple):
    """A cause outside the patch that keeps a check from testing it."""

    check: Check
    problem: str  # the cause and the remedy


def requirements_of(check: Check, files: Files) -> list[Requirement]:
    """Return what a check needs. Nothing is known about a command that is not a runner's plain one."""
    if not check.package or not check.stage:
        return []
    return check.package.kind(files, check.package.folder).requirements(check.stage)


async def find_obstacle(sandbox: Sandbox, check: Check, requirements: Sequence[Requirement]) -> Obstacle | None:
    """Return the first of a check's requirements that is not met in a sandbox."""
    for requirement in requirements:
        result = await sandbox.execute(check.in_package(requirement.probe), _PROBE_SECONDS)
        if result.exit_code == 1:  # anything else means that the probe itself could not tell
            output = result.output.excerpt(_MAX_OUTPUT_BYTES).strip()
            if requirement.tests_another_copy and not output.startswith("/"):
                continue
            return Obstacle(check, requirement.problem.replace("{output}", output))
    return None


async def find_obstacles_at_start(sandbox: Sandbox, checks: Sequence[Check], files: Files) -> list[str]:
    """Return a sentence for each check that cannot work, of those whose environment the agent's sandbox has."""
    sentences = []
    for check in checks:
        if check.package and PurePosixPath(check.start_folder).is_relative_to(check.package.folder):
            obstacle = await find_obstacle(sandbox, check, await run_in_thread(requirements_of, check, files))
            if obstacle:
                sentences.append(f"`{check.command}` cannot test a patch. {obstacle.problem}")
    return sentences
