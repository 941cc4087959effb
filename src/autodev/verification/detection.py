"""Chooses the checks for a patch when the user has named none: the stages of each package that the patch affects.

Packages and stages are taken from both the base and the patch, so that deleting one hides nothing.
"""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from autodev.core.results import NotRun
from autodev.core.text import join_limited
from autodev.languages import registry
from autodev.languages.base import Files
from autodev.languages.packages import ListedMember, Package, PackageGraph, PackageId
from autodev.languages.stages import Stage, StageKind
from autodev.verification.checks import Check
from autodev.verification.nearness import ImportGraph

_CHANGELOG = re.compile(
    r"(^|/)((change(s|log)|news|history)[^/]*$|\.changeset/|changelog(\.d)?/)|^docs?/releases/", re.IGNORECASE
)


@dataclass
class ChosenChecks:
    """The checks for one patch, and what is known to lie outside them."""

    checks: list[Check] = field(default_factory=list)
    changed_packages: list[str] = field(default_factory=list)  # the names of those whose source may behave differently
    dependents: set[PackageId] = field(default_factory=set)  # affected, and the changed code is all in other packages
    skipped: list[NotRun] = field(default_factory=list)  # left out by design, which does not lower the verdict
    untestable: list[NotRun] = field(default_factory=list)  # affected packages whose tests cannot run
    uncovered_files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def tests(self) -> list[Check]:
        """The checks that run tests. Every named check counts as one."""
        return [check for check in self.checks if check.kind is StageKind.TESTS]


def detect_checks(
    base: Files,
    patched: Files,
    folder: str,
    changed: Sequence[str],
    imports: ImportGraph,
    listed: Sequence[ListedMember] = (),
) -> ChosenChecks:
    """Return the checks for a patch that changes these paths, for a shell that starts in `folder`."""
    old = PackageGraph(base, folder, listed)
    new = PackageGraph(patched, folder, listed) if changed else old
    relevant = [path for path in changed if not registry.is_prose(path)]
    # Other packages may import a test's helpers, so those count as source here.
    source = [path for path in relevant if not registry.is_test_path(path) or _is_test_helper(path)]
    # Each of these affects only the package that holds it.
    local = [path for path in changed if path not in relevant and _may_be_read_by_tests(path, new)]
    local += [*set(relevant).difference(source), *_importers_in_other_packages(new, relevant, imports)]

    affected = {package.id: package for graph in (old, new) for package in graph.affected_by(source, local)}
    owners = {package.id for graph in (old, new) for path in relevant for package in graph.owners(path)}
    to_rebuild = {package.id for graph in (old, new) for package in graph.affected_by(source, ())}
    chosen = ChosenChecks(changed_packages=[affected[package_id].manifest.name for package_id in to_rebuild])
    code = [path for path in relevant if path.endswith(registry.SOURCE_SUFFIXES)]
    if owners_of_code := {package.id for graph in (old, new) for path in code for package in graph.owners(path)}:
        chosen.dependents = affected.keys() - owners_of_code

    at_start = old.at_start_folder() or new.at_start_folder()
    has_affected_tests = any(package.has_tests for package in affected.values())
    others = [package.id for package in at_start if package.contains(folder) or not has_affected_tests]
    if not has_affected_tests:
        others += [member.id for package in at_start for member in old.tested_members(package)]
    for package_id in dict.fromkeys([*affected, *others]):
        package = new.get(package_id) or old.get(package_id)
        assert package
        if package_id not in owners and package_id in affected and (reason := _why_dependent_is_skipped(package)):
            if package.has_tests or (package.stages and not package.is_auxiliary):
                chosen.skipped.append(NotRun("package", package.folder, reason))
            continue
        checks = _checks_of(package_id, old, new, to_rebuild, folder)
        chosen.checks += [check for check in checks if package_id in affected or check.kind is StageKind.TESTS]
        if package.manifest_error and package_id in affected:
            chosen.notes.append(
                f"The manifest in {_describe(package.folder)} cannot be read ({package.manifest_error}), so every "
                "package of its kind counts as depending on it."
            )
        if package_id in owners and new.get(package_id) and new.leaves_tests_to_members(package):
            reason = "it lies among the examples of a workspace, whose members are tested one by one"
            chosen.skipped += [NotRun("file", path, reason) for path in new.test_files_outside_members(package)]
    # A build that runs before a dependent's tests need not run once more by itself.
    built_anyway = {build for check in chosen.tests for build in check.builds}
    unique = {check.command: check for check in chosen.checks}
    chosen.checks = [check for command, check in unique.items() if f"({command})" not in built_anyway]

    chosen.untestable = _untestable(list(affected.values()), chosen.tests, old, new)
    covered = {check.package for check in unique.values()}
    chosen.uncovered_files = _uncovered(changed, covered, (old, new))
    # Most patches add a line to a changelog, which is not worth a note.
    noteworthy = [path for path in chosen.uncovered_files if not _CHANGELOG.search(path)]
    if noteworthy and chosen.checks:
        chosen.notes.append(f"No check is known to cover {join_limited(noteworthy)}.")
    return chosen


def check_for_command(command: str, files: Files, folder: str, *, named: bool) -> Check:
    """Return the check for a command of the user's. If it is a known runner's plain command, parts of it can run."""
    for kind in registry.PROJECT_TYPES:
        if kind.is_plain_test_command(command):
            same = (stage for stage in kind(files, folder).stages() if stage.command == command and not stage.needs)
            stage = next(same, Stage(StageKind.TESTS, command))
            return Check(command, named, PackageId(kind, folder), stage, start_folder=folder)
    return Check(command, named)


