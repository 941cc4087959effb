"""Finds a repository's packages, which of them depend on which, and which ones a patch affects.

All of it is read from manifests, to which the caller may add what a build tool has listed. Where the manifests leave
doubt, more packages count as affected, never fewer.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from autodev.languages import registry
from autodev.languages.base import Files, Project, Target
from autodev.languages.stages import Manifest, Stage, StageKind

# Projects in such folders are not installed with the rest, unless a workspace lists them.
_AUXILIARY_FOLDER = re.compile(
    r"(^|/)(examples?|samples?|demos?|docs?|website|bench(marks?|es)?|fuzz\w*|templates?|playgrounds?)/"
)
_FOREIGN_FOLDER = re.compile(r"(^|/)(node_modules|vendor|third[_-]?party|site-packages)/")


class PackageId(NamedTuple):
    """Identifies a package in any version of the files."""

    kind: type[Project]
    folder: str


class ListedMember(NamedTuple):
    """A member of a workspace, as its build tool lists it."""

    id: PackageId
    dependency_folders: tuple[str, ...]  # from the repository's root


@dataclass
class Package:
    """A project, with what its manifest says."""

    project: Project
    manifest: Manifest = field(default_factory=Manifest)
    manifest_error: str | None = None
    is_auxiliary: bool = False  # it is not installed with the rest, like an example that no workspace lists
    listed_dependency_folders: tuple[str, ...] = ()  # as its build tool gives them, from the repository's root

    @cached_property
    def id(self) -> PackageId:
        return PackageId(type(self.project), self.project.folder)

    @property
    def folder(self) -> str:
        return self.project.folder

    @cached_property
    def stages(self) -> list[Stage]:
        return self.project.stages()

    @property
    def has_tests(self) -> bool:
        return any(stage.kind is StageKind.TESTS for stage in self.stages)

    @property
    def looks_like_example(self) -> bool:
        return bool(_AUXILIARY_FOLDER.search(f"{self.folder}/"))

    def contains(self, path: str) -> bool:
        """Whether a file or a folder, named from the repository's root, is this package's folder or lies in it."""
        return self.folder == "." or f"{path}/".startswith(f"{self.folder}/")

    def encloses(self, other: "Package") -> bool:
        """Whether the other package is of the same kind, and lies in a sub-folder of this one."""
        return other.id.kind is self.id.kind and other.folder != self.folder and self.contains(other.folder)

    def depends_on(self, other: "Package") -> bool:
        if other.id.kind is not self.id.kind or other.folder == self.folder:
            return False
        if self.manifest_error or other.manifest_error:
            return True
        return other.manifest.name in self.manifest.dependencies or other.folder in self.dependency_folders

    def lists_as_member(self, folder: str) -> bool:
        """Whether this package's workspace includes a folder, which is named from the repository's root."""
        relative = self.project.relative_path(folder)
        is_member = False
        for pattern in self.manifest.members:
            if _matches_glob(relative.split("/"), posixpath.normpath(pattern.removeprefix("!")).split("/")):
                is_member = not pattern.startswith("!")
        return is_member

    @cached_property
    def dependency_folders(self) -> set[str]:
        return {*map(self.project.from_root, self.manifest.dependency_folders), *self.listed_dependency_folders}


class PackageGraph:
    """The packages in one version of a repository's files."""

    def __init__(self, files: Files, start_folder: str, listed: Sequence[ListedMember] = ()) -> None:
        self._files = files
        self._start_folder = start_folder
        self.packages = _find_packages(files, start_folder, dict(listed))
        self._by_id = {package.id: package for package in self.packages}
        self._leaves_tests_to_members: dict[PackageId, bool] = {}

    def get(self, package_id: PackageId) -> Package | None:
        return self._by_id.get(package_id)

    def owners(self, path: str) -> list[Package]:
        """Return the packages that a file belongs to: the nearest of its language, or else all the nearest."""
        around = [package for package in self.packages if package.contains(path)]
        of_language = [package for package in around if path.endswith(package.project.suffixes)]
        if not any(package.stages for package in of_language):
            # A package of another language may build this file, as a Python package builds an extension in C.
            of_language += [package for package in around if package.stages and _has_marker(package)]
        candidates = of_language or around
        deepest = max((len(package.folder.strip(".")) for package in candidates), default=0)
        return _one_build_tool_each(package for package in candidates if len(package.folder.strip(".")) == deepest)

    def affected_by(self, source: Collection[str], tests: Collection[str]) -> list[Package]:
        """Return the packages that own these changed files, those that depend on them, and those around either."""
        changed = {package.id: package for path in source for package in self.owners(path)}
        for path in (*source, *filter(registry.is_runner_setting, tests)):
            for owner in self.owners(path):
                # What a workspace's root holds, such as shared code, settings or a lock file, can affect every member.
                nested = (package for package in self.packages if owner.encloses(package))
                changed.update({package.id: package for package in nested if not package.is_auxiliary})
        affected = self._with_dependents(changed.values())
        affected.update({package.id: package for path in tests for package in self.owners(path)})
        around = [outer for outer in self.packages if any(outer.encloses(inner) for inner in affected.values())]
        affected.update({package.id: package for package in around if _has_marker(package)})
        return [package for package in self.packages if package.id in affected]

    def at_start_folder(self) -> list[Package]:
        """Return the nearest package with tests around the folder that the run began in, or else those within it."""
        for project in registry.projects_at(self._files, self._start_folder):
            package = self.get(PackageId(type(project), project.folder))
            if package and package.has_tests and not self.leaves_tests_to_members(package):
                return [package]
            if package and project.test(Target()) and self._tested_within(project.folder):
                return self._tested_within(self._start_folder) or self._tested_within(project.folder)
        return self._tested_within(self._start_folder)

    def leaves_tests_to_members(self, package: Package) -> bool:
        """Whether all of a package's test files lie in nested packages that run them, or among its examples."""
        if package.id not in self._leaves_tests_to_members:
            self._leaves_tests_to_members[package.id] = self._has_only_members_tests(package)
        return self._leaves_tests_to_members[package.id]

    def _has_only_members_tests(self, package: Package) -> bool:
        # Only a runner that finds test files by itself would repeat the members' tests. A script may do anything.
        tests = [stage for stage in package.stages if stage.kind is StageKind.TESTS]
        if not self.tested_members(package) or not all(package.project.select_tests(stage, ["any"]) for stage in tests):
            return False
        paths = self.test_files_outside_members(package)
        return all(_AUXILIARY_FOLDER.match(package.project.relative_path(path)) for path in paths)

    def test_files_outside_members(self, package: Package) -> list[str]:
        """Return the files in a package that look like tests in its language, apart from its tested members'."""
        members = self.tested_members(package)
        return [
            path
            for path in self._files.paths
            if path.endswith(package.project.suffixes)
            and package.contains(path)
            and not any(member.contains(path) for member in members)
            and registry.is_test_path(package.project.relative_path(path))
        ]

    def tested_members(self, package: Package) -> list[Package]:
        """Return the packages within one that have a test command of their own."""
        return [
            other for other in self.packages if package.encloses(other) and other.has_tests and not other.is_auxiliary
        ]

    def dependencies_of(self, package: Package) -> list[Package]:
        """Return all the packages that one depends on, each after its own dependencies. A cycle is cut anywhere."""
        ordered: list[Package] = []
        seen = {package.id}
        pending = [(package, iter(self.packages))]
        while pending:
            current, candidates = pending[-1]
            dependency = next(
                (other for other in candidates if other.id not in seen and current.depends_on(other)), None
            )
            if dependency:
                seen.add(dependency.id)
                pending.append((dependency, iter(self.packages)))
            else:
                ordered.append(pending.pop()[0])
        return ordered[:-1]

    def _tested_within(self, folder: str) -> list[Package]:
        return _one_build_tool_each(
            package
            for package in self.packages
            if PurePosixPath(package.folder).is_relative_to(folder)
            and not package.is_auxiliary
            and package.has_tests
            and not self.leaves_tests_to_members(package)
        )

    def _with_dependents(self, packages: Iterable[Package]) -> dict[PackageId, Package]:
        found = {package.id: package for package in packages}
        pending = list(found.values())
        while pending:
            dependency = pending.pop()
            for package in self.packages:
                if package.id not in found and package.depends_on(dependency):
                    found[package.id] = package
                    pending.append(package)
        return found


