"""Running the checks on clean copies, and what to tell the agent about them."""

from collections.abc import Sequence
from functools import lru_cache, partial

from autodev.core.events import CheckStarted
from autodev.core.log import Log
from autodev.core.outcome import CheckResult, CheckRun, Judgement
from autodev.core.settings import Settings
from autodev.core.text import listed
from autodev.core.threads import in_thread
from autodev.verify.checks import Check, describe
from autodev.verify.overrides import Overrides
from autodev.verify.projects.detection import files_of, test_commands
from autodev.verify.split import split_patch
from autodev.verify.verdict import could_run, judge, needs_changed_tests
from autodev.workspace.trees import Change
from autodev.workspace.workspace import Workspace


class Verifier:
    def __init__(self, workspace: Workspace, settings: Settings, output_bytes: int, log: Log) -> None:
        self.timeout = settings.check_timeout
        self.overrides = Overrides(settings.commands)
        self._workspace = workspace
        self._named = tuple(Check(command, named=True) for command in dict.fromkeys(settings.checks))
        self._output_bytes = output_bytes
        self._log = log
        self._runs: dict[tuple[str, Check], CheckRun] = {}
        self.files = lru_cache(maxsize=3)(partial(files_of, workspace.trees))

    async def checks(self, tree: str) -> tuple[Check, ...]:
        """Detected in the files as they were, so that a patch cannot choose its judge. Failing that, in `tree`."""
        if self._named:
            return self._named
        if override := self.overrides.command("test"):
            return (Check(override, named=False),)
        base, changed = self._workspace.base, [change.path for change in await self.changes(tree)]

        def detect(tree: str) -> tuple[Check, ...]:
            commands = test_commands(self.files(tree), self._workspace.folder, changed)
            return tuple(Check(command, named=False) for command in commands)

        return await in_thread(lambda: detect(base) or detect(tree))

    async def changes(self, tree: str) -> list[Change]:
        base = self._workspace.base
        return [] if tree == base else await in_thread(self._workspace.trees.changes, base, tree)

    async def judge(self, tree: str) -> Judgement:
        changes = await self.changes(tree)
        checks = await self.checks(tree)
        patch = split_patch(changes, checks)
        results = []
        for check in checks:
            before = await self._run(check, self._workspace.base, "without the patch")
            after = await self._run(check, tree, "with the patch")
            original = unfixed = None
            if after.passed and patch.changed_tests:
                original = await self._run(check, await self._without(tree, patch.changed_tests), "with the old tests")
            if after.passed and patch.source and (patch.new_tests or patch.changed_tests):
                unfixed = await self._run(check, await self._without(tree, patch.source), "with the old source")
            results.append(CheckResult(check.command, check.named, before, after, original, unfixed))
        return judge(results, patch)

    async def _without(self, tree: str, changes: Sequence[Change]) -> str:
        return await in_thread(self._workspace.trees.edited, tree, {change.path: change.old for change in changes})

    async def _run(self, check: Check, tree: str, description: str) -> CheckRun:
        if (tree, check) not in self._runs:
            self._log.append(CheckStarted(check.command, description))
            async with self._workspace.open_clean(tree) as sandbox:
                self._runs[tree, check] = await check.run(sandbox, self.timeout, self._output_bytes)
        return self._runs[tree, check]


def feedback(judgement: Judgement, may_write_anywhere: bool) -> str | None:
    """None when there is nothing that the team could improve."""
    problems = []
    for check in filter(could_run, judgement.evidence.checks):
        if not check.after.passed:
            history = "It passed before your change." if check.before.passed else "It did not pass before, either."
            problems.append(f"`{check.command}` {describe(check.after)}. {history}\n{check.after.output}")
        elif needs_changed_tests(check) and (original := check.with_original_tests):
            problems.append(
                f"`{check.command}` passes only because you changed {listed(judgement.evidence.changed_tests)}. "
                f"Undo that and fix the source, unless the objective asks for it. Without it:\n{original.output}"
            )
    if not problems:
        return None
    opening = "Not done yet. On a clean copy that holds only your patch:"
    advice = "Find what is wrong in the code, and write a fix."
    if not may_write_anywhere:
        advice += " If the fault is in a file that you may not change, weaken no test: say so, and stop again."
    return "\n\n".join([opening, *map(str.rstrip, problems), advice])