def install_command(files: Files, manifests: Sequence[str], folder: str) -> str | None:
    """Return the command with which the user would install what these manifests declare, for a shell in `folder`."""
    for path in manifests:
        for project in registry.projects_at(files, path):
            is_its_manifest = any(re.search(f"(^|/)({pattern})$", path) for pattern in project.manifests)
            if is_its_manifest and (command := project.install(project.relative_path(path))):
                return project.started_in(folder, command)
    return None


def _why_dependent_is_skipped(package: Package) -> str | None:
    if package.is_auxiliary:
        return "it depends on a changed package, but no workspace lists it, so it is not installed with the rest"
    if package.looks_like_example and not package.has_tests:
        return "it depends on a changed package, but is an example without tests"
    return None


def _is_test_helper(path: str) -> bool:
    return (
        path.endswith(registry.SOURCE_SUFFIXES)
        and not registry.is_test_file(path)
        and not registry.is_runner_setting(path)
    )


def _may_be_read_by_tests(prose: str, graph: PackageGraph) -> bool:
    """Whether a document lies in a package below the root. Those around the starting folder are tested anyway."""
    return not _CHANGELOG.search(prose) and any(package.folder != "." for package in graph.owners(prose))


def _importers_in_other_packages(graph: PackageGraph, changed: Sequence[str], imports: ImportGraph) -> list[str]:
    """Return files that reach a changed one through imports. Manifests do not always declare a sibling."""
    found: list[str] = []
    for kind in {package.id.kind for package in graph.packages}:
        packages = [package for package in graph.packages if package.id.kind is kind and not package.is_auxiliary]
        if all(package.folder == "." for package in packages):
            continue
        by_folder = {}
        for path in imports.distances(kind, changed):
            if folders := [package.folder for package in packages if package.contains(path)]:
                innermost = max(folders, key=lambda folder: len(folder.strip(".")))
                by_folder[innermost] = path
        found += by_folder.values()
    return found


def _checks_of(
    package_id: PackageId, old: PackageGraph, new: PackageGraph, to_rebuild: set[PackageId], folder: str
) -> list[Check]:
    """Return a check for each stage that a package has with the patch, and for each that the patch removes."""
    package = new.get(package_id)
    if not package:
        return []
    old_stages = _stages(old, package_id)
    new_stages = _stages(new, package_id)
    builds = []
    for dependency in new.dependencies_of(package):
        if dependency.id in to_rebuild and (build := dependency.project.build_for_dependents()):
            builds.append(f"({dependency.project.started_in(folder, build)})")

    nested = [
        package.project.relative_path(other.folder)
        for other in new.packages
        if package.encloses(other) and other.has_tests
    ]

    checks = []
    for command, stage in (old_stages | new_stages).items():
        is_removed = command not in new_stages
        if is_removed and stage.is_advisory:
            continue
        if old_stages.get(command, stage).script != stage.script:
            stage = replace(stage, script="")  # no one command runs a part of it in both versions
        if stage.kind is StageKind.TESTS and new.tested_members(package):
            stage = package.project.without_folders(stage, nested)
        check = Check(command, named=False, package=package_id, stage=stage, start_folder=folder, is_removed=is_removed)
        if not stage.is_advisory:
            check = replace(check, builds=tuple(builds))
        checks.append(check.running(stage.command))
    return checks


def _stages(graph: PackageGraph, package_id: PackageId) -> dict[str, Stage]:
    package = graph.get(package_id)
    if not package:
        return {}
    stages = package.stages
    if graph.leaves_tests_to_members(package):
        stages = [stage for stage in stages if stage.kind is not StageKind.TESTS]
    return {stage.command: stage for stage in stages}


def _untestable(
    affected: Sequence[Package], tests: Sequence[Check], old: PackageGraph, new: PackageGraph
) -> list[NotRun]:
    """Return the affected packages that have or had tests, and whose tests no check runs with the patch."""
    tested_ids = {check.package for check in tests if not check.is_removed}
    tested = [package for package in new.packages if package.id in tested_ids]
    found = []
    for package in affected:
        before = old.get(package.id)
        after = new.get(package.id)
        if not after:
            if before and before.has_tests:
                found.append(NotRun("package", package.folder, "the patch deletes this package, which had tests"))
            continue
        is_tested = any(after.folder == other.folder or other.encloses(after) for other in tested)
        if is_tested or after.is_auxiliary or new.leaves_tests_to_members(after):
            continue
        if before and before.has_tests:
            found.append(NotRun("package", package.folder, "the patch removes what ran its tests"))
        elif after.project.suite_files() and not any(after.encloses(other) for other in new.packages):
            found.append(
                NotRun("package", package.folder, "it has test files, but no command was found that runs them")
            )
    return found


def _uncovered(changed: Sequence[str], checked: set[PackageId | None], graphs: Sequence[PackageGraph]) -> list[str]:
    answers: dict[object, bool] = {}  # files of one type in one package share an answer, which is slow to find
    uncovered = []
    for path in changed:
        owners = tuple(package.id for graph in graphs for package in graph.owners(path))
        key = (owners, posixpath.splitext(path)[1], registry.is_prose(path))
        if key not in answers:
            answers[key] = _is_covered(path, checked, graphs)
        if not answers[key]:
            uncovered.append(path)
    return uncovered


def _is_covered(path: str, checked: set[PackageId | None], graphs: Sequence[PackageGraph]) -> bool:
    """Whether a check belongs to the file's package, to one around that, or to one that depends on it."""
    if registry.is_prose(path):
        return False
    for graph in graphs:
        for package in graph.affected_by([path], ()):
            is_other_language = path.endswith(registry.SOURCE_SUFFIXES) and not path.endswith(package.project.suffixes)
            if package.id in checked and (package.project.serves_any_language or not is_other_language):
                return True
    return False


def _describe(folder: str) -> str:
    return "the repository's root" if folder == "." else folder
