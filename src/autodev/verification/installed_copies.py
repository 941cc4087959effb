"""Finds out whether checks pass only because they run another copy of the source, which an image or setup installed."""

import os
import posixpath
import re
from collections.abc import Sequence
from shlex import quote
from typing import NamedTuple

from autodev.core.concurrency import run_in_thread
from autodev.verification.checks import Check
from autodev.verification.runner import CheckRunner
from autodev.workspace.git.objects import Change

_PROSE_SUFFIXES = (".md", ".rst", ".txt")
_MAX_FILES = 20
_SEARCH_SECONDS = 120
# A file is a copy of `paths[n]` if it has the same name and either ends in the same path or has the old content, which
# is in `.old-n`. The script prints `n` and the copy's path.
_SEARCH_SCRIPT = r"""paths=({paths})
find / \( -path /proc -o -path /sys -o -path /dev -o -name .git \) -prune -o -type f \( {names} \) -print 2>/dev/null |
while IFS= read -r found; do
    for n in "${{!paths[@]}}"; do
        [ "${{found##*/}}" = "${{paths[n]##*/}}" ] || continue
        if [[ $found = */"${{paths[n]}}" && $found != {root}/* && $found != /usr/* ]] ||
            {{ [ "$found" != {root}/"${{paths[n]}}" ] && [ "$(<"$found")" = "$(<{tmp}/.old-$n)" ]; }}; then
            printf '%s %s\n' "$n" "$found"
        fi
    done
done 2>/dev/null"""


class InstalledCopy(NamedTuple):
    """A file of the repository that also exists elsewhere in the sandbox."""

    source_path: str
    installed_path: str


async def find_installed_copy(
    source: Sequence[Change], tree: str, checks: Sequence[Check], runner: CheckRunner
) -> InstalledCopy | None:
    """Return a changed file that has a copy elsewhere, if every check still passes once all such files are removed."""
    copies = await _search_sandbox(source, tree, runner)
    if not copies:
        return None
    tree_without_them = await run_in_thread(runner.workspace.trees.edited, tree, dict.fromkeys(copies))
    for check in checks:
        report = await runner.run(check, tree_without_them, "without the changed files")
        if not report.run.passed:
            return None
    return InstalledCopy(*next(iter(copies.items())))


async def _search_sandbox(source: Sequence[Change], tree: str, runner: CheckRunner) -> dict[str, str]:
    """Map the path of each edited file that has a copy in the sandbox to the path of that copy."""
    edited = [
        (change.path, change.old)
        for change in source
        if change.old and change.new and not change.path.endswith(_PROSE_SUFFIXES)
    ][:_MAX_FILES]
    if not edited:
        return {}
    contents = await run_in_thread(runner.workspace.trees.read, [blob for _, blob in edited])
    old_contents = {path: contents[blob] for path, blob in edited if contents[blob].strip()}
    paths = list(old_contents)
    if not paths:
        return {}

    async with runner.open_sandbox(tree) as sandbox:
        for number, path in enumerate(paths):
            await sandbox.write(f"{sandbox.tmp}/.old-{number}", old_contents[path])
        script = _SEARCH_SCRIPT.format(
            paths=" ".join(quote(path) for path in paths),
            names=" -o ".join(f"-name {quote(_escape_glob(posixpath.basename(path)))}" for path in paths),
            root=quote(sandbox.root),
            tmp=quote(sandbox.tmp),
        )
        result = await sandbox.execute(script, _SEARCH_SECONDS)
    found = re.findall(r"^(\d+) (/.*)$", os.fsdecode(bytes(result.output.head)), re.MULTILINE)
    return {paths[int(number)]: copy for number, copy in found if int(number) < len(paths)}


def _escape_glob(name: str) -> str:
    return re.sub(r"([][*?\\])", r"\\\1", name)
