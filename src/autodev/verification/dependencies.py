"""Installs the dependencies for a version of the files.

A patch reuses what was installed at the start of the run, unless it changes a file that the setup commands read.
"""

import asyncio
import secrets
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import SetupFailed
from autodev.core.text import join_limited
from autodev.languages.base import Files
from autodev.languages.manifests import dependency_section, inputs_of_setup, may_be_included, new_entries
from autodev.languages.registry import INTERPRETERS, files_of, is_install_byproduct, is_lock_file, is_manifest
from autodev.workspace import generated
from autodev.workspace.sandbox_factory import SetupResult, is_plain_file
from autodev.workspace.setup import Setup, SetupCache

Progress = Callable[[str], None]


@dataclass(frozen=True)
class DependencyChanges:
    """How a patch changes the project's dependencies."""

    files: Sequence[str] = ()  # the manifests, lock files and setup scripts that it changes
    added: Sequence[str] = ()  # the entries that it adds, such as `requests>=2`
    has_setup_commands: bool = False

    @property
    def are_not_installed(self) -> bool:
        """Whether the patch adds dependencies, and there are no setup commands to install them."""
        return bool(self.added) and not self.has_setup_commands


class _Contents(NamedTuple):
    """A file without the patch and with it."""

    old: bytes
    new: bytes


class Dependencies:
    """Runs the setup commands at the start of a run, and again for each patch that needs it."""

    def __init__(self, setup: Setup, cache: SetupCache) -> None:
        # An image or the setup commands may install a copy of the project's source outside the repository.
        self.may_hold_source = setup.spec.backend.name != "none" and bool(setup.commands or setup.spec.image)
        # Setup made files other than dependencies, so they may have been built from the source.
        self.has_build_products = False
        self._setup = setup
        self._cache = cache
        self._copy = setup.copy
        # An install for a patch runs the agent's code. The salt in its cache key keeps other runs from using it.
        self._salt = secrets.token_hex(8)
        self._trees_to_rebuild: set[str] = set()
        self._patch_installs: dict[Path, SetupResult | SetupFailed] = {}
        self._one_install_at_a_time = asyncio.Lock()  # checks run side by side, and share an install

    async def install_at_start(self, progress: Progress) -> SetupResult | None:
        """Install the dependencies of the original files, or take them from the cache. None if there is no setup."""
        if not self._setup.commands:
            return None
        entry = self._cache.entry(await run_in_thread(self._cache_key_at_start))
        installed = await self._cache.install(self._setup, self._copy.base, entry, progress)
        self.has_build_products = any(_is_build_product(installed.copy, path) for path in installed.paths)
        return installed

    async def install_for_patch(self, tree: str, progress: Progress) -> SetupResult | None:
        """Install the dependencies of `tree`, or raise `SetupFailed`. None if those of the start will do."""
        if not self._setup.commands:
            return None
        inputs: str | dict[str, str] = tree
        if tree not in self._trees_to_rebuild:
            changed = await run_in_thread(self._changed_setup_inputs, tree)
            if not changed:
                return None
            inputs = {path: dependency_section(path, contents.new) for path, contents in changed.items()}
        entry = self._cache.entry([self._salt, inputs])
        async with self._one_install_at_a_time:
            if entry not in self._patch_installs:
                self._patch_installs[entry] = await self._install(tree, entry, progress)
        result = self._patch_installs[entry]
        if isinstance(result, SetupFailed):
            raise result
        return result

    def require_rebuild(self, tree: str) -> None:
        """Have the setup commands run on `tree` itself, even if it changes no dependency."""
        self._trees_to_rebuild.add(tree)

    def changes(self, tree: str) -> DependencyChanges:
        """Return how `tree` changes the dependencies. This blocks."""
        changed = self._changed_setup_inputs(tree)
        added = [entry for path, (old, new) in changed.items() for entry in new_entries(path, old, new)]
        return DependencyChanges(list(changed), added, has_setup_commands=bool(self._setup.commands))

    def discard(self) -> None:
        """Delete what was installed for this run's patches. This blocks."""
        for entry in self._patch_installs:
            self._cache.remove(entry)

    async def _install(self, tree: str, entry: Path, progress: Progress) -> SetupResult | SetupFailed:
        """Run setup on a patch. An agent with no network cannot lock a dependency, so the checks get setup's locks."""
        try:
            installed = await self._cache.install(self._setup, tree, entry, progress)
        except SetupFailed as error:
            return error
        lock_files = await run_in_thread(self._updated_lock_files, tree, installed.copy)
        if lock_files:
            progress(f"Setup updated {join_limited(lock_files)} for the checks. The patch does not have that update.")
        return replace(installed, lock_files=lock_files)

    def _updated_lock_files(self, tree: str, checkout: Path) -> list[str]:
        trees = self._copy.trees
        return [
            path
            for path, blob in trees.blobs(tree).items()
            if is_lock_file(path)
            and is_plain_file(checkout / path)
            and trees.git.line("hash-object", "--no-filters", "--", checkout / path) != blob
        ]

    def _cache_key_at_start(self) -> list[object]:
        """Return all that the first install depends on: the commands, the files that they read, and where they run."""
        workspace = self._copy
        spec = self._setup.spec
        blobs = workspace.trees.blobs(workspace.base)
        paths = inputs_of_setup(files_of(workspace.trees, workspace.base), self._setup.commands)
        # What is installed for one version of an interpreter may not run on the next.
        machine = spec.image or [str(Path(path).resolve()) for name in INTERPRETERS if (path := shutil.which(name))]
        where = [
            spec.backend.name,
            machine,
            str(spec.mount_path),
            str(workspace.repository),
            dict(spec.policy.variables),
        ]
        return [self._setup.commands, {path: blobs[path] for path in paths}, where]

    def _changed_setup_inputs(self, tree: str) -> dict[str, _Contents]:
        """Return the files that setup reads and that `tree` changes, in more than a test runner's settings."""
        trees = self._copy.trees
        if tree == self._copy.base:
            return {}
        changes = {change.path: change for change in trees.changes(self._copy.base, tree)}
        input_paths = set(inputs_of_setup(Files(changes, read=lambda _: ""), self._setup.commands))
        # Finding out whether one requirements file includes another reads the whole tree, so it is done only at need.
        if any(may_be_included(path) for path in changes.keys() - input_paths):
            input_paths.update(inputs_of_setup(files_of(trees, tree), self._setup.commands))
        inputs = [change for path, change in changes.items() if path in input_paths]
        if not inputs:
            return {}

        contents = trees.read([blob for change in inputs for blob in (change.old, change.new) if blob])
        changed = {}
        for change in inputs:
            old = contents[change.old] if change.old else b""
            new = contents[change.new] if change.new else b""
            if dependency_section(change.path, old) != dependency_section(change.path, new):
                changed[change.path] = _Contents(old, new)
        return changed


def _is_build_product(copy: Path, path: str) -> bool:
    """Whether a path that setup created may have been built from the source."""
    return not (is_manifest(path) or is_install_byproduct(path) or generated.holds_dependencies(copy / path))
