"""Asks the build tools, inside the sandbox, which packages their workspaces hold. That adds to what manifests show."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from shlex import quote

from autodev.core.concurrency import run_in_thread
from autodev.languages import registry
from autodev.languages.base import Files, Project
from autodev.languages.packages import ListedMember, PackageId, is_foreign_or_test_data
from autodev.sandbox.output import readable_text
from autodev.sandbox.protocol import Sandbox
from autodev.verification.runner import CheckRunner

_SECONDS_FOR_AN_ANSWER = 20
_MAX_CAUSE_LENGTH = 200


@dataclass(frozen=True)
class PackageListing:
    """What the build tools answered."""

    members: tuple[ListedMember, ...] = ()
    notes: tuple[str, ...] = ()  # one for each tool that gave no answer


async def list_packages(runner: CheckRunner, tree: str, files: Files, changed: Sequence[str]) -> PackageListing:
    """Ask the tool of each workspace that holds a changed file. Without such a workspace, no sandbox is opened."""
    members: list[ListedMember] = []
    notes = []
    for project, command in await run_in_thread(lambda: list(_workspaces(files, changed))):
        async with runner.open_sandbox(tree, project.folder) as sandbox:
            try:
                members += await _ask(sandbox, project, project.started_in(runner.workspace.folder, command))
            except (ValueError, RecursionError) as error:
                cause = str(error)[:_MAX_CAUSE_LENGTH]
                notes.append(f"`{command}` gave no answer ({cause}), so its packages come from the manifests alone.")
    return PackageListing(tuple(members), tuple(notes))


def _workspaces(files: Files, changed: Sequence[str]) -> Iterator[tuple[Project, str]]:
    """Yield the root of each workspace around a changed file, with the command that lists its members."""
    code = [path for path in changed if not registry.is_prose(path)]
    folders = {str(folder) for path in code for folder in PurePosixPath(path).parents}
    for folder in sorted(folders):
        for kind in registry.PROJECT_TYPES:
            project = kind(files, folder)
            if not is_foreign_or_test_data(folder) and (command := project.list_members()):
                yield project, command


async def _ask(sandbox: Sandbox, project: Project, command: str) -> list[ListedMember]:
    """Return the members that lie in the repository. Raise `ValueError` if the command gives no usable answer."""
    errors = quote(f"{sandbox.tmp}/listing-errors")
    script = f"({command}) 2>{errors} || {{ cat {errors}; false; }}"
    result = await sandbox.execute(script, _SECONDS_FOR_AN_ANSWER)
    output = readable_text(result.output).strip()
    if result.exit_code != 0:
        raise ValueError(output.partition("\n")[0] or "it failed and printed nothing")

    def from_root(folders: Sequence[str]) -> list[str]:
        relative = [posixpath.relpath(folder, str(sandbox.root)) for folder in folders if folder.startswith("/")]
        return [folder for folder in relative if not f"{folder}/".startswith("../")]

    return [
        ListedMember(PackageId(type(project), folder), tuple(from_root(dependencies)))
        for member, dependencies in project.parse_members(output).items()
        for folder in from_root([member])
    ]