def is_foreign_or_test_data(folder: str) -> bool:
    """Whether a project in this folder is someone else's code, or the data of a test."""
    return bool(_FOREIGN_FOLDER.search(f"{folder}/")) or registry.is_test_path(f"{folder}/")


def _find_packages(files: Files, start_folder: str, listed: Mapping[PackageId, tuple[str, ...]]) -> list[Package]:
    """Return the packages, each outer one before those within it."""
    kinds_by_marker = {marker: kind for kind in registry.PROJECT_TYPES for marker in kind.markers}
    ids = {PackageId(kind, ".") for kind in registry.PROJECT_TYPES if not kind.needs_marker}
    for path in files.paths:
        folder, _, name = path.rpartition("/")
        if name in kinds_by_marker:
            ids.add(PackageId(kinds_by_marker[name], folder or "."))

    packages: list[Package] = []
    for kind, folder in sorted(
        ids, key=lambda found: (found.folder != ".", found.folder, registry.PROJECT_TYPES.index(found.kind))
    ):
        package = Package(kind(files, folder), listed_dependency_folders=listed.get(PackageId(kind, folder), ()))
        outer_packages = [outer for outer in packages if outer.encloses(package)]
        is_around_start = package.contains(start_folder)
        if outer_packages and (not kind.can_be_nested or (kind.serves_any_language and not is_around_start)):
            continue
        is_member = package.id in listed or any(outer.lists_as_member(folder) for outer in outer_packages)
        if not is_around_start and not is_member:
            if is_foreign_or_test_data(folder):
                continue
            is_outside_workspace = any(outer.manifest.members for outer in outer_packages)
            package.is_auxiliary = is_outside_workspace or package.looks_like_example
        try:
            package.manifest = package.project.manifest()
        except (ValueError, RecursionError) as error:
            package.manifest_error = str(error)
        packages.append(package)

    # Cargo takes a member's path dependencies into its workspace, listed or not.
    used = {folder for package in packages if not package.is_auxiliary for folder in package.dependency_folders}
    for package in packages:
        if package.folder in used:
            package.is_auxiliary = False
    return packages


def _has_marker(package: Package) -> bool:
    return package.project.has(*package.project.markers)


def _one_build_tool_each(packages: Iterable[Package]) -> list[Package]:
    """Keep one package where a folder has several tools for the same code, such as CMake and a Makefile."""
    kept: list[Package] = []
    for package in packages:
        beside = [other for other in kept if other.folder == package.folder and other.has_tests]
        same_language = any(package.project.suffixes[0] in other.project.suffixes for other in beside)
        if not same_language and not (beside and package.project.serves_any_language):
            kept.append(package)
    return kept


def _matches_glob(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    """Whether a path matches a glob pattern, given both as lists of their parts. `**` matches any number of parts."""
    positions = {0}  # how many parts the patterns so far can have matched
    for pattern in patterns:
        if pattern == "**":
            positions = set(range(min(positions, default=len(parts) + 1), len(parts) + 1))
        else:
            positions = {at + 1 for at in positions if at < len(parts) and fnmatchcase(parts[at], pattern)}
    return len(parts) in positions
