"""What is installed for a version of the files: that of the run's start, unless a patch changes what setup reads."""

import re
import secrets
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import SetupFailed
from autodev.core.results import Verdict, VerdictResult
from autodev.core.text import join_limited
from autodev.languages.base import Files
from autodev.languages.manifests import LISTS, dependency_section, inputs_of_setup, is_manifest, new_entries
from autodev.languages.registry import files_of
from autodev.workspace import ignored
from autodev.workspace.sandbox_factory import SetupResult
from autodev.workspace.setup import Setup, SetupCache

_IS_MISSING = re.compile(
    r"No module named|Cannot find (module|package)|no matching package|GOPROXY=off|missing go\.sum|offline mode"
)
_INTERPRETERS = ("python3", "node")  # what is installed for one may not run on its successor


class Dependencies:
    def __init__(self, setup: Setup, cache: SetupCache) -> None:
        self._setup = setup
        self._cache = cache
        self._workspace = setup.workspace
        # An agent's code has run in these, so no other run may have them.
        self._salt = secrets.token_hex(8)
        self.may_hold_source = setup.site.backend.name != "none" and bool(setup.commands or setup.site.image)
        self._has_built = False
        self._to_build: set[str] = set()
        self._own: dict[Path, SetupResult | SetupFailed] = {}

    async def at_start(self, progress: Callable[[str], None]) -> SetupResult | None:
        setup, workspace = self._setup, self._workspace
        if not setup.commands:
            return None
        blobs, site = await run_in_thread(workspace.trees.blobs, workspace.base), setup.site
        read = (await run_in_thread(files_of, workspace.trees, workspace.base)).read
        inputs = {
            path: blobs[path] for path in await run_in_thread(inputs_of_setup, Files(blobs, read), setup.commands)
        }
        machine = site.image or [str(Path(found).resolve()) for found in map(shutil.which, _INTERPRETERS) if found]
        where = [site.backend.name, machine, str(site.place), str(workspace.repository), dict(site.policy.variables)]
        entry = self._cache.entry([setup.commands, inputs, where])
        installed = await self._cache.install(setup, workspace.base, entry, progress)
        self._has_built = any(_is_built(installed.copy, path) for path in installed.paths)
        return installed

    def build_again(self, tree: str) -> bool:
        """Have `tree` set up for itself, if setup makes anything that could come from the source."""
        if self._has_built:
            self._to_build.add(tree)
        return self._has_built

    async def of_patch(self, tree: str, progress: Callable[[str], None]) -> SetupResult | None:
        """None where those of the start will do. Raises `SetupFailed`."""
        if not self._setup.commands:
            return None
        changed = await run_in_thread(self._changed, tree)
        inputs = (
            tree
            if tree in self._to_build
            else {path: dependency_section(path, new) for path, (_, new) in changed.items()}
        )
        if not inputs:
            return None
        if (entry := self._cache.entry([self._salt, inputs])) not in self._own:
            try:
                self._own[entry] = await self._cache.install(self._setup, tree, entry, progress)
            except SetupFailed as error:
                self._own[entry] = error
        if isinstance(found := self._own[entry], SetupFailed):
            raise found
        return found

    def not_installed(self, tree: str, error: SetupFailed) -> VerdictResult:
        return VerdictResult(Verdict.UNVERIFIED, f"{self._needs(tree)}, and that cannot be installed. {error}")

    def qualify(self, tree: str, judgement: VerdictResult) -> VerdictResult:
        """With no setup, a new dependency is not installed, and a test that misses it says nothing of the patch."""
        if self._setup.commands or not self._gained(tree):
            return judgement
        note = f"{self._needs(tree)}, and nothing was installed for it. Give the commands for that in sandbox.setup."
        evidence = judgement.evidence
        failed = [check.after for check in evidence.checks if not check.after.passed]
        if judgement.verdict is Verdict.FAILED and failed and all(_IS_MISSING.search(run.output) for run in failed):
            return VerdictResult(Verdict.UNVERIFIED, note, evidence)
        return replace(judgement, evidence=replace(evidence, notes=(*evidence.notes, note)))

    def discard(self) -> None:
        """This blocks."""
        for entry in self._own:
            self._cache.remove(entry)

    def _needs(self, tree: str) -> str:
        if not self._changed(tree):
            return "The patch changes what setup builds"
        gained = self._gained(tree)
        what = f" ({join_limited((f'`{entry}`' for entry in gained), 5)})" * bool(gained)
        return f"The patch changes the dependencies in {join_limited(self._changed(tree))}{what}"

    def _gained(self, tree: str) -> Sequence[str]:
        return [entry for path, versions in self._changed(tree).items() for entry in new_entries(path, *versions)]

    def _changed(self, tree: str) -> dict[str, tuple[bytes, bytes]]:
        """Each file as it was and as it is."""
        trees, base = self._workspace.trees, self._workspace.base
        changes = {change.path: change for change in (trees.changes(base, tree) if tree != base else ())}
        # Only a list of requirements can be named by another, and finding that takes the whole tree.
        names = set(inputs_of_setup(Files(changes, lambda _: ""), self._setup.commands))
        if any(path.endswith(LISTS) for path in changes.keys() - names):
            names.update(inputs_of_setup(files_of(trees, tree), self._setup.commands))
        inputs = [change for path, change in changes.items() if path in names]
        blobs = [blob for change in inputs for blob in (change.old, change.new) if blob]
        read = trees.read(blobs) if blobs else {}
        versions = {c.path: (read[c.old] if c.old else b"", read[c.new] if c.new else b"") for c in inputs}
        return {
            path: pair
            for path, pair in versions.items()
            if dependency_section(path, pair[0]) != dependency_section(path, pair[1])
        }


def _is_built(copy: Path, path: str) -> bool:
    is_beside_the_point = is_manifest(path) or re.search(r"\.egg-info(/|$)|__pycache__", path)
    return not (is_beside_the_point or ignored.holds_dependencies(copy / path))
